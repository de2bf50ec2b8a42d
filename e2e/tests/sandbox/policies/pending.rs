//! `pending-timeout`. A test that has to prepare its pod starts with a timeout of an hour.

use std::time::Instant;

use kube::api::{Patch, PatchParams};

use super::*;
use crate::faults::support::wait_records;

const GATE_MARK: &str = "state.jobwright.dev/ungated-at";

fn timing_out(name: &str, timeout: &str) -> JobBuilder {
    job(name).annotation(PENDING_TIMEOUT, timeout).backoff_limit(0)
}

fn gated(name: &str, timeout: &str) -> JobBuilder {
    timing_out(name, timeout).pod_spec(json!({"schedulingGates": [{"name": "example.com/gate"}]}))
}

async fn lift_gates(lane: &Lane, pod: &Pod) {
    let patch = Patch::Merge(json!({"spec": {"schedulingGates": null}}));
    lane.api::<Pod>().patch(&pod.name_any(), &PatchParams::default(), &patch).await.unwrap();
}

async fn wait_marked(lane: &Lane, job: &str, test: impl Fn(&str) -> bool) {
    lane.wait_pods(job, "a note about its gates", |pods| {
        pods.iter().any(|pod| pod.annotations().get(GATE_MARK).is_some_and(|mark| test(mark)))
    })
    .await;
}

#[tokio::test]
async fn a_stuck_pod_is_deleted_and_counts_as_failed_with_the_reason_that_it_was_stuck() {
    let lane = trackers(1).start().await;
    let stuck = |reason, message| (reason, message, Life::new().stuck(reason, message));
    let (reason, message) = ("Unschedulable", "0/3 nodes are available");
    let unschedulable = Step::Status(json!({"conditions": [
        {"type": "PodScheduled", "status": "False", "reason": reason, "message": message},
    ]}));
    let mut names = Vec::new();
    for (reason, message, life) in [
        stuck("ImagePullBackOff", "Back-off pulling image \"buzybox\""),
        stuck("CreateContainerConfigError", "secret \"token\" not found"),
        (reason, message, Life::new().then(unschedulable)),
    ] {
        let name = reason.to_lowercase();
        lane.create(timing_out(&name, "1h")).await;
        let pod = lane.wait_pod(&name).await;
        lane.play(&pod, life).await;
        annotate(&lane, &name, PENDING_TIMEOUT, Some("100ms")).await;

        let job = lane.wait_failed(&name).await;
        assert_eq!((job.failed(), job.reason("Failed").as_str()), (1, "BackoffLimitExceeded"));
        let event = lane.wait_event(&name, "PendingTimeout").await;
        let text = event.message.unwrap();
        assert_eq!(event.type_.as_deref(), Some("Warning"));
        assert!(text.contains(&pod.name_any()), "{text}");
        assert!(text.ends_with(&format!("{reason}: {message}")), "{text}");
        lane.wait_pods(&name, "none", <[Pod]>::is_empty).await;
        names.push(name);
    }
    for record in wait_records(&lane, &names).await {
        assert_eq!(record.failures[0].reason.as_deref(), Some("PendingTimeout"));
    }
}

#[tokio::test]
async fn a_pod_without_a_node_counts_at_once_under_either_replacement_policy_and_not_early() {
    let lane = retrying().env("JOBWRIGHT_BACKOFF_BASE", "1ms").start().await;
    lane.node.on_termination(Termination::Hold);
    let policies = [("waits", "Failed"), ("replaces", "TerminatingOrFailed")];
    let began = Instant::now();
    for (name, policy) in policies {
        let manifest = timing_out(name, "2s").backoff_limit(1);
        lane.create(manifest.spec(json!({"podReplacementPolicy": policy}))).await;
    }
    for (name, _) in policies {
        assert_eq!(lane.wait_failed(name).await.failed(), 2);
        lane.wait_pods(name, "none", <[Pod]>::is_empty).await;
        let phases: Vec<_> = lane.journal(name).iter().map(|record| record.phase).collect();
        assert_eq!(phases, [Phase::Pending; 2]);
        assert!(deletions(&lane, name)[0].request.at >= began + secs(2));
    }
}

