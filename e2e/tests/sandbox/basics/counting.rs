//! Pods are counted exactly once, even if they are deleted the moment they end.

use std::collections::BTreeSet;

use jobwright_e2e::*;

in_both_scopes!(pods_deleted_as_they_end_are_counted_exactly);

async fn pods_deleted_as_they_end_are_counted_exactly(lane: Lane) {
    lane.node.automate(|pod| {
        let fails = match pod.index {
            Some(index) => index % 5 == 0 && pod.attempt == 0,
            None => pod.attempt % 6 == 0,
        };
        Life::ends(Outcome::exit(fails.into()).ago(secs(3600))).delete()
    });
    lane.create(job("plain").completions(20).parallelism(8)).await;
    lane.create(job("indexed").indexed(20).parallelism(8)).await;

    for name in ["plain", "indexed"] {
        let done = lane.wait_complete(name).await;
        assert_eq!((done.succeeded(), done.failed(), done.uncounted()), (20, 4, 0), "{name}");
        lane.wait_pods(name, "none left", <[Pod]>::is_empty).await;
        assert_eq!(lane.journal(name).len(), 24, "{name}");
    }
}

#[tokio::test]
async fn a_pod_is_recorded_then_released_and_only_then_counted() {
    let lane = Lane::claimed().start().await;
    lane.create(job("a")).await;
    let pod = lane.wait_pod("a").await;
    let uid = pod.uid().unwrap();
    let record = lane.proxy.on(Match::job_status().body_contains(&uid), Action::Hold);
    let release = lane.proxy.on(Match::new(Verb::Patch, "pods"), Action::Hold);

    lane.play(&pod, Life::succeeds().delete()).await;
    record.wait_for_hits(1).await.unwrap();
    throughout(millis(500), "no release before the record", async || {
        if release.hits() == 0 { Ok(()) } else { Err("a pod patch".to_owned()) }
    })
    .await;

    record.release();
    release.wait_for_hits(1).await.unwrap();
    let recorded = lane.job("a").await;
    assert_eq!(recorded.state().uncounted_terminated_pods.unwrap().succeeded, Some(vec![uid]));
    assert_eq!((recorded.succeeded(), recorded.is_finished()), (0, false));
    assert!(lane.pods("a").await[0].is_tracked());

    release.release();
    assert_eq!(lane.wait_complete("a").await.succeeded(), 1);
    assert!(lane.pods("a").await.is_empty());
    assert_eq!(lane.journal("a").len(), 1);
}

/// Waits for as long as `count` keeps rising, so that a slow machine fails nothing.
async fn wait_for_each(total: usize, what: &str, count: impl Fn() -> usize) {
    let mut reached = 0;
    while reached < total {
        reached = eventually(&format!("{total} {what}"), async || {
            Some(count()).filter(|now| *now > reached).ok_or(format!("{reached}"))
        })
        .await;
    }
}

#[tokio::test]
async fn at_most_500_pods_are_uncounted_at_a_time() {
    let lane = Lane::all().start().await;
    lane.create(job("wide").completions(520).parallelism(520)).await;
    wait_for_each(520, "pods made", || lane.node.count(|_| true)).await;
    lane.tracker().kill();
    lane.node.automate(|_| Life::succeeds());
    wait_for_each(520, "pods ended", || lane.node.count(|pod| pod.phase.is_terminal())).await;
    lane.tracker().start().await.unwrap();
    wait_for_each(520, "pods released", || lane.proxy.log(&Match::new(Verb::Patch, "pods")).len())
        .await;

    assert_eq!(lane.wait_complete("wide").await.succeeded(), 520);
    assert_eq!(lane.journal("wide").len(), 520);
    let mut recorded = BTreeSet::new();
    for write in lane.proxy.log(&Match::job_status()) {
        let patch = write.request.json();
        let listed = patch["status"]["uncountedTerminatedPods"]["succeeded"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        assert!(listed.len() <= 500, "{} pods in one write", listed.len());
        recorded.extend(listed.iter().map(ToString::to_string));
    }
    assert_eq!(recorded.len(), 520);
}
