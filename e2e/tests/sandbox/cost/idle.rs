//! A service with nothing to do keeps its watches open for longer.

use jobwright_e2e::*;

use crate::faults::support::*;

#[tokio::test]
async fn only_the_watch_of_jobs_is_checked_often_and_work_wakes_the_others() {
    let lane = trackers(1).start().await;
    let terms = |resource: &str| -> Vec<u32> {
        let watches = lane.proxy.log(&Match::new(Verb::Watch, resource));
        watches
            .iter()
            .filter_map(|it| it.request.path.rsplit_once("timeoutSeconds=")?.1.parse().ok())
            .collect()
    };
    for resource in ["pods", "namespaces", "configmaps", "leases"] {
        let is_long = || terms(resource).last().is_some_and(|seconds| *seconds > 50);
        eventually(&format!("a long watch of {resource}"), async || equal(is_long(), true)).await;
    }
    assert!(terms("jobs").iter().all(|seconds| *seconds < 15), "{:?}", terms("jobs"));

    let before = terms("pods").len();
    eventually("an open watch", async || equal(lane.proxy.watches("pods").silence(), 1)).await;
    lane.node.automate(|_| Life::succeeds());
    lane.create(job("a")).await;
    lane.wait_complete("a").await;
    assert!(terms("pods")[before] < 15, "{:?}", terms("pods"));
}
