//! `podFailurePolicy`.

use jobwright_e2e::*;

use super::support::*;

on_both!(
    the_first_matching_rule_decides,
    ignored_failures_do_not_reach_the_backoff_limit,
    a_drained_pod_is_judged_once_it_has_ended,
    a_condition_can_fail_the_job_and_outranks_the_backoff_limit,
    a_rule_can_name_one_container,
    not_in_never_matches_exit_code_zero,
    ignore_also_spares_a_pod_that_a_verdict_cuts_short,
);

fn exit_message(lane: &Lane, pod: &Pod, container: &str, code: i32, rule: usize) -> String {
    format!(
        "Container {container} for pod {}/{} failed with exit code {code} \
         matching FailJob rule at index {rule}",
        lane.namespace,
        pod.name_any()
    )
}

async fn the_first_matching_rule_decides(lane: &Lane) {
    let rules =
        [on_exit("Ignore", &[1]), on_exit("Count", &[1, 2]), on_exit("FailJob", &[1, 2, 3])];
    lane.create(job("a").spec(failure_policy(&rules))).await;
    for code in [1, 2, 9] {
        lane.end(&lane.wait_pod("a").await, old_exit(code)).await;
    }
    wait_counts(lane, "a", "active=1 failed=2").await;

    let pod = lane.wait_pod("a").await;
    lane.fail(&pod, 3).await;
    let message = exit_message(lane, &pod, "main", 3, 2);
    expect_failed(lane, "a", ("PodFailurePolicy", &message), "failed=3").await;
}

async fn ignored_failures_do_not_reach_the_backoff_limit(lane: &Lane) {
    lane.node.automate(|pod| match pod.attempt {
        0 => Life::ends(Outcome::evicted().ago(LONG_AGO)),
        1 => Life::ends(old_exit(7)),
        _ => Life::succeeds(),
    });
    let rules = [on_disruption("Ignore"), on_exit("Ignore", &[7])];
    lane.create(job("a").backoff_limit(0).spec(failure_policy(&rules))).await;
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=1").await;
    assert_eq!(lane.pods("a").await.len(), 3);
}

async fn a_drained_pod_is_judged_once_it_has_ended(lane: &Lane) {
    lane.node.on_termination(Termination::Hold);
    lane.create(job("a").backoff_limit(0).spec(failure_policy(&[on_disruption("Ignore")]))).await;
    let pod = lane.wait_pod("a").await;
    lane.play(&pod, Life::new().ready().drain()).await;
    expect_undecided(lane, "a", "terminating=1").await;

    lane.play(&pod, Life::new().finish_terminating(old_exit(143))).await;
    wait_counts(lane, "a", "active=1").await;
}

async fn a_condition_can_fail_the_job_and_outranks_the_backoff_limit(lane: &Lane) {
    let pattern = json!({"type": "DisruptionTarget", "status": "False"});
    let rules =
        [json!({"action": "Ignore", "onPodConditions": [pattern]}), on_disruption("FailJob")];
    let manifest = job("a").completions(2).parallelism(2).backoff_limit(0);
    lane.create(manifest.spec(failure_policy(&rules))).await;
    let pod = lane.wait_active("a", 2).await.remove(0);
    lane.end(&pod, Outcome::evicted()).await;

    let message = format!(
        "Pod {}/{} has condition DisruptionTarget matching FailJob rule at index 1",
        lane.namespace,
        pod.name_any()
    );
    expect_failed(lane, "a", ("PodFailurePolicy", &message), "failed=2").await;
}

async fn a_rule_can_name_one_container(lane: &Lane) {
    let codes = json!({"containerName": "init", "operator": "In", "values": [5]});
    let rules = [json!({"action": "FailJob", "onExitCodes": codes})];
    lane.create(job("a").init_container().spec(failure_policy(&rules))).await;
    lane.end(&lane.wait_pod("a").await, old_exit(5)).await;
    wait_counts(lane, "a", "active=1 failed=1").await;

    let pod = lane.wait_pod("a").await;
    lane.end(&pod, Outcome::exit(5).in_container("init")).await;
    let message = exit_message(lane, &pod, "init", 5, 0);
    expect_failed(lane, "a", ("PodFailurePolicy", &message), "failed=2").await;
}

async fn not_in_never_matches_exit_code_zero(lane: &Lane) {
    let rules = [json!({"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [4]}})];
    lane.create(job("a").init_container().spec(failure_policy(&rules))).await;
    lane.end(&lane.wait_pod("a").await, old_exit(4)).await;
    wait_counts(lane, "a", "active=1 failed=1").await;

    let pod = lane.wait_pod("a").await;
    lane.fail(&pod, 6).await;
    let message = exit_message(lane, &pod, "main", 6, 0);
    expect_failed(lane, "a", ("PodFailurePolicy", &message), "failed=2").await;
}

async fn ignore_also_spares_a_pod_that_a_verdict_cuts_short(lane: &Lane) {
    let manifest = job("a").completions(3).parallelism(3).backoff_limit(0);
    lane.create(manifest.spec(failure_policy(&[on_disruption("Ignore")]))).await;
    let pods = lane.wait_active("a", 3).await;
    lane.play(&pods[0], Life::new().ready().then(Step::Disrupt)).await;
    lane.fail(&pods[1], 1).await;
    expect_failed(lane, "a", BACKOFF_LIMIT_EXCEEDED, "failed=2").await;
}
