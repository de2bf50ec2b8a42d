//! backoff-scheduler as a process, with the test in the tracker's place.

use std::collections::BTreeSet;

use jobwright_bus::Subscription;
use jobwright_e2e::{PATIENCE, millis};
use jobwright_events::{Message, RetryDue, RetryId, RetryScheduled, RetryWanted};
use jobwright_model::{Curve, Span};

use super::*;

const RELEASED: &str = "jobwright_scheduler_retries_released_total";

struct Tracker {
    bus: Bus,
    scheduled: Subscription<RetryScheduled>,
    due: Subscription<RetryDue>,
}

impl Tracker {
    async fn connect(nats: &Nats) -> Self {
        let bus = connect(nats).await;
        wait_connected(&bus, true).await;
        Self {
            scheduled: bus.subscribe(None).await.unwrap(),
            due: bus.subscribe(None).await.unwrap(),
            bus,
        }
    }

    /// Repeats a request for a distant retry until a scheduler answers.
    async fn wait_for_scheduler(&mut self) {
        let request = wanted("probe", 600_000);
        eventually("a scheduler to answer", async || {
            self.bus.publish(&request, None);
            tokio::time::timeout(millis(200), self.scheduled.next())
                .await
                .map_err(|_| "silence".into())
        })
        .await;
    }

    async fn next_due(&mut self) -> RetryDue {
        tokio::time::timeout(PATIENCE, self.due.next()).await.unwrap().message
    }
}

fn wanted(name: &str, wait_millis: u64) -> RetryWanted {
    RetryWanted {
        retry: RetryId { job: record("default", name).job, index: None, failed_pod: "pod".into() },
        streak: 1,
        failed_at: Timestamp::now(),
        ignored_at: None,
        curve: Curve { base: Span::from_millis(wait_millis), ..Curve::default() },
        namespace_rate: None,
    }
}

async fn wait_count(replica: &Replica, name: &str, labels: &[(&str, &str)], expected: u64) {
    eventually(&format!("{name} {labels:?} to be {expected}"), async || {
        let count = replica.metrics().await.unwrap().count(name, labels);
        if count == expected { Ok(()) } else { Err(count.to_string()) }
    })
    .await;
}

#[tokio::test]
async fn a_retry_is_released_when_its_backoff_ends_also_after_nats_came_back_empty() {
    let nats = nats().await;
    let scheduler = scheduler(&nats.url()).await;
    scheduler.start().await.unwrap();
    nats.restart_empty().await.unwrap();
    let mut tracker = Tracker::connect(&nats).await;
    tracker.wait_for_scheduler().await;

    let request = wanted("a", 700);
    assert!(tracker.bus.publish(&request, None));
    let due = tracker.next_due().await;
    assert_eq!((&due.retry, due.not_before), (&request.retry, request.failed_at + millis(700)));
    assert!(Timestamp::now() >= due.not_before);
}

#[tokio::test]
async fn an_undecodable_message_is_logged_counted_and_skipped() {
    let nats = nats().await;
    let scheduler = scheduler(&nats.url()).await;
    scheduler.start().await.unwrap();
    let mut tracker = Tracker::connect(&nats).await;
    tracker.wait_for_scheduler().await;

    let client = async_nats::connect(nats.url()).await.unwrap();
    for payload in ["", "not json", r#"{"version": 1}"#, r#"{"version": 99}"#] {
        client.publish(wanted("a", 0).subject(), payload.into()).await.unwrap();
    }
    wait_count(&scheduler, "jobwright_bus_messages_total", &[("result", "undecodable")], 4).await;
    wait_log(&scheduler, "version 99").await;
    tracker.bus.publish(&wanted("a", 0), None);
    assert_eq!(tracker.next_due().await.retry.job.name, "a");
}

#[tokio::test]
async fn a_finished_job_loses_its_timer() {
    let nats = nats().await;
    let scheduler = scheduler(&nats.url()).await;
    scheduler.start().await.unwrap();
    let mut tracker = Tracker::connect(&nats).await;
    tracker.wait_for_scheduler().await;
    wait_count(&scheduler, "jobwright_scheduler_timers", &[], 1).await;
    eventually("the timer to be dropped", async || {
        tracker.bus.publish(&record("default", "probe"), None);
        let timers = scheduler.metrics().await.unwrap().count("jobwright_scheduler_timers", &[]);
        if timers == 0 { Ok(()) } else { Err(timers.to_string()) }
    })
    .await;
}

#[tokio::test]
async fn the_retry_rate_spreads_a_stampede() {
    let nats = nats().await;
    let scheduler = scheduler(&nats.url()).await;
    scheduler.env("JOBWRIGHT_RETRY_RATE", "20");
    scheduler.start().await.unwrap();
    let mut tracker = Tracker::connect(&nats).await;
    tracker.wait_for_scheduler().await;

    let began = std::time::Instant::now();
    for number in 0..21 {
        tracker.bus.publish(&wanted(&number.to_string(), 0), None);
    }
    let mut released = BTreeSet::new();
    for earlier in 0..21 {
        assert!(released.insert(tracker.next_due().await.retry));
        assert!(began.elapsed() >= millis(50) * earlier);
    }
}

#[tokio::test]
async fn replicas_share_the_requests_and_each_is_answered_once() {
    let nats = nats().await;
    let replicas = [scheduler(&nats.url()).await, scheduler(&nats.url()).await];
    let mut tracker = Tracker::connect(&nats).await;
    for replica in &replicas {
        replica.start().await.unwrap();
    }
    let mut sent = 0;
    tracker.wait_for_scheduler().await;
    let shares = eventually("both replicas to have answered", async || {
        sent += 1;
        tracker.bus.publish(&wanted(&sent.to_string(), 0), None);
        assert_eq!(tracker.next_due().await.retry.job.name, sent.to_string());
        let mut shares = Vec::new();
        for replica in &replicas {
            shares.push(replica.metrics().await.unwrap().count(RELEASED, &[]));
        }
        if shares.contains(&0) { Err(format!("{shares:?}")) } else { Ok(shares) }
    })
    .await;
    assert_eq!(shares.iter().sum::<u64>(), sent);
}
