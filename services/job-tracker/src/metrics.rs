//! The built-in controller's metrics under their own names, and ours beside them.

use jobwright_core::{Count, CreationReason, Decision, Gauges, Incident, SyncAction};
use jobwright_events::Outcome;
use jobwright_model::Event;
use jobwright_runtime::metrics::doubling_buckets;
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Gauge, Histogram, Meter},
};
use tracing::warn;

type Reading = fn(&Gauges) -> usize;

const GAUGES: [(&str, &str, Reading); 7] = [
    (
        "jobwright_tracker_cached_jobs",
        "Cached Jobs, finished and foreign ones included",
        |gauges| gauges.jobs,
    ),
    ("jobwright_tracker_cached_pods", "Cached pods", |gauges| gauges.pods),
    ("jobwright_tracker_running_jobs", "Unfinished Jobs that this replica runs", |gauges| {
        gauges.running
    }),
    ("jobwright_tracker_queue_depth", "Jobs in the queue", |gauges| gauges.queued),
    ("jobwright_tracker_retries_waiting", "Retries that wait for their time", |gauges| {
        gauges.retries_waiting
    }),
    (
        "jobwright_tracker_retries_unanswered",
        "Jobs whose questions about a retry no scheduler answers",
        |gauges| gauges.retries_unanswered,
    ),
    (
        "jobwright_tracker_unrecorded_jobs",
        "Finished Jobs whose record is in neither the ledger nor the outbox yet",
        |gauges| gauges.unrecorded,
    ),
];

pub(crate) struct Metrics {
    syncs: Counter<u64>,
    sync_duration: Histogram<f64>,
    jobs_finished: Counter<u64>,
    pods_finished: Counter<u64>,
    indexes_finished: Counter<u64>,
    pod_creations: Counter<u64>,
    failures_handled: Counter<u64>,
    ended_with_finalizer: Counter<u64>,
    external_jobs: Counter<u64>,
    policy_deletions: Counter<u64>,
    decisions: Counter<u64>,
    step_failures: Counter<u64>,
    records_lost: Counter<u64>,
    retry_fallbacks: Counter<u64>,
    repairs: Counter<u64>,
    queue_wait: Histogram<f64>,
    concurrency: Gauge<u64>,
    whole_namespaces: Gauge<u64>,
    all_pods: Gauge<u64>,
    gauges: [(Gauge<u64>, Reading); GAUGES.len()],
}

