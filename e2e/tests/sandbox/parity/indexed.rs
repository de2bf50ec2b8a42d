//! Indexed Jobs, fixed and elastic.

use jobwright_e2e::*;

use super::support::*;

on_both!(
    new_pods_take_the_lowest_free_indexes,
    runs_of_three_or_more_indexes_are_written_as_ranges,
    pods_without_a_valid_index_are_deleted_uncounted,
    of_two_pods_with_one_index_the_further_along_stays,
    ended_pods_add_nothing_for_an_invalid_or_succeeded_index,
    a_grown_job_runs_its_new_indexes,
    a_shrunk_job_forgets_successes_but_not_failures_and_regrows,
    a_job_shrunk_to_its_succeeded_indexes_completes,
);

async fn resize(lane: &Lane, size: i32) -> Job {
    lane.patch("a", json!({"spec": {"completions": size, "parallelism": size}})).await
}

async fn new_pods_take_the_lowest_free_indexes(lane: &Lane) {
    lane.create(job("a").indexed(5).parallelism(2)).await;
    let pods = wait_indexes(lane, "a", &[0, 1]).await;
    lane.succeed(&pods[1]).await;
    wait_indexes(lane, "a", &[0, 2]).await;

    lane.end(&pods[0], old_exit(1)).await;
    let running = wait_counts(lane, "a", "active=2 succeeded=1 failed=1").await;
    assert_eq!(running.completed_indexes(), "1");
    wait_indexes(lane, "a", &[0, 2]).await;

    lane.node.automate(|_| Life::succeeds());
    let done = expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=5 failed=1").await;
    assert_eq!((done.completed_indexes().as_str(), done.state().failed_indexes), ("0-4", None));
}

async fn runs_of_three_or_more_indexes_are_written_as_ranges(lane: &Lane) {
    lane.create(job("a").indexed(10).parallelism(10)).await;
    let pods = lane.wait_active("a", 10).await;
    for index in [9, 4, 0, 3, 1, 5] {
        lane.succeed(&pods[index]).await;
    }
    let running = wait_counts(lane, "a", "active=4 succeeded=6").await;
    assert_eq!(running.completed_indexes(), "0,1,3-5,9");
}

async fn pods_without_a_valid_index_are_deleted_uncounted(lane: &Lane) {
    lane.create(job("a").indexed(2).parallelism(2).backoff_limit(0)).await;
    let pods = lane.wait_active("a", 2).await;
    for (name, index) in
        [("missing", None), ("word", Some("x")), ("negative", Some("-1")), ("high", Some("2"))]
    {
        create_sibling(lane, &pods[0], name, index).await;
    }

    let left = lane.wait_pods("a", "only the valid ones", |left| left.len() == 2).await;
    assert!(left.iter().map(Pod::uid).eq(pods.iter().map(Pod::uid)));
    expect_undecided(lane, "a", "active=2").await;
}

async fn of_two_pods_with_one_index_the_further_along_stays(lane: &Lane) {
    lane.create(job("a").indexed(3).parallelism(2).backoff_limit(0)).await;
    let pods = lane.wait_active("a", 2).await;
    lane.run(&pods[0]).await;
    wait_counts(lane, "a", "active=2 ready=1").await;
    create_sibling(lane, &pods[0], "twin", Some("0")).await;

    let left = lane.wait_pods("a", "no twin", |left| left.len() == 2).await;
    assert!(left.iter().map(Pod::uid).eq(pods.iter().map(Pod::uid)));
    // The status may yet show the twin as terminating.
    throughout(REACTION, "no failure", async || {
        let job = lane.job("a").await;
        (job.failed() == 0).then_some(()).ok_or_else(|| counts(&job))
    })
    .await;
    expect_undecided(lane, "a", "active=2 ready=1").await;
}

async fn ended_pods_add_nothing_for_an_invalid_or_succeeded_index(lane: &Lane) {
    lane.create(job("a").indexed(2).parallelism(2).backoff_limit(0)).await;
    let pods = lane.wait_active("a", 2).await;
    lane.succeed(&pods[0]).await;
    for (name, index, exit_code) in [("again", "0", 0), ("high", "2", 0), ("word", "x", 1)] {
        // It joins the Job only once it has ended, or it would be deleted first.
        let pod = create_pod(lane, json!({"name": name})).await;
        lane.end(&pod, old_exit(exit_code)).await;
        patch_pod(lane, &pod, json!({"metadata": sibling(&pods[0], name, Some(index))})).await;
    }
    wait_counts(lane, "a", "active=1 succeeded=1").await;

    lane.succeed(&pods[1]).await;
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=2").await;
}

async fn a_grown_job_runs_its_new_indexes(lane: &Lane) {
    lane.create(job("a").indexed(2).parallelism(2)).await;
    lane.succeed(&lane.wait_active("a", 2).await[0]).await;
    resize(lane, 4).await;
    wait_indexes(lane, "a", &[1, 2, 3]).await;

    lane.node.automate(|_| Life::succeeds());
    let done = expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=4").await;
    assert_eq!(done.completed_indexes(), "0-3");
}

async fn a_shrunk_job_forgets_successes_but_not_failures_and_regrows(lane: &Lane) {
    lane.create(job("a").indexed(4).parallelism(4)).await;
    let pods = lane.wait_active("a", 4).await;
    lane.succeed(&pods[0]).await;
    lane.succeed(&pods[3]).await;
    lane.end(&pods[2], old_exit(1)).await;
    wait_counts(lane, "a", "active=2 succeeded=2 failed=1").await;

    resize(lane, 2).await;
    let shrunk = wait_counts(lane, "a", "active=1 succeeded=1 failed=1").await;
    assert_eq!(shrunk.completed_indexes(), "0");
    wait_indexes(lane, "a", &[1]).await;

    resize(lane, 4).await;
    wait_indexes(lane, "a", &[1, 2, 3]).await;
    wait_counts(lane, "a", "active=3 succeeded=1 failed=1").await;
}

async fn a_job_shrunk_to_its_succeeded_indexes_completes(lane: &Lane) {
    lane.create(job("a").indexed(3).parallelism(3)).await;
    let pods = lane.wait_active("a", 3).await;
    lane.run(&pods[2]).await;
    lane.succeed(&pods[0]).await;
    wait_counts(lane, "a", "active=2 ready=1 succeeded=1").await;

    resize(lane, 1).await;
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=1").await;
}
