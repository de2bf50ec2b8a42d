//! The built-in controllers' metrics, under the same names and labels.

use std::collections::BTreeSet;

use jobwright_e2e::*;

use super::support::*;

on_both!(solo =>
    jobs_pods_and_indexes_are_counted_by_outcome,
    failures_are_counted_by_the_rule_that_they_match,
    syncs_refused_creates_and_ttl_deletions_are_measured,
);

/// The samples of a counter that are above zero, each as `label=value ... count`.
fn series(metrics: &Metrics, name: &str) -> BTreeSet<String> {
    let raised = metrics.select(name, &[]).filter(|sample| sample.value > 0.0);
    let lines = raised.map(|sample| {
        let labels = sample.labels.iter().map(|(key, value)| format!("{key}={value} "));
        format!("{}{}", labels.collect::<Vec<_>>().concat(), sample.value)
    });
    lines.collect()
}

async fn expect_series(lane: &Solo, name: &str, expected: &[&str]) {
    let name = format!("job_controller_{name}_total");
    let expected: BTreeSet<_> = expected.iter().map(ToString::to_string).collect();
    eventually(&format!("{name} to be {expected:#?}"), async || {
        let found = series(&lane.scrape().await, &name);
        if found == expected { Ok(()) } else { Err(format!("{found:#?}")) }
    })
    .await;
}

#[track_caller]
fn assert_doubling_buckets(metrics: &Metrics, name: &str, first: f64, count: usize) {
    let name = format!("{name}_bucket");
    let bounds = metrics.select(&name, &[]).map(|sample| sample.label("le").unwrap());
    let bounds: Vec<f64> = bounds.take(count + 1).map(|bound| bound.parse().unwrap()).collect();
    let doubling = std::iter::successors(Some(first), |bound| Some(bound * 2.0));
    assert_eq!(bounds, doubling.take(count).chain([f64::INFINITY]).collect::<Vec<_>>(), "{name}");
}

async fn jobs_pods_and_indexes_are_counted_by_outcome(lane: &Solo) {
    lane.node.automate(|pod| {
        Life::ends(old_exit(match (pod.job.as_str(), pod.index, pod.attempt) {
            ("plain", _, 0) | ("per-index", Some(1), _) => 1,
            _ => 0,
        }))
    });
    lane.create(job("plain")).await;
    lane.create(job("indexed").indexed(2).parallelism(2)).await;
    let per_index = json!({"backoffLimitPerIndex": 1, "podReplacementPolicy": "Failed"});
    lane.create(job("per-index").indexed(2).parallelism(2).spec(per_index)).await;
    lane.create(job("foreign").managed_by(Some("example.com/other"))).await;

    let jobs = [
        "completion_mode=Indexed reason=CompletionsReached result=succeeded 1",
        "completion_mode=Indexed reason=FailedIndexes result=failed 1",
        "completion_mode=NonIndexed reason=CompletionsReached result=succeeded 1",
    ];
    expect_series(lane, "jobs_finished", &jobs).await;
    let pods = [
        "completion_mode=Indexed result=failed 2",
        "completion_mode=Indexed result=succeeded 3",
        "completion_mode=NonIndexed result=failed 1",
        "completion_mode=NonIndexed result=succeeded 1",
    ];
    expect_series(lane, "job_pods_finished", &pods).await;
    let indexes = [
        "backoffLimit=global status=succeeded 2",
        "backoffLimit=perIndex status=failed 1",
        "backoffLimit=perIndex status=succeeded 1",
    ];
    expect_series(lane, "job_finished_indexes", &indexes).await;
    let creations = [
        "reason=new status=succeeded 5",
        "reason=recreate_failed status=succeeded 1",
        "reason=recreate_terminating_or_failed status=succeeded 1",
    ];
    expect_series(lane, "job_pods_creation", &creations).await;
    let tracked = ["event=add 7", "event=delete 7"];
    expect_series(lane, "terminated_pods_tracking_finalizer", &tracked).await;
    let foreign = ["controller_name=example.com/other 1"];
    expect_series(lane, "jobs_by_external_controller", &foreign).await;
}

async fn failures_are_counted_by_the_rule_that_they_match(lane: &Solo) {
    lane.node.automate(|pod| match pod.job.as_str() {
        "index" => Life::ends(old_exit(5)),
        _ => Life::ends(old_exit(i32::try_from(pod.attempt).unwrap() + 1)),
    });
    let rules = [on_exit("Ignore", &[1]), on_exit("Count", &[2]), on_exit("FailJob", &[4])];
    lane.create(job("plain").spec(failure_policy(&rules))).await;
    let per_index = job("index").indexed(1).spec(json!({"backoffLimitPerIndex": 1}));
    lane.create(per_index.spec(failure_policy(&[on_exit("FailIndex", &[5])]))).await;
    lane.wait_failed("plain").await;
    lane.wait_failed("index").await;

    let actions = ["action=Count 1", "action=FailIndex 1", "action=FailJob 1", "action=Ignore 1"];
    expect_series(lane, "pod_failures_handled_by_failure_policy", &actions).await;
}

async fn syncs_refused_creates_and_ttl_deletions_are_measured(lane: &Solo) {
    let rule = lane.proxy.on(pod_creates().times(1), Action::Fail(Failure::Status(403)));
    lane.create(job("a").completions(1).parallelism(1)).await;
    lane.run(&lane.wait_pod("a").await).await;
    wait_counts(lane, "a", "active=1 ready=1").await;
    set_suspend(lane, "a", true).await;
    wait_counts(lane, "a", "").await;
    resume(lane, "a").await;
    lane.patch("a", json!({"spec": {"ttlSecondsAfterFinished": 0}})).await;
    lane.succeed(&lane.wait_pod("a").await).await;
    lane.wait_gone("a").await;

    let metrics = lane.scrape().await;
    let failed = metrics.count("job_controller_job_pods_creation_total", &[("status", "failed")]);
    assert_eq!((rule.hits(), failed), (1, 1));
    for (action, result) in [
        ("pods_created", "error"),
        ("pods_created", "success"),
        ("pods_deleted", "success"),
        ("tracking", "success"),
    ] {
        let labels = [("completion_mode", "NonIndexed"), ("action", action), ("result", result)];
        for name in ["job_syncs_total", "job_sync_duration_seconds_count"] {
            let name = format!("job_controller_{name}");
            assert!(
                metrics.count(&name, &labels) > 0,
                "{labels:?}: {:#?}",
                series(&metrics, &name)
            );
        }
    }
    assert_doubling_buckets(&metrics, "job_controller_job_sync_duration_seconds", 0.004, 15);

    // Beside the built-in TTL controller, either may be the one that deletes.
    if lane.driver != Driver::Claimed {
        let name = "ttl_after_finished_controller_job_deletion_duration_seconds";
        let metrics = eventually("the deletion to be measured", async || {
            let metrics = lane.scrape().await;
            let count = metrics.count(&format!("{name}_count"), &[]);
            if count > 0 { Ok(metrics) } else { Err("none".to_owned()) }
        })
        .await;
        assert_doubling_buckets(&metrics, name, 0.1, 14);
    }
}
