//! job-tracker's side of the bus: the ledger's total, and the Namespace's retry rate.

use jobwright_e2e::*;

const TOTAL: &str = "jobwright_ledger_jobs_finished_total";

/// Waits until every tracker serves these totals of succeeded and failed Jobs, or none.
async fn wait_totals(lane: &Lane, expected: Option<[u64; 2]>) {
    for tracker in lane.services().replicas(Service::Tracker) {
        eventually(&format!("{} to report {expected:?}", tracker.name()), async || {
            let metrics = tracker.metrics().await.unwrap();
            let total = |result| metrics.count(TOTAL, &[("result", result)]);
            let seen = metrics.has(TOTAL).then(|| ["succeeded", "failed"].map(total));
            if seen == expected { Ok(()) } else { Err(format!("{seen:?}")) }
        })
        .await;
    }
}

#[tokio::test]
async fn every_tracker_serves_the_same_total_through_restarts_and_none_while_nats_is_down() {
    let lane = Lane::all().only(&[]).replicas(Service::Tracker, 2).start().await;
    wait_totals(&lane, Some([0, 0])).await;
    lane.node.automate(|pod| Life::ends(Outcome::exit(i32::from(pod.job == "bad"))));
    for name in ["a", "b", "bad"] {
        lane.create(job(name).backoff_limit(0)).await;
    }
    wait_totals(&lane, Some([2, 1])).await;

    lane.nats().kill();
    wait_totals(&lane, None).await;
    lane.services().kill();
    lane.nats().start_all().await.unwrap();
    lane.services().start().await.unwrap();
    wait_totals(&lane, Some([2, 1])).await;
}

#[tokio::test]
async fn a_namespaces_retry_rate_spreads_the_replacement_pods() {
    let lane = Lane::all().stopped().start().await;
    lane.kubectl(&["annotate", "namespace", &lane.namespace, "jobwright.dev/retry-rate=2"]).await;
    lane.services().start().await.unwrap();
    let names = ["a", "b", "c", "d", "e"];
    let mut pods = Vec::new();
    for name in names {
        lane.create(job(name)).await;
        pods.push(lane.wait_pod(name).await);
    }
    let began = std::time::Instant::now();
    // Their backoff is over, so only the rate holds them back.
    futures::future::join_all(pods.iter().map(|pod| lane.end(pod, Outcome::exit(1).ago(secs(60)))))
        .await;
    for name in names {
        lane.wait_pod(name).await;
    }
    let creates = lane.proxy.log(&Match::new(Verb::Create, "pods"));
    let replacements: Vec<_> = creates.iter().filter(|create| create.request.at > began).collect();
    assert_eq!(replacements.len(), names.len());
    for (earlier, create) in (0..).zip(replacements) {
        assert!(create.request.at >= began + millis(500) * earlier);
    }
}
