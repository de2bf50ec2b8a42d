//! A Job and its pods, without the names and times in which two runs of one history may differ.

use std::{fmt, sync::Arc};

use jobwright_e2e::*;
use k8s_openapi::api::batch::v1::JobSpec;
use serde_json::Value;

/// What is compared of a pod. Pods that are equal in this are interchangeable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodView {
    pub index: Option<u32>,
    pub stage: Stage,
    pub tracked: bool,
    pub ready_since: Option<jiff::Timestamp>,
    pub restarts: i32,
    phase: String,
    disrupted: bool,
    failure_counts: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Active,
    Terminating,
    Ended,
    /// Ended and deleted, but kept by a finalizer.
    Lingering,
}

impl PodView {
    pub fn of(pod: &Pod) -> Self {
        let status = pod.status.clone().unwrap_or_default();
        let conditions = status.conditions.unwrap_or_default();
        let holding = |kind| conditions.iter().find(|it| it.type_ == kind && it.status == "True");
        let counts = pod.annotations().iter().filter_map(|(key, value)| {
            Some((key.strip_prefix("batch.kubernetes.io/job-index-")?.to_owned(), value.clone()))
        });
        Self {
            index: pod.index(),
            stage: match (pod.has_ended(), pod.is_deleted()) {
                (false, false) => Stage::Active,
                (false, true) => Stage::Terminating,
                (true, false) => Stage::Ended,
                (true, true) => Stage::Lingering,
            },
            tracked: pod.is_tracked(),
            ready_since: holding("Ready").and_then(|it| Some(it.last_transition_time.as_ref()?.0)),
            restarts: status.container_statuses.iter().flatten().map(|it| it.restart_count).sum(),
            phase: pod.phase().to_owned(),
            disrupted: holding("DisruptionTarget").is_some(),
            failure_counts: counts.collect(),
        }
    }
}

/// What is compared of a Job: its whole status, and its pods in a fixed order.
pub struct View {
    pub job: Arc<Job>,
    pub spec: JobSpec,
    pub pods: Vec<PodView>,
    status: Value,
}

impl PartialEq for View {
    fn eq(&self, other: &Self) -> bool {
        self.status == other.status && self.pods == other.pods
    }
}

impl View {
    pub fn of(job: Arc<Job>, pods: &[Arc<Pod>]) -> Self {
        let mut status = json!(job.state());
        blur(&mut status, &format!("{}/", job.namespace().unwrap()));
        let pods = pods.iter().map(|pod| PodView::of(pod)).collect();
        Self { spec: job.spec.clone().unwrap(), job, pods, status }
    }

    /// The reason for which the Job has finished.
    pub fn ending(&self) -> Option<String> {
        ["Complete", "Failed"].into_iter().find(|it| self.job.is(it)).map(|it| self.job.reason(it))
    }

    pub fn is_indexed(&self) -> bool {
        self.spec.completion_mode.as_deref() == Some("Indexed")
    }

    pub fn is_suspended(&self) -> bool {
        self.spec.suspend == Some(true)
    }

    pub fn restarts_on_failure(&self) -> bool {
        self.spec.template.spec.as_ref().unwrap().restart_policy.as_deref() == Some("OnFailure")
    }

    pub fn has_verdict(&self) -> bool {
        self.job.is("FailureTarget") || self.job.is("SuccessCriteriaMet")
    }

    /// Whether the controller has reacted to all that was done. Without this, two controllers that
    /// are both slow would seem to agree, and the next step would race with them.
    pub fn is_settled(&self) -> bool {
        let at = |stage| self.count(|pod| pod.stage == stage);
        let (active, terminating) = (at(Stage::Active), at(Stage::Terminating));
        let ready = self.count(|pod| pod.stage == Stage::Active && pod.ready_since.is_some());
        let reported = (self.job.active(), self.job.ready(), self.job.terminating());
        if reported != (active, ready, terminating)
            || self.job.uncounted() > 0
            || self.pods.iter().any(|pod| pod.tracked && !self.may_stay_tracked(pod))
        {
            return false;
        }
        if self.has_verdict() {
            return active == 0 && self.job.is_finished() == (terminating == 0);
        }
        let held = if self.waits_for_pods() { terminating } else { 0 };
        let wanted = self.wanted(active);
        !self.is_past_a_limit()
            && self.job.is("Suspended") == self.is_suspended()
            && self.job.state().ready.is_some()
            && (wanted - held..=wanted).contains(&active)
    }

    fn count(&self, test: impl Fn(&PodView) -> bool) -> i32 {
        self.pods.iter().filter(|pod| test(pod)).count().try_into().unwrap()
    }

    fn waits_for_pods(&self) -> bool {
        self.spec.pod_replacement_policy.as_deref() == Some("Failed")
    }

    fn may_stay_tracked(&self, pod: &PodView) -> bool {
        let replaced = self.count(|it| it.stage == Stage::Active && it.index == pod.index) > 0;
        let awaits_retry = self.spec.backoff_limit_per_index.is_some() && !replaced;
        !self.has_verdict()
            && match pod.stage {
                Stage::Active => true,
                Stage::Terminating => self.waits_for_pods() || awaits_retry,
                Stage::Ended | Stage::Lingering => pod.phase == "Failed" && awaits_retry,
            }
    }

    fn wanted(&self, active: i32) -> i32 {
        let (parallelism, succeeded) = (self.spec.parallelism.unwrap(), self.job.succeeded());
        match self.spec.completions {
            _ if self.is_suspended() => 0,
            Some(completions) => parallelism.min(completions - succeeded - self.failed_indexes()),
            None if succeeded == 0 => parallelism,
            None => active,
        }
    }

    fn failed_indexes(&self) -> i32 {
        let text = self.job.state().failed_indexes.unwrap_or_default();
        let lengths = text.split_terminator(',').map(|run| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            last.parse::<i32>().unwrap() - first.parse::<i32>().unwrap() + 1
        });
        lengths.sum()
    }

    /// The verdicts that follow from a step which changes no counter.
    fn is_past_a_limit(&self) -> bool {
        let live = self.pods.iter().filter(|pod| pod.stage <= Stage::Terminating);
        let restarts: i32 = live.map(|pod| pod.restarts).sum();
        self.spec.active_deadline_seconds.is_some()
            || restarts >= self.spec.backoff_limit.unwrap().max(1)
    }
}

/// Keeps of each time only that it is set, and drops the pod names that follow `namespace`.
fn blur(value: &mut Value, namespace: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| blur(item, namespace)),
        Value::Object(fields) => {
            for (key, field) in fields {
                if key.ends_with("Time") {
                    *field = json!("set");
                }
                blur(field, namespace);
            }
        }
        Value::String(text) => {
            let words =
                text.split(' ').map(|it| if it.starts_with(namespace) { "<pod>" } else { it });
            *text = words.collect::<Vec<_>>().join(" ");
        }
        _ => {}
    }
}

impl fmt::Display for View {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "    {}", self.status)?;
        for (position, pod) in self.pods.iter().enumerate() {
            write!(out, "\n    {position}: {pod:?}")?;
        }
        Ok(())
    }
}
