//! How many pods run and how they are counted, with fixed completions and as a work queue.

use jobwright_e2e::*;

use super::support::*;

on_both!(
    a_plain_job_runs_one_pod_to_completion,
    no_more_pods_run_than_completions_remain,
    ready_follows_the_ready_condition_of_active_pods,
    zero_completions_succeed_without_a_pod,
    pods_deleted_as_they_end_are_counted_once,
    a_pod_without_the_finalizer_is_not_counted,
    a_finished_job_is_left_as_it_is,
    other_writers_conditions_and_metadata_are_kept,
    a_work_queue_replaces_pods_only_until_its_first_success,
    a_work_queue_can_fail_after_its_first_success,
    a_ttl_deletes_the_job_and_its_pods_once_it_has_run_out,
);

async fn a_plain_job_runs_one_pod_to_completion(lane: &Lane) {
    lane.create(job("a")).await;
    let mut status = json!(wait_counts(lane, "a", "active=1").await.status);
    assert!(status.as_object_mut().unwrap().remove("startTime").is_some());
    assert_eq!(
        status,
        json!({"active": 1, "ready": 0, "terminating": 0, "uncountedTerminatedPods": {}})
    );

    lane.succeed(&lane.wait_pod("a").await).await;
    let done = expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=1").await;
    let mut status = json!(done.status);
    for varying in ["startTime", "completionTime", "conditions"] {
        assert!(status.as_object_mut().unwrap().remove(varying).is_some(), "no {varying}");
    }
    assert_eq!(
        status,
        json!({"succeeded": 1, "ready": 0, "terminating": 0, "uncountedTerminatedPods": {}})
    );
    assert_eq!(lane.pods("a").await.len(), 1, "the ended pod is kept");
}

async fn no_more_pods_run_than_completions_remain(lane: &Lane) {
    lane.create(job("a").completions(4).parallelism(3)).await;
    for pod in &lane.wait_active("a", 3).await[..2] {
        lane.succeed(pod).await;
    }
    wait_counts(lane, "a", "active=2 succeeded=2").await;

    lane.node.automate(|_| Life::succeeds());
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=4").await;
    assert_eq!(lane.pods("a").await.len(), 4);
}

async fn ready_follows_the_ready_condition_of_active_pods(lane: &Lane) {
    lane.create(job("a").completions(3).parallelism(3)).await;
    let pods = lane.wait_active("a", 3).await;
    lane.run(&pods[0]).await;
    lane.run(&pods[1]).await;
    wait_counts(lane, "a", "active=3 ready=2").await;

    lane.play(&pods[0], Life::new().run()).await;
    wait_counts(lane, "a", "active=3 ready=1").await;
}

async fn zero_completions_succeed_without_a_pod(lane: &Lane) {
    lane.create(job("a").completions(0)).await;
    let done = expect_complete(lane, "a", COMPLETIONS_REACHED, "").await;
    assert!(done.state().start_time.is_some());
    assert_eq!(lane.pods("a").await, []);
}

async fn pods_deleted_as_they_end_are_counted_once(lane: &Lane) {
    lane.node.automate(|pod| Life::ends(old_exit((pod.attempt < 2).into())).delete());
    lane.create(job("a").completions(6).parallelism(4)).await;

    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=6 failed=2").await;
    assert_eq!(lane.journal("a").len(), 8);
}

async fn a_pod_without_the_finalizer_is_not_counted(lane: &Lane) {
    lane.create(job("a")).await;
    let first = lane.wait_pod("a").await;
    patch_pod(lane, &first, json!({"metadata": {"finalizers": null}})).await;
    lane.succeed(&first).await;

    lane.wait_pod("a").await;
    expect_undecided(lane, "a", "active=1").await;
}

async fn a_finished_job_is_left_as_it_is(lane: &Lane) {
    lane.node.automate(|_| Life::succeeds().delete());
    lane.create(job("a")).await;
    let done = expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=1").await;

    let edit = json!({"parallelism": 3, "suspend": true, "activeDeadlineSeconds": 0});
    lane.patch("a", json!({"spec": edit})).await;
    expect_no_more_pods(lane, "a", 1).await;
    assert_eq!(lane.job("a").await.status, done.status);
}

async fn other_writers_conditions_and_metadata_are_kept(lane: &Lane) {
    lane.create(job("a").label("team", "blue").annotation("note", "kept")).await;
    wait_counts(lane, "a", "active=1").await;
    let theirs = json!({"type": "example.com/Admitted", "status": "True", "reason": "Because"});
    lane.patch_status("a", json!({"status": {"conditions": [theirs]}})).await;

    lane.succeed(&lane.wait_pod("a").await).await;
    let done = expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=1").await;
    assert_eq!(done.reason("example.com/Admitted"), "Because");
    assert_eq!((&*done.labels()["team"], &*done.annotations()["note"]), ("blue", "kept"));
}

async fn a_work_queue_replaces_pods_only_until_its_first_success(lane: &Lane) {
    lane.create(job("a").parallelism(3)).await;
    lane.end(&lane.wait_active("a", 3).await[0], old_exit(1)).await;
    wait_counts(lane, "a", "active=3 failed=1").await;

    let pods = lane.wait_active("a", 3).await;
    lane.succeed(&pods[0]).await;
    wait_counts(lane, "a", "active=2 succeeded=1 failed=1").await;
    lane.end(&pods[1], old_exit(1)).await;
    wait_counts(lane, "a", "active=1 succeeded=1 failed=2").await;

    lane.end(&pods[2], old_exit(1)).await;
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=1 failed=3").await;
    assert_eq!(lane.pods("a").await.len(), 4);
}

async fn a_work_queue_can_fail_after_its_first_success(lane: &Lane) {
    lane.create(job("a").parallelism(2).backoff_limit(0)).await;
    let pods = lane.wait_active("a", 2).await;
    lane.succeed(&pods[0]).await;
    wait_counts(lane, "a", "active=1 succeeded=1").await;

    lane.fail(&pods[1], 1).await;
    expect_failed(lane, "a", BACKOFF_LIMIT_EXCEEDED, "succeeded=1 failed=1").await;
}

async fn a_ttl_deletes_the_job_and_its_pods_once_it_has_run_out(lane: &Lane) {
    lane.node.automate(|_| Life::succeeds());
    lane.create(job("a").ttl(3600)).await;
    let done = lane.wait_complete("a").await;

    lane.patch("a", json!({"spec": {"ttlSecondsAfterFinished": 2}})).await;
    lane.wait_gone("a").await;
    assert!(jiff::Timestamp::now() >= transition_time(&done, "Complete") + secs(2));
    assert_eq!(lane.pods("a").await, []);
}
