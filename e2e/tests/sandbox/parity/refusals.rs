//! Requests that the API server refuses.

use jobwright_e2e::*;

use super::support::*;

on_both!(
    a_quota_limits_the_pods_and_fails_nothing,
    refused_creates_are_reported_and_tried_again,
    refused_deletes_are_reported_and_hold_back_the_end,
    a_terminating_namespace_gets_no_pod_and_goes_away,
);

async fn a_quota_limits_the_pods_and_fails_nothing(lane: &Lane) {
    set_pod_quota(lane, 1).await;
    lane.create(job("a").completions(3).parallelism(3).backoff_limit(0)).await;
    let event =
        expect_event(lane, "a", "Warning", "FailedCreate", "Error creating: pods \"a-").await;
    assert!(event_line(&event).contains("is forbidden: exceeded quota: pods"), "{event:?}");
    wait_counts(lane, "a", "active=1").await;

    set_pod_quota(lane, 10).await;
    lane.node.automate(|_| Life::succeeds());
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=3").await;
    assert_eq!(lane.pods("a").await.len(), 3);
}

async fn refused_creates_are_reported_and_tried_again(lane: &Lane) {
    refuse(lane, "a", "CREATE", "Invalid").await;
    lane.create(job("a").backoff_limit(0)).await;
    let event = expect_event(lane, "a", "Warning", "FailedCreate", "Error creating: ").await;
    assert!(event_line(&event).contains(REFUSAL), "{event:?}");
    let refused = lane.wait_job("a", "started", |job| job.state().start_time.is_some()).await;
    assert_eq!(counts(&refused), "");

    stop_refusing(lane, "a").await;
    lane.succeed(&lane.wait_pod("a").await).await;
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=1").await;
}

async fn refused_deletes_are_reported_and_hold_back_the_end(lane: &Lane) {
    refuse(lane, "a", "DELETE", "Forbidden").await;
    lane.create(job("a").completions(2).parallelism(2).backoff_limit(0)).await;
    lane.fail(&lane.wait_active("a", 2).await[0], 1).await;
    let event = expect_event(lane, "a", "Warning", "FailedDelete", "Error deleting: ").await;
    assert!(event_line(&event).contains(REFUSAL), "{event:?}");
    assert!(!lane.job("a").await.is_finished());

    stop_refusing(lane, "a").await;
    expect_failed(lane, "a", BACKOFF_LIMIT_EXCEEDED, "failed=2").await;
    lane.wait_active("a", 0).await;
}

async fn a_terminating_namespace_gets_no_pod_and_goes_away(lane: &Lane) {
    move_leases_away(lane).await;
    // The finalizer keeps the Job to be looked at, however soon the namespace is emptied.
    let manifest = job("a").merge(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    lane.create(manifest.completions(3).parallelism(3).backoff_limit(0).suspended()).await;
    lane.wait_job("a", "suspended", |job| job.is("Suspended")).await;

    delete_namespace(lane).await;
    set_suspend(lane, "a", false).await;
    expect_no_more_pods(lane, "a", 0).await;
    let job = lane.patch("a", json!({"metadata": {"finalizers": null}})).await;
    assert!(job.failed() == 0 && !job.is("FailureTarget"), "{:?}", job.status);
    wait_namespace_gone(lane).await;
}
