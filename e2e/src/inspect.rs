//! Short ways to read Jobs and pods. An absent count reads as 0.

use k8s_openapi::api::{
    batch::v1::{Job, JobCondition, JobStatus},
    core::v1::Pod,
};
use kube::ResourceExt;

use crate::{OUR_FINALIZER, STANDARD_FINALIZER};

/// Reads a Job's status.
pub trait JobExt {
    /// A copy of `status`.
    fn state(&self) -> JobStatus;

    /// `status.active`.
    fn active(&self) -> i32 {
        self.state().active.unwrap_or(0)
    }

    /// `status.ready`.
    fn ready(&self) -> i32 {
        self.state().ready.unwrap_or(0)
    }

    /// `status.terminating`.
    fn terminating(&self) -> i32 {
        self.state().terminating.unwrap_or(0)
    }

    /// `status.succeeded`.
    fn succeeded(&self) -> i32 {
        self.state().succeeded.unwrap_or(0)
    }

    /// `status.failed`.
    fn failed(&self) -> i32 {
        self.state().failed.unwrap_or(0)
    }

    /// The length of both lists in `status.uncountedTerminatedPods`.
    fn uncounted(&self) -> usize {
        let lists = self.state().uncounted_terminated_pods.unwrap_or_default();
        lists.succeeded.iter().chain(&lists.failed).map(Vec::len).sum()
    }

    /// `status.completedIndexes`.
    fn completed_indexes(&self) -> String {
        self.state().completed_indexes.unwrap_or_default()
    }

    /// The condition of this type, whatever its status.
    fn condition(&self, kind: &str) -> Option<JobCondition> {
        self.state().conditions?.into_iter().find(|condition| condition.type_ == kind)
    }

    /// Whether the condition of this type is True.
    fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }

    /// The reason of the condition of this type, or empty.
    fn reason(&self, kind: &str) -> String {
        self.condition(kind).and_then(|condition| condition.reason).unwrap_or_default()
    }

    /// Whether it is Complete or Failed.
    fn is_finished(&self) -> bool {
        self.is("Complete") || self.is("Failed")
    }
}

impl JobExt for Job {
    fn state(&self) -> JobStatus {
        self.status.clone().unwrap_or_default()
    }
}

/// Reads a pod.
pub trait PodExt {
    /// `status.phase`.
    fn phase(&self) -> &str;
    /// The completion index.
    fn index(&self) -> Option<u32>;
    /// Whether it has a deletion timestamp.
    fn is_deleted(&self) -> bool;
    /// Whether it has either tracking finalizer.
    fn is_tracked(&self) -> bool;

    /// Whether it has Succeeded or Failed.
    fn has_ended(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    /// Whether it has neither ended nor been deleted.
    fn is_active(&self) -> bool {
        !self.has_ended() && !self.is_deleted()
    }
}

impl PodExt for Pod {
    fn phase(&self) -> &str {
        self.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
    }

    fn index(&self) -> Option<u32> {
        self.annotations().get("batch.kubernetes.io/job-completion-index")?.parse().ok()
    }

    fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn is_tracked(&self) -> bool {
        self.finalizers().iter().any(|name| name == OUR_FINALIZER || name == STANDARD_FINALIZER)
    }
}

pub(crate) fn describe_pods(pods: &[Pod]) -> String {
    let described = pods.iter().take(30).map(|pod| {
        let deleted = if pod.is_deleted() { ", deleted" } else { "" };
        format!("\n  {} ({}{deleted}) {:?}", pod.name_any(), pod.phase(), pod.finalizers())
    });
    format!("{} pods{}", pods.len(), described.collect::<Vec<_>>().concat())
}

pub(crate) fn describe_job(job: &Job) -> String {
    serde_json::json!({"status": job.status, "annotations": job.annotations(), "finalizers": job.finalizers()}).to_string()
}
