//! The retry curve and the retry rate.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use jobwright_events::RetryScheduled;

use super::*;

const SKIP_IGNORED: &str = "jobwright.dev/backoff-skip-ignored";
const IGNORED: i32 = 42;

fn ignoring(name: &str) -> JobBuilder {
    job(name).spec(json!({"podFailurePolicy": {"rules": [
        {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [IGNORED]}},
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
    ]}}))
}

#[tokio::test]
async fn the_factor_sets_how_the_wait_grows() {
    let lane = retrying().env("JOBWRIGHT_BACKOFF_BASE", "8s").start().await;
    for (name, factor, waits) in [("gentle", "1.5", [8, 12, 18]), ("flat", "1", [8, 8, 8])] {
        lane.create(job(name).annotation("jobwright.dev/backoff-factor", factor)).await;
        assert_eq!(lane.waits_after(name, &[1, 1, 1]).await, waits);
    }
}

#[tokio::test]
async fn jitter_only_lengthens_differs_between_jobs_and_is_the_same_after_a_restart() {
    const JOBS: usize = 6;
    let lane = retrying().start().await;
    let announced = async |mut timers: Overheard<RetryScheduled>| {
        let mut due = BTreeMap::new();
        while due.len() < JOBS {
            let timer = timers.until("a timer for each Job", |_| true).await;
            due.insert(timer.retry.job.name.to_string(), timer.not_before);
        }
        due
    };
    let (timers, mut failed_at) = (lane.listen().await, BTreeMap::new());
    for name in (0..JOBS).map(|number| format!("j{number}")) {
        let curve = job(&name).annotation(BASE, "1h");
        lane.create(curve.annotation("jobwright.dev/backoff-jitter", "0.5")).await;
        failed_at.insert(name.clone(), fail_earlier(&lane, &name).await);
    }
    let before = announced(timers).await;
    let waits: BTreeSet<_> =
        before.iter().map(|(name, time)| time.duration_since(failed_at[name])).collect();
    let allowed = SignedDuration::from_mins(60)..=SignedDuration::from_mins(90);
    assert!(waits.len() == JOBS && waits.iter().all(|wait| allowed.contains(wait)), "{waits:?}");

    lane.services().kill();
    lane.nats().restart_empty().await.unwrap();
    let timers = lane.listen().await;
    lane.services().start().await.unwrap();
    assert_eq!(announced(timers).await, before);
}

#[tokio::test]
async fn ignored_failures_lengthen_the_wait_unless_they_are_skipped() {
    let lane = retrying().start().await;
    let skipping = |name| ignoring(name).annotation(SKIP_IGNORED, "true");
    let per_index = skipping("per-index").indexed(1).spec(json!({"backoffLimitPerIndex": 5}));
    for (manifest, waits) in [
        (ignoring("plain"), [10, 20, 40, 80]),
        (skipping("skipping"), [10, 1, 1, 20]),
        (per_index, [10, 1, 1, 20]),
    ] {
        let name = lane.create(manifest).await.name_any();
        assert_eq!(lane.waits_after(&name, &[1, IGNORED, IGNORED, 1]).await, waits, "{name}");
    }
}

#[tokio::test]
async fn skipped_evictions_are_retried_a_second_apart_and_not_in_a_hot_loop() {
    let lane = retrying().start().await;
    lane.node.automate(|pod| match pod.attempt {
        0..3 => Life::ends(Outcome::evicted()),
        _ => Life::succeeds(),
    });
    lane.create(ignoring("a").annotation(BASE, "1h").annotation(SKIP_IGNORED, "true")).await;
    assert_eq!(lane.wait_complete("a").await.failed(), 0);

    let pods = lane.journal("a");
    assert_eq!(pods.len(), 4);
    for (evicted, next) in pods.iter().zip(&pods[1..]) {
        let gap = next.seen_at.duration_since(evicted.end().unwrap().0);
        assert!(gap >= SignedDuration::from_secs(1), "a retry came after {gap:?}");
    }
}

#[tokio::test]
async fn a_retry_rate_is_shared_fairly_and_may_be_raised_while_retries_queue() {
    // At the cluster's rate their retries would take longer than any wait of this test.
    const INDEXES: i32 = 60;
    let lane = retrying().env("JOBWRIGHT_RETRY_RATE", "0.5").start().await;
    lane.node.automate(|pod| match pod.attempt {
        0 => Life::ends(old_failure()),
        _ => Life::succeeds(),
    });
    let large = job("large").indexed(INDEXES).parallelism(INDEXES);
    lane.create(large.spec(json!({"backoffLimitPerIndex": 1}))).await;
    eventually("the large Job's retries to queue", async || {
        let waiting = lane.metrics(Service::Tracker).await;
        let waiting = waiting.count("jobwright_tracker_retries_waiting", &[]);
        let failed = lane.node.count(|record| record.phase == Phase::Failed);
        equal((failed.try_into(), waiting > 30), (Ok(INDEXES), true))
    })
    .await;

    lane.create(job("small")).await;
    lane.wait_complete("small").await;
    assert!(!lane.job("large").await.is_finished());

    lane.annotate_namespace("jobwright.dev/retry-rate", Some("1000")).await;
    assert_eq!(lane.wait_complete("large").await.failed(), INDEXES);
}
