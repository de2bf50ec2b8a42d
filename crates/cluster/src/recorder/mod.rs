//! Kubernetes Events: best effort, limited per object, and never in the way of real work.

mod backlog;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use backlog::{Backlog, Dropped};
use jiff::Timestamp;
use jobwright_model::{ApiError, Event, Severity, stable_hash, text::clip};
use opentelemetry::{KeyValue, global, metrics::Counter};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tracing::{debug, warn};

use crate::{Api, Call, Resource};

/// While the service is busy, Normal Events leave no faster than this.
const BUSY_INTERVAL: Duration = Duration::from_millis(250);
/// Under `api_qps`, a busy service gets this many requests after each Event, Warning or not.
const TURNS_LEFT_TO_WORK: u32 = 5;
const WARNING_ATTEMPTS: u32 = 4;
const RETRY: Duration = Duration::from_secs(1);
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);
/// Warnings remembered so that a repeat raises a count instead of making another Event.
const REMEMBERED: usize = 1024;
const LONGEST_MESSAGE: usize = 1024;

/// Sends Events in the background, one at a time, Warnings first.
#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

struct Shared {
    backlog: Mutex<Backlog>,
    arrived: Notify,
    drained: Notify,
    busy: AtomicBool,
    outcomes: Counter<u64>,
}

impl Recorder {
    /// Starts the sender. `component` is the source that `kubectl describe` shows.
    pub fn start(api: &Api, component: &'static str) -> Self {
        let recorder = Self(Arc::new(Shared {
            backlog: Mutex::default(),
            arrived: Notify::new(),
            drained: Notify::new(),
            busy: AtomicBool::new(false),
            outcomes: global::meter("jobwright")
                .u64_counter("jobwright_events_total")
                .with_description("Kubernetes Events by result: sent, limited, shed or failed")
                .build(),
        }));
        let sender = Sender {
            api: api.clone(),
            component,
            recorder: recorder.clone(),
            recent: HashMap::new(),
        };
        tokio::spawn(sender.run());
        recorder
    }

    /// Queues an Event, or drops it. Never waits.
    pub fn record(&self, event: Event) {
        match self.0.backlog.lock().push(event, Instant::now()) {
            Ok(()) => self.0.arrived.notify_one(),
            Err(Dropped::Limited) => self.count("limited"),
            Err(Dropped::Shed) => self.count("shed"),
        }
    }

    /// Says whether real work is waiting for the API server. Normal Events then give way.
    pub fn set_busy(&self, busy: bool) {
        if self.0.busy.swap(busy, Ordering::Relaxed) && !busy {
            self.0.arrived.notify_one();
        }
    }

    /// Gives waiting Events a moment to leave before the process ends.
    pub async fn flush(&self) {
        let drained = self.0.drained.notified();
        self.set_busy(false);
        self.0.arrived.notify_one();
        let _best_effort = timeout(FLUSH_TIMEOUT, drained).await;
    }

    fn count(&self, result: &'static str) {
        self.0.outcomes.add(1, &[KeyValue::new("result", result)]);
    }
}

struct Sender {
    api: Api,
    component: &'static str,
    recorder: Recorder,
    /// The name and count of recent Warnings, by fingerprint.
    recent: HashMap<u64, (String, u32)>,
}

impl Sender {
    async fn run(mut self) {
        let shared = self.recorder.0.clone();
        let mut last_sent = Instant::now();
        loop {
            let normals_too =
                !shared.busy.load(Ordering::Relaxed) || last_sent.elapsed() >= BUSY_INTERVAL;
            let next = shared.backlog.lock().pop(normals_too);
            if let Some(event) = next {
                self.deliver(&event).await;
                last_sent = Instant::now();
                if shared.busy.load(Ordering::Relaxed) {
                    sleep(self.api.interval() * TURNS_LEFT_TO_WORK).await;
                }
            } else if shared.backlog.lock().is_empty() {
                shared.drained.notify_waiters();
                shared.arrived.notified().await;
            } else {
                let _either = timeout(BUSY_INTERVAL, shared.arrived.notified()).await;
            }
        }
    }

    async fn deliver(&mut self, event: &Event) {
        let Event { object, reason, message, .. } = event;
        let fingerprint =
            stable_hash(&[object.uid.as_bytes(), reason.as_bytes(), message.as_bytes()]);
        // A fixed name makes the API server refuse every copy after the first.
        let suffix = if event.once { fingerprint } else { rand::random() };
        let name =
            format!("{}.{suffix:016x}", clip(&object.name, 200).trim_end_matches(['.', '-']));
        let mut attempts = if event.severity == Severity::Warning { WARNING_ATTEMPTS } else { 1 };
        while let Err(error) = self.send(event, fingerprint, &name).await {
            attempts -= 1;
            sleep(error.retry_after.unwrap_or_default()).await;
            if attempts == 0 || !(error.is_unclear() || error.is_throttled()) {
                if error.is_not_found() || error.has_cause("NamespaceTerminating") {
                    debug!(%reason, %error, "dropping an Event whose namespace is going");
                } else {
                    warn!(namespace = %object.namespace, name = %object.name, %reason, %error, "dropping an Event");
                }
                return self.recorder.count("failed");
            }
            sleep(RETRY).await;
        }
        self.recorder.count("sent");
    }

    async fn send(&mut self, event: &Event, fingerprint: u64, name: &str) -> Result<(), ApiError> {
        let namespace =
            if event.object.namespace.is_empty() { "default" } else { &event.object.namespace };
        let now = format!("{:.0}", Timestamp::now());
        if let Some((earlier, count)) = self.recent.get_mut(&fingerprint) {
            let patch = json!({ "count": *count + 1, "lastTimestamp": now });
            match self.api.run(Call::merge(&Resource::EVENTS, namespace, earlier, &patch)).await {
                Err(expired) if expired.is_not_found() => {}
                outcome => return outcome.map(|()| *count += 1),
            }
        }
        let body = json!({
            "metadata": { "name": name },
            "involvedObject": event.object,
            "type": event.severity,
            "reason": event.reason,
            "message": clip(&event.message, LONGEST_MESSAGE),
            "source": { "component": self.component },
            "reportingComponent": self.component,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        match self.api.run(Call::create(&Resource::EVENTS, namespace, &body)).await {
            Err(error) if !error.is_conflict() => return Err(error),
            _ => {}
        }
        if event.severity == Severity::Warning && !event.once {
            if self.recent.len() >= REMEMBERED {
                self.recent.clear();
            }
            self.recent.insert(fingerprint, (name.to_owned(), 1));
        }
        Ok(())
    }
}