impl Metrics {
    pub(crate) fn new(meter: &Meter) -> Self {
        let counter =
            |name, help: &'static str| meter.u64_counter(name).with_description(help).build();
        // An alert on a rise needs a sample from before it.
        let from_zero = |name, help| {
            let counter = counter(name, help);
            counter.add(0, &[]);
            counter
        };
        let gauge = |name, help: &'static str| meter.u64_gauge(name).with_description(help).build();
        let seconds = |name, help: &'static str| {
            meter
                .f64_histogram(name)
                .with_description(help)
                .with_boundaries(doubling_buckets(0.004, 15))
                .build()
        };
        Self {
            syncs: counter(
                "job_controller_job_syncs_total",
                "Steps taken for running Jobs, each one request",
            ),
            sync_duration: seconds(
                "job_controller_job_sync_duration_seconds",
                "Time that a step took",
            ),
            jobs_finished: counter(
                "job_controller_jobs_finished_total",
                "Jobs that this replica finished",
            ),
            pods_finished: counter(
                "job_controller_job_pods_finished_total",
                "Pods added to a Job's succeeded or failed count",
            ),
            indexes_finished: counter(
                "job_controller_job_finished_indexes_total",
                "Indexes that succeeded or failed for good",
            ),
            pod_creations: counter(
                "job_controller_job_pods_creation_total",
                "Pod creates by outcome and reason",
            ),
            failures_handled: counter(
                "job_controller_pod_failures_handled_by_failure_policy_total",
                "Failed pods that a podFailurePolicy rule decided about",
            ),
            ended_with_finalizer: counter(
                "job_controller_terminated_pods_tracking_finalizer_total",
                "Pods that began or ceased to be ended with their finalizer on",
            ),
            external_jobs: counter(
                "job_controller_jobs_by_external_controller_total",
                "Jobs seen that name another controller",
            ),
            policy_deletions: counter(
                "jobwright_tracker_policy_deletions_total",
                "Pods deleted under a jobwright.dev policy",
            ),
            decisions: counter(
                "jobwright_tracker_decisions_total",
                "Decisions of the policies for retries, by the reason of their Event",
            ),
            step_failures: counter(
                "jobwright_tracker_step_failures_total",
                "Requests that failed and will be tried again",
            ),
            records_lost: from_zero(
                "jobwright_tracker_records_lost_total",
                "Finished Jobs whose record neither the ledger nor the outbox would take",
            ),
            retry_fallbacks: from_zero(
                "jobwright_tracker_retry_fallbacks_total",
                "Retries that started without the leave of a silent scheduler",
            ),
            repairs: from_zero(
                "jobwright_resync_repairs_total",
                "Missed changes and overlooked work that a resync found",
            ),
            queue_wait: seconds(
                "jobwright_tracker_queue_wait_seconds",
                "Time that a Job spent in the queue before a request",
            ),
            whole_namespaces: gauge(
                "jobwright_tracker_namespaces_watched_whole",
                "Namespaces in which all pods are watched, and not only those with a Job's label",
            ),
            all_pods: gauge(
                "jobwright_tracker_watches_all_pods",
                "1 if there were too many such Namespaces, so that all pods are watched, else 0",
            ),
            concurrency: gauge(
                "jobwright_tracker_concurrency",
                "Requests that may be in flight at once",
            ),
            gauges: GAUGES.map(|(name, help, reading)| (gauge(name, help), reading)),
        }
    }

    pub(crate) fn show_width(&self, (whole_namespaces, all_pods): (usize, bool)) {
        self.whole_namespaces.record(whole_namespaces as u64, &[]);
        self.all_pods.record(all_pods.into(), &[]);
    }

    pub(crate) fn sample(&self, gauges: &Gauges, concurrency: usize) {
        self.concurrency.record(concurrency as u64, &[]);
        for (gauge, reading) in &self.gauges {
            gauge.record(reading(gauges) as u64, &[]);
        }
    }

    pub(crate) fn note(&self, incidents: Vec<Incident>) {
        for incident in incidents {
            match incident {
                Incident::RecordLost(_) => self.records_lost.add(1, &[]),
                Incident::RetryFallback(_) => self.retry_fallbacks.add(1, &[]),
                Incident::Repaired(job, what) => {
                    warn!(namespace = %job.namespace, name = %job.name, what, "a resync found a fault");
                    self.repairs.add(1, &[]);
                }
                _ => {}
            }
        }
    }

    /// Counts an Event if it tells of a decision. It is counted even if it is never sent.
    pub(crate) fn decided(&self, event: &Event) {
        if let Some((_, reason)) = Decision::ALL.iter().find(|(_, it)| event.reason == *it) {
            self.decisions.add(1, &[KeyValue::new("reason", *reason)]);
        }
    }

    pub(crate) fn count(&self, count: Count) {
        let label = KeyValue::new::<&'static str, &'static str>;
        let mode =
            |indexed| label("completion_mode", if indexed { "Indexed" } else { "NonIndexed" });
        match count {
            Count::JobFinished { indexed, outcome, reason } => {
                let reason = KeyValue::new("reason", reason.to_string());
                self.jobs_finished
                    .add(1, &[mode(indexed), label("result", outcome.as_str()), reason]);
            }
            Count::PodsFinished { indexed, outcome, pods } => {
                self.pods_finished
                    .add(pods.into(), &[mode(indexed), label("result", outcome.as_str())]);
            }
            Count::IndexesFinished { per_index, outcome, indexes } => {
                let limit = label("backoffLimit", if per_index { "perIndex" } else { "global" });
                self.indexes_finished
                    .add(indexes.into(), &[label("status", outcome.as_str()), limit]);
            }
            Count::PodCreation { succeeded, reason } => {
                let status = if succeeded { Outcome::Succeeded } else { Outcome::Failed };
                let reason = match reason {
                    CreationReason::New => "new",
                    CreationReason::RecreateFailed => "recreate_failed",
                    CreationReason::RecreateTerminatingOrFailed => "recreate_terminating_or_failed",
                };
                self.pod_creations
                    .add(1, &[label("status", status.as_str()), label("reason", reason)]);
            }
            Count::FailureHandled(action) => {
                self.failures_handled.add(1, &[label("action", action.as_str())]);
            }
            Count::EndedWithFinalizer { added } => {
                self.ended_with_finalizer
                    .add(1, &[label("event", if added { "add" } else { "delete" })]);
            }
            Count::ExternalJob { controller } => {
                self.external_jobs
                    .add(1, &[KeyValue::new("controller_name", controller.to_string())]);
            }
            Count::PendingTimeout => {
                self.policy_deletions.add(1, &[label("policy", "pending-timeout")]);
            }
            Count::PodPruned => {
                self.policy_deletions.add(1, &[label("policy", "prune-succeeded-pods")]);
            }
            Count::Sync { indexed, succeeded, action, waited, took } => {
                let action = match action {
                    SyncAction::Reconciling => "reconciling",
                    SyncAction::Tracking => "tracking",
                    SyncAction::PodsCreated => "pods_created",
                    SyncAction::PodsDeleted => "pods_deleted",
                };
                let result = label("result", if succeeded { "success" } else { "error" });
                let labels = [mode(indexed), result, label("action", action)];
                self.syncs.add(1, &labels);
                self.sync_duration.record(took.as_secs_f64(), &labels);
                self.queue_wait.record(waited.as_secs_f64(), &[]);
            }
            Count::StepFailed { step, code } => {
                let code = KeyValue::new(
                    "code",
                    code.map_or_else(|| "none".to_owned(), |code| code.to_string()),
                );
                self.step_failures.add(1, &[label("step", step), code]);
            }
        }
    }
}
