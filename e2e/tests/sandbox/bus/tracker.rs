//! The ledger's total, as job-tracker serves it.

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
