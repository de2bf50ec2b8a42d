//! `podReplacementPolicy`: what becomes of a pod that someone else deletes.

use jobwright_e2e::*;

use super::support::*;

on_both!(
    by_default_a_terminating_pod_has_failed_whatever_its_exit,
    completion_waits_for_a_terminating_pod,
    policy_failed_replaces_a_pod_only_once_it_has_failed,
    policy_failed_counts_a_terminating_pod_s_success,
    policy_failed_keeps_a_terminating_pod_s_index_and_slot,
    policy_failed_also_waits_for_pods_deleted_by_a_suspension,
    a_failure_verdict_counts_a_terminating_pod_under_policy_failed,
    policy_failed_counts_a_pod_whose_index_was_dropped_and_regrown,
);

/// Starts the Job, and leaves its first pod terminating.
async fn start_and_delete(lane: &Lane, job: JobBuilder) -> Pod {
    lane.node.on_termination(Termination::Hold);
    let parallelism = lane.create(job).await.spec.unwrap().parallelism.unwrap();
    let pod = lane.wait_active("a", parallelism.try_into().unwrap()).await.remove(0);
    lane.play(&pod, long_unready().delete()).await;
    pod
}

fn waiting_job() -> JobBuilder {
    job("a").spec(json!({"podReplacementPolicy": "Failed"}))
}

async fn by_default_a_terminating_pod_has_failed_whatever_its_exit(lane: &Lane) {
    let pod = start_and_delete(lane, job("a")).await;
    wait_counts(lane, "a", "active=1 terminating=1 failed=1").await;

    lane.play(&pod, Life::new().finish_terminating(Outcome::success())).await;
    expect_undecided(lane, "a", "active=1 failed=1").await;
}

async fn completion_waits_for_a_terminating_pod(lane: &Lane) {
    let pod = start_and_delete(lane, job("a")).await;
    lane.succeed(&lane.wait_pod("a").await).await;
    let succeeding = wait_counts(lane, "a", "terminating=1 succeeded=1 failed=1").await;
    assert!(!succeeding.is("Complete"));
    lane.wait_job("a", "a verdict", |job| conditions(job) == ["SuccessCriteriaMet=True"]).await;

    lane.play(&pod, Life::new().finish_terminating(old_exit(143))).await;
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=1 failed=1").await;
}

async fn policy_failed_replaces_a_pod_only_once_it_has_failed(lane: &Lane) {
    let pod = start_and_delete(lane, waiting_job()).await;
    expect_undecided(lane, "a", "terminating=1").await;

    lane.play(&pod, Life::new().finish_terminating(old_exit(143))).await;
    wait_counts(lane, "a", "active=1 failed=1").await;
}

async fn policy_failed_counts_a_terminating_pod_s_success(lane: &Lane) {
    let pod = start_and_delete(lane, waiting_job()).await;
    wait_counts(lane, "a", "terminating=1").await;

    lane.play(&pod, Life::new().finish_terminating(Outcome::success())).await;
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=1").await;
    assert_eq!(lane.journal("a").len(), 1);
}

async fn policy_failed_keeps_a_terminating_pod_s_index_and_slot(lane: &Lane) {
    start_and_delete(lane, waiting_job().indexed(4).parallelism(2)).await;
    wait_counts(lane, "a", "active=1 terminating=1").await;

    lane.succeed(&wait_indexes(lane, "a", &[1]).await[0]).await;
    wait_indexes(lane, "a", &[2]).await;
    wait_counts(lane, "a", "active=1 terminating=1 succeeded=1").await;
}

async fn policy_failed_also_waits_for_pods_deleted_by_a_suspension(lane: &Lane) {
    lane.node.on_termination(Termination::Hold);
    lane.create(waiting_job()).await;
    let pod = lane.wait_pod("a").await;
    lane.run(&pod).await;
    set_suspend(lane, "a", true).await;
    wait_counts(lane, "a", "terminating=1").await;

    resume(lane, "a").await;
    expect_undecided(lane, "a", "terminating=1").await;
    lane.play(&pod, Life::new().finish_terminating(Outcome::exit(143))).await;
    wait_counts(lane, "a", "active=1").await;
}

async fn a_failure_verdict_counts_a_terminating_pod_under_policy_failed(lane: &Lane) {
    let pod =
        start_and_delete(lane, waiting_job().indexed(2).parallelism(2).backoff_limit(0)).await;
    wait_counts(lane, "a", "active=1 terminating=1").await;
    lane.fail(&lane.wait_pod("a").await, 1).await;
    wait_counts(lane, "a", "terminating=1 failed=2").await;

    lane.play(&pod, Life::new().finish_terminating(Outcome::success())).await;
    expect_failed(lane, "a", BACKOFF_LIMIT_EXCEEDED, "failed=2").await;
}

async fn policy_failed_counts_a_pod_whose_index_was_dropped_and_regrown(lane: &Lane) {
    lane.node.on_termination(Termination::Hold);
    lane.create(waiting_job().indexed(3).parallelism(3)).await;
    let pod = lane.wait_active("a", 3).await.remove(2);
    lane.play(&pod, long_unready().delete()).await;
    wait_counts(lane, "a", "active=2 terminating=1").await;

    for (size, expected) in [(1, "active=1 terminating=1"), (3, "active=2 terminating=1")] {
        lane.patch("a", json!({"spec": {"completions": size, "parallelism": size}})).await;
        expect_undecided(lane, "a", expected).await;
    }
    lane.play(&pod, Life::new().finish_terminating(Outcome::success())).await;
    wait_counts(lane, "a", "active=2 succeeded=1").await;
}
