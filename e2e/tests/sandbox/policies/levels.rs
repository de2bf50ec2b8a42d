//! The Job beats its Namespace, which beats the settings; and what becomes of mistakes.

use jobwright_events::RetryScheduled;

use super::*;

const INVALID: &str = "InvalidAnnotation";

/// Waits until a retry is scheduled for so many hours after the failure.
async fn wait_hours(timers: &mut Overheard<RetryScheduled>, failed_at: Timestamp, hours: u64) {
    let expected = failed_at + secs(3600 * hours);
    timers.until(&format!("a wait of {hours} h"), |timer| timer.not_before == expected).await;
}

#[tokio::test]
async fn each_level_beats_the_next_and_a_change_applies_to_a_wait_under_way() {
    let lane = retrying().env("JOBWRIGHT_BACKOFF_BASE", "1h").start().await;
    let mut timers = lane.listen().await;
    lane.create(job("a")).await;
    let failed_at = fail_earlier(&lane, "a").await;
    wait_hours(&mut timers, failed_at, 1).await;

    lane.annotate_namespace(BASE, Some("2h")).await;
    wait_hours(&mut timers, failed_at, 2).await;
    annotate(&lane, "a", BASE, Some("3h")).await;
    wait_hours(&mut timers, failed_at, 3).await;
    lane.annotate_namespace(BASE, Some("4h")).await;
    annotate(&lane, "a", BASE, None).await;
    wait_hours(&mut timers, failed_at, 4).await;
    lane.annotate_namespace(BASE, None).await;
    wait_hours(&mut timers, failed_at, 1).await;

    assert_eq!(lane.journal("a").len(), 1);
    annotate(&lane, "a", BASE, Some("1s")).await;
    lane.wait_pod("a").await;
}

async fn wait_both_deleted(lane: &Lane, name: &str) {
    lane.wait_job(name, "a success and a failure", |job| (job.succeeded(), job.failed()) == (1, 1))
        .await;
    lane.wait_pods(name, "none", <[Pod]>::is_empty).await;
}

#[tokio::test]
async fn a_deleting_default_yields_to_an_opt_out_and_to_a_value_that_cannot_be_read() {
    let lane = trackers(1)
        .env("JOBWRIGHT_PRUNE_SUCCEEDED_PODS", "true")
        .env("JOBWRIGHT_PENDING_TIMEOUT", "100ms")
        .stopped()
        .start()
        .await;
    let with = |name, prune, timeout| {
        job(name).annotation(PRUNE, prune).annotation(PENDING_TIMEOUT, timeout)
    };
    lane.annotate_namespace(PRUNE, Some("false")).await;
    lane.annotate_namespace(PENDING_TIMEOUT, Some("never")).await;
    lane.services().start().await.unwrap();
    lane.node.automate(|pod| if pod.index == Some(0) { Life::succeeds() } else { Life::new() });
    for manifest in [
        job("plain"),
        with("opted-out", "false", "never"),
        with("unreadable", "no", "0"),
        with("opted-in", "true", "never"),
    ] {
        let manifest = manifest.indexed(2).parallelism(2).annotation(BASE, "1h");
        let name = lane.create(manifest).await.name_any();
        lane.wait_job(&name, "one success", |job| job.succeeded() == 1).await;
    }
    let assert_untouched = async |names: &[&str]| {
        throughout(secs(1), "no deletion", async || {
            equal(names.iter().flat_map(|name| deletions(&lane, name)).count(), 0)
        })
        .await;
    };
    annotate(&lane, "opted-in", PENDING_TIMEOUT, Some("100ms")).await;
    wait_both_deleted(&lane, "opted-in").await;
    assert_untouched(&["plain"]).await;

    lane.annotate_namespace(PRUNE, None).await;
    lane.annotate_namespace(PENDING_TIMEOUT, None).await;
    wait_both_deleted(&lane, "plain").await;
    assert_untouched(&["opted-out", "unreadable"]).await;
}

/// The messages of the object's Warnings about annotations, each of which must have come once.
async fn warnings(lane: &Lane, name: &str) -> Vec<String> {
    let mut events = lane.events(name).await;
    events.retain(|event| event.reason.as_deref() == Some(INVALID));
    let once = |event: Event| {
        assert_eq!((event.type_.as_deref(), event.count), (Some("Warning"), Some(1)));
        event.message.unwrap()
    };
    let mut messages: Vec<_> = events.into_iter().map(once).collect();
    messages.sort();
    messages
}

#[tokio::test]
async fn each_mistake_gives_one_warning_through_restarts_and_the_next_level_applies() {
    let lane = Lane::claimed().without_builtin().env("JOBWRIGHT_BACKOFF_BASE", "1h").start().await;
    let mut timers = lane.listen().await;
    lane.annotate_namespace(BASE, Some("2h")).await;
    let mistaken = job("a")
        .annotation(BASE, "soon")
        .annotation("jobwright.dev/colour", "red")
        .annotation("jobwright.dev/retry-rate", "5");
    lane.create(mistaken).await;
    let failed_at = fail_earlier(&lane, "a").await;
    wait_hours(&mut timers, failed_at, 2).await;
    lane.annotate_namespace(BASE, Some("2 hours or so")).await;
    wait_hours(&mut timers, failed_at, 1).await;
    lane.wait_event(&lane.namespace, INVALID).await;

    lane.services().kill();
    lane.services().start().await.unwrap();
    lane.patch("a", json!({"metadata": {"labels": {"touched": "yes"}}})).await;
    eventually("three Warnings", async || equal(warnings(&lane, "a").await.len(), 3)).await;
    throughout(secs(2), "no further Warning", async || {
        equal(
            (warnings(&lane, "a").await.len(), warnings(&lane, &lane.namespace).await.len()),
            (3, 1),
        )
    })
    .await;
    let expected = [
        [BASE, "\"soon\"", "90s"],
        ["jobwright.dev/colour", "unknown", "backoff-base"],
        ["jobwright.dev/retry-rate", "only", "Namespace"],
    ];
    for (warning, parts) in warnings(&lane, "a").await.iter().zip(expected) {
        assert!(parts.iter().all(|part| warning.contains(part)), "{warning}");
    }
}
