//! The Events of a Job's life. Those of each verdict and refusal are checked where they arise.

use std::collections::BTreeSet;

use jobwright_e2e::*;

use super::support::*;

on_both!(
    a_job_s_life_is_told_in_the_usual_events,
    a_large_job_does_not_flood_the_cluster_with_events,
);

on_both!(solo =>
    more_successes_than_completions_bring_a_warning,
    an_unknown_completion_mode_is_reported_and_not_run,
);

async fn a_job_s_life_is_told_in_the_usual_events(lane: &Lane) {
    let created = lane.create(job("a")).await;
    let first = lane.wait_pod("a").await.name_any();
    set_suspend(lane, "a", true).await;
    lane.wait_event("a", "Suspended").await;
    lane.wait_active("a", 0).await;
    resume(lane, "a").await;
    let second = lane.wait_pod("a").await;
    lane.succeed(&second).await;

    let expected = BTreeSet::from([
        format!("Normal SuccessfulCreate: Created pod: {first}"),
        format!("Normal SuccessfulDelete: Deleted pod: {first}"),
        "Normal Suspended: Job suspended".to_owned(),
        "Normal Resumed: Job resumed".to_owned(),
        format!("Normal SuccessfulCreate: Created pod: {}", second.name_any()),
        "Normal Completed: Job completed".to_owned(),
    ]);
    let events = eventually("exactly the usual Events", async || {
        let events = lane.events("a").await;
        let lines: BTreeSet<_> = events.iter().map(event_line).collect();
        if lines == expected { Ok(events) } else { Err(format!("{lines:#?}")) }
    })
    .await;
    for event in events {
        let about = json!(event.involved_object);
        assert_eq!([&about["apiVersion"], &about["kind"]], ["batch/v1", "Job"]);
        assert_eq!(about["uid"], created.uid().unwrap());
        assert_eq!(json!(event.source)["component"], "job-controller");
        assert!(event.first_timestamp.is_some() && event.last_timestamp.is_some(), "{event:?}");
    }
}

async fn more_successes_than_completions_bring_a_warning(lane: &Solo) {
    lane.create(job("a")).await;
    let pod = lane.wait_pod("a").await;
    wait_counts(lane, "a", "active=1").await;
    lane.kill();
    lane.succeed(&create_sibling(lane, &pod, "extra", None).await).await;
    lane.succeed(&pod).await;

    lane.start().await;
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=2").await;
    let message = "Too many succeeded pods running after completion count reached";
    expect_event(lane, "a", "Warning", "TooManySucceededPods", message).await;
}

async fn a_large_job_does_not_flood_the_cluster_with_events(lane: &Lane) {
    lane.create(job("a").completions(40).parallelism(40)).await;
    wait_counts(lane, "a", "active=40").await;
    lane.wait_event("a", "SuccessfulCreate").await;
    throughout(REACTION, "25 Events at most", async || {
        let count = lane.events("a").await.len();
        (count <= 25).then_some(()).ok_or_else(|| count.to_string())
    })
    .await;
}

async fn an_unknown_completion_mode_is_reported_and_not_run(lane: &Solo) {
    lane.proxy.rewrite("jobs", |job| job["spec"]["completionMode"] = json!("Sharded"));
    let created = lane.create(job("a")).await;

    let message = "Skipped Job sync because completion mode is unknown";
    expect_event(lane, "a", "Warning", "UnknownCompletionMode", message).await;
    expect_no_more_pods(lane, "a", 0).await;
    assert_eq!(lane.job("a").await, created);
}
