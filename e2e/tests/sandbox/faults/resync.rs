//! The resync repairs what a watch has missed, and finds nothing otherwise.

use jobwright_e2e::*;

use super::support::*;

const INTERVAL: &str = "JOBWRIGHT_RESYNC_INTERVAL";
const REPAIRS: &str = "jobwright_resync_repairs_total";

#[tokio::test]
async fn resyncs_among_running_failing_and_expiring_jobs_repair_nothing() {
    let lane =
        Lane::claimed().env(INTERVAL, "1s").env("JOBWRIGHT_BACKOFF_BASE", "300ms").start().await;
    lane.node.automate(|pod| {
        Life::new().ready().wait(secs(1)).end(Outcome::exit((pod.attempt == 0).into()))
    });
    let names = ["plain", "indexed", "kept"];
    lane.create(job(names[0]).completions(3).parallelism(2).ttl(1)).await;
    lane.create(
        job(names[1]).indexed(3).parallelism(3).spec(json!({"backoffLimitPerIndex": 1})).ttl(0),
    )
    .await;
    lane.create(job(names[2]).completions(3)).await;
    let records = wait_records(&lane, &names).await;
    assert!(records.iter().all(|record| record.succeeded == 3), "{records:?}");
    lane.wait_gone(names[0]).await;

    let lists = lists_of_labelled_pods();
    eventually("three resyncs", async || equal(lane.proxy.log(&lists).len() > 3, true)).await;
    wait_gauge(&lane.tracker(), REPAIRS, 0).await;
}

#[tokio::test]
async fn a_change_that_never_arrived_is_repaired_and_counted() {
    let lane = trackers(1).env(INTERVAL, "2s").start().await;
    lane.allow_repairs();
    lane.create(job("a").completions(2).parallelism(2)).await;
    let pods = lane.wait_active("a", 2).await;
    // Until it is released, the first pod's end reaches the tracker as old news.
    let (hidden, version) = (pods[0].name_any(), pods[0].resource_version());
    let hiding = lane.proxy.rewrite("pods", move |pod| {
        if pod["metadata"]["name"] == hidden && pod["status"]["phase"] == "Succeeded" {
            (pod["metadata"]["resourceVersion"], pod["status"]) = (json!(version), json!({}));
        }
    });
    lane.succeed(&pods[0]).await;
    lane.succeed(&pods[1]).await;
    lane.wait_job("a", "one success", |job| job.succeeded() == 1).await;
    hiding.release();

    assert_eq!(lane.wait_complete("a").await.succeeded(), 2);
    wait_gauge(&lane.tracker(), REPAIRS, 1).await;
}

#[tokio::test]
async fn jobs_run_on_while_a_resync_cannot_list() {
    let lane = trackers(1).env(INTERVAL, "1s").start().await;
    let refusal = lane.proxy.on(lists_of_labelled_pods(), Action::Fail(Failure::Status(429)));
    refusal.wait_for_hits(2).await.unwrap();
    lane.node.automate(|_| Life::succeeds());
    lane.create(job("a")).await;
    lane.wait_complete("a").await;
}

#[tokio::test]
async fn frequent_resyncs_do_not_hide_that_a_watch_works_again() {
    let lane = Lane::claimed().only(&[Service::Cleaner]).env(INTERVAL, "2s").start().await;
    let cleaner = &lane.services().replicas(Service::Cleaner)[0];
    let watches = Match::new(Verb::Watch, "jobs");
    let failure = lane.proxy.on(watches, Action::Fail(Failure::Status(404)));
    wait_gauge(cleaner, "jobwright_replica_able", 0).await;
    failure.release();
    wait_gauge(cleaner, "jobwright_replica_able", 1).await;
}