#[tokio::test]
async fn a_pod_on_a_node_is_replaced_as_the_job_asks_and_no_failure_rule_excuses_it() {
    let lane = retrying().start().await;
    lane.node.on_termination(Termination::Hold);
    let ignore = json!({"action": "Ignore", "onExitCodes": {"operator": "In", "values": [137]}});
    let manifest = timing_out("a", "1h").annotation(BASE, "1ms").backoff_limit(1);
    lane.create(manifest.spec(json!({"podFailurePolicy": {"rules": [ignore]}}))).await;
    let pod = lane.wait_pod("a").await;
    lane.play(&pod, Life::new().stuck("ErrImagePull", "not found")).await;
    annotate(&lane, "a", PENDING_TIMEOUT, Some("100ms")).await;
    let draining = lane.wait_job("a", "a terminating pod", |job| job.terminating() == 1).await;
    assert_eq!((draining.failed(), draining.uncounted(), lane.journal("a").len()), (0, 0, 1));

    annotate(&lane, "a", PENDING_TIMEOUT, Some("1h")).await;
    lane.play(&pod, Life::new().finish_terminating(Outcome::exit(137))).await;
    lane.succeed(&lane.wait_pod("a").await).await;
    assert_eq!(lane.wait_complete("a").await.failed(), 1);
}

#[tokio::test]
async fn a_running_pod_is_left_alone() {
    let lane = trackers(1).start().await;
    lane.create(timing_out("a", "1h").completions(2).parallelism(2).backoff_limit(1)).await;
    let pods = lane.wait_active("a", 2).await;
    lane.play(&pods[0], Life::new().run()).await;
    annotate(&lane, "a", PENDING_TIMEOUT, Some("100ms")).await;
    lane.wait_job("a", "one failure", |job| job.failed() == 1).await;
    assert_eq!(lane.wait_pod("a").await.uid(), pods[0].uid());
}

#[tokio::test]
async fn time_behind_scheduling_gates_does_not_count_even_if_no_tracker_saw_them_lifted() {
    let lane = trackers(1).start().await;
    let mut pods = Vec::new();
    for name in ["seen", "unseen"] {
        lane.create(gated(name, "2s")).await;
        pods.push(lane.wait_pod(name).await);
        wait_marked(&lane, name, |_| true).await;
    }
    lane.create(timing_out("younger", "2s")).await;
    lane.wait_failed("younger").await;

    let lifted = Instant::now();
    lift_gates(&lane, &pods[0]).await;
    lane.wait_failed("seen").await;
    assert!(deletions(&lane, "seen")[0].request.at >= lifted + secs(2));

    lane.tracker().kill();
    let lifted = Instant::now();
    lift_gates(&lane, &pods[1]).await;
    lane.tracker().start().await.unwrap();
    lane.wait_failed("unseen").await;
    assert!(deletions(&lane, "unseen")[0].request.at >= lifted + secs(2));
}

#[tokio::test]
async fn a_restart_does_not_reset_the_clock() {
    let lane = trackers(1).start().await;
    lane.create(timing_out("plain", "1h")).await;
    lane.create(gated("ungated", "1h")).await;
    lane.wait_pod("plain").await;
    lift_gates(&lane, &lane.wait_pod("ungated").await).await;
    wait_marked(&lane, "ungated", |mark| mark.parse::<Timestamp>().is_ok()).await;

    lane.tracker().kill();
    let killed = Instant::now();
    for name in ["plain", "ungated"] {
        annotate(&lane, name, PENDING_TIMEOUT, Some("5s")).await;
    }
    // On a clock that began with the new process, its pod would be the first to go.
    lane.create(timing_out("fresh", "3s")).await;
    tokio::time::sleep_until((killed + secs(5)).into()).await;
    lane.tracker().start().await.unwrap();

    lane.wait_failed("fresh").await;
    for name in ["plain", "ungated"] {
        lane.wait_failed(name).await;
        assert!(deletions(&lane, name)[0].request.at < deletions(&lane, "fresh")[0].request.at);
    }
}
