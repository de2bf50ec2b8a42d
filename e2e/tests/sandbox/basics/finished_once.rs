//! The counters of finished Jobs and pods rise once, when the write that decides them is accepted.

use std::sync::atomic::{AtomicUsize, Ordering};

use jobwright_e2e::*;
use kube::api::{Patch, PatchParams};

fn terminal_write() -> Match {
    Match::job_status().body_contains("\"Complete\"")
}

/// Jobs and pods counted as succeeded.
async fn counters(lane: &Lane) -> (u64, u64) {
    let metrics = lane.metrics(Service::Tracker).await;
    let succeeded = |name| metrics.count(name, &[("result", "succeeded")]);
    (
        succeeded("job_controller_jobs_finished_total"),
        succeeded("job_controller_job_pods_finished_total"),
    )
}

async fn assert_counters_settle_at(lane: &Lane, expected: (u64, u64)) {
    let check = async || {
        let seen = counters(lane).await;
        if seen == expected { Ok(()) } else { Err(format!("{seen:?}")) }
    };
    let what = format!("(Jobs, pods) counted to be {expected:?}");
    eventually(&what, check).await;
    throughout(secs(1), &what, check).await;
}

#[tokio::test]
async fn fifty_jobs_of_one_name_count_fifty_while_status_writes_conflict() {
    let lane = Lane::claimed().start().await;
    lane.node.automate(|_| Life::succeeds());
    let (jobs, edits) = (lane.api::<Job>(), AtomicUsize::new(0));
    let edit_first = Action::before(move |_| {
        let (jobs, edit) = (jobs.clone(), edits.fetch_add(1, Ordering::Relaxed));
        let patch = Patch::Merge(
            json!({"metadata": {"annotations": {"example.com/edit": edit.to_string()}}}),
        );
        // The Job may be gone by now.
        async move { drop(jobs.patch("again", &PatchParams::default(), &patch).await) }
    });
    lane.proxy.on(terminal_write().every(2), edit_first.clone());
    lane.proxy.on(Match::job_status().every(4), edit_first);

    for _ in 0..50 {
        lane.create(job("again").indexed(5).parallelism(3).init_container()).await;
        assert_eq!(lane.wait_complete("again").await.succeeded(), 5);
        lane.delete("again", PropagationPolicy::Background).await;
        lane.wait_gone("again").await;
    }

    assert_counters_settle_at(&lane, (50, 250)).await;
    assert_eq!(lane.journal("again").len(), 250);
    let conflicts = lane
        .proxy
        .log(&terminal_write())
        .iter()
        .filter(|write| write.upstream == Some(409))
        .count();
    assert!(conflicts >= 25, "only {conflicts} terminal writes met a conflict");
}

#[tokio::test]
async fn a_job_counts_only_once_its_terminal_write_is_accepted() {
    let lane = Lane::claimed().start().await;
    lane.node.automate(|_| Life::succeeds());
    let refusals = lane.proxy.on(terminal_write(), Action::Fail(Failure::Status(500)));
    lane.create(job("a")).await;

    refusals.wait_for_hits(2).await.unwrap();
    let stored = lane.job("a").await.succeeded();
    assert_eq!(counters(&lane).await, (0, u64::try_from(stored).unwrap()));

    refusals.release();
    lane.wait_complete("a").await;
    assert_counters_settle_at(&lane, (1, 1)).await;
}

#[tokio::test]
async fn writes_whose_replies_are_lost_count_once() {
    let lane = Lane::claimed().start().await;
    lane.node.automate(|_| Life::succeeds());
    let last = lane.proxy.on(terminal_write(), Action::FailReply(Failure::Disconnect));
    lane.proxy.on(Match::job_status().every(2), Action::FailReply(Failure::Status(504)));
    lane.create(job("plain").completions(3)).await;
    lane.create(job("indexed").indexed(3)).await;

    for name in ["plain", "indexed"] {
        assert_eq!(lane.wait_complete(name).await.succeeded(), 3);
    }
    last.wait_for_hits(2).await.unwrap();
    assert_counters_settle_at(&lane, (2, 6)).await;
}
