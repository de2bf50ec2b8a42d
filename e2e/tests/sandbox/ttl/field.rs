//! `spec.ttlSecondsAfterFinished`.

use futures::StreamExt;
use jobwright_events::{JobDeleted, Message};

use super::*;

#[tokio::test]
async fn a_job_with_a_ttl_of_zero_is_deleted_with_its_pods_and_announced() {
    let lane = Lane::claimed().without_builtin().start().await;
    let nats = lane.nats_client().await;
    let mut announcements = nats.subscribe(JobDeleted::filter()).await.unwrap();
    lane.node.automate(|_| Life::succeeds());
    let created = lane.create(job("a").completions(2).parallelism(2).ttl(0)).await;

    lane.wait_gone("a").await;
    lane.wait_pods("a", "none", <[Pod]>::is_empty).await;
    assert_eq!(lane.journal("a").len(), 2);
    let message = tokio::time::timeout(PATIENCE, announcements.next()).await.unwrap().unwrap();
    assert_eq!(JobDeleted::decode(&message.payload).unwrap().job.uid, created.uid().unwrap());
    let metrics = lane.metrics(Service::Cleaner).await;
    assert_eq!(metrics.count(DELETIONS, &[("kind", "Job"), ("result", "deleted")]), 1);
    assert_eq!(
        metrics.count("ttl_after_finished_controller_job_deletion_duration_seconds_count", &[]),
        1
    );
}

#[tokio::test]
async fn each_terminal_reason_is_deleted_on_time_through_a_restart_with_its_status_untouched() {
    let lane = Lane::claimed().without_builtin().start().await;
    let per_index = |name| job(name).indexed(1).spec(json!({"backoffLimitPerIndex": 0}));
    let fail_job = json!({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}});
    let cases = [
        ("CompletionsReached", job("ok")),
        (
            "SuccessPolicy",
            job("ok-policy")
                .indexed(2)
                .spec(json!({"successPolicy": {"rules": [{"succeededCount": 1}]}})),
        ),
        ("BackoffLimitExceeded", job("limit").backoff_limit(0)),
        ("DeadlineExceeded", job("deadline").spec(json!({"activeDeadlineSeconds": 1}))),
        ("PodFailurePolicy", job("rule").spec(json!({"podFailurePolicy": {"rules": [fail_job]}}))),
        ("FailedIndexes", per_index("indexes")),
        ("MaxFailedIndexesExceeded", per_index("max").spec(json!({"maxFailedIndexes": 0}))),
    ];
    lane.node.automate(|pod| match pod.job.as_str() {
        "ok" | "ok-policy" => Life::succeeds(),
        "deadline" => Life::new().ready(),
        _ => Life::ends(Outcome::exit(1)),
    });
    let mut names = Vec::new();
    for (reason, manifest) in cases {
        names.push((lane.create(manifest.ttl(3600)).await.name_any(), reason));
    }
    let mut ends = Vec::new();
    for (name, reason) in names {
        let job = lane.wait_job(&name, "its end", JobExt::is_finished).await;
        let end = job.condition("Complete").or(job.condition("Failed")).unwrap();
        assert_eq!(end.reason.as_deref(), Some(reason));
        ends.push((name, end.last_transition_time.unwrap().0, job.state()));
    }

    lane.services().kill();
    lane.services().start().await.unwrap();
    let due = now() + secs(4);
    for (name, finished_at, status) in &ends {
        let ttl = due.as_second() - finished_at.as_second();
        let job = lane.patch(name, json!({"spec": {"ttlSecondsAfterFinished": ttl}})).await;
        assert_eq!(job.state(), *status, "the status of {name} was rewritten");
    }
    lane.replica(Service::Cleaner).restart().await.unwrap();
    for (name, ..) in &ends {
        assert!(wait_deleted(&lane, name).await >= due, "{name} went early");
        lane.wait_gone(name).await;
    }
}

#[tokio::test]
async fn timers_come_back_after_a_restart() {
    let lane = cleaner_alone().start().await;
    let end = now();
    finished(&lane, job("a").ttl(4), "Failed", end).await;
    lane.replica(Service::Cleaner).restart().await.unwrap();
    assert!(wait_deleted(&lane, "a").await >= end + secs(4));
}

#[tokio::test]
async fn a_ttl_may_be_raised_lowered_or_removed_while_waiting() {
    let lane = cleaner_alone().start().await;
    // However slow the machine, nothing is deleted before its second TTL is set.
    let deletions = lane.proxy.on(Match::new(Verb::Delete, "jobs"), Action::Hold);
    let end = now();
    for (name, first, second) in
        [("raised", 3, Some(3600)), ("removed", 3, None), ("lowered", 3600, Some(4))]
    {
        finished(&lane, job(name).ttl(first), "Complete", end).await;
        lane.patch(name, json!({"spec": {"ttlSecondsAfterFinished": second}})).await;
    }
    deletions.release();
    assert!(wait_deleted(&lane, "lowered").await >= end + secs(4));
    assert_kept(&lane, &["raised", "removed"]).await;
}

#[tokio::test]
async fn a_finish_time_in_the_future_only_postpones() {
    let lane = cleaner_alone().start().await;
    let end = now() + secs(3);
    finished(&lane, job("a").ttl(0), "Complete", end).await;
    assert!(wait_deleted(&lane, "a").await >= end);
}

#[tokio::test]
async fn a_job_that_has_not_finished_is_kept() {
    let lane = cleaner_alone().start().await;
    lane.create(job("running").ttl(0)).await;
    lane.create(job("failing").ttl(0)).await;
    let interim =
        json!({"type": "FailureTarget", "status": "True", "lastTransitionTime": now() - HOUR});
    lane.patch_status("failing", json!({"status": {"conditions": [interim]}})).await;
    assert_kept(&lane, &["running", "failing"]).await;
}

#[tokio::test]
async fn in_scope_claimed_the_field_counts_only_on_jobs_that_name_us() {
    let lane = Lane::claimed().without_builtin().only(&[Service::Cleaner]).start().await;
    old(&lane, job("theirs").managed_by(None).ttl(0).annotation(AFTER_SUCCEEDED, "0s")).await;
    old(&lane, job("annotated").managed_by(None).annotation(AFTER_SUCCEEDED, "0s")).await;
    old(&lane, job("ours").ttl(0)).await;
    wait_deleted(&lane, "ours").await;
    wait_deleted(&lane, "annotated").await;
    assert_kept(&lane, &["theirs"]).await;
}
