//! The end of a Job's life.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{JobRef, Message, subject};

/// How a Job or a pod ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// `Complete`.
    Succeeded,
    /// `Failed`.
    Failed,
}

impl Outcome {
    /// Both outcomes.
    pub const ALL: [Self; 2] = [Self::Succeeded, Self::Failed];

    /// The word used in subjects, payloads and metric labels.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
        }
    }
}

/// The ledger's record of a finished Job. Plain subscribers may hear it more than once, and a
/// moment before the Job's status shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobFinished {
    /// The Job.
    pub job: JobRef,
    /// Its labels.
    #[serde(default)]
    pub labels: BTreeMap<SmolStr, SmolStr>,
    /// How it ended.
    pub outcome: Outcome,
    /// The reason of its terminal condition, such as `BackoffLimitExceeded`.
    pub reason: SmolStr,
    /// The message of its terminal condition.
    #[serde(default)]
    pub message: String,
    /// When it was created.
    pub created_at: Timestamp,
    /// Its `startTime`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// When it finished.
    pub finished_at: Timestamp,
    /// Its `spec.completions`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completions: Option<u32>,
    /// Its `status.succeeded`.
    pub succeeded: u32,
    /// Its `status.failed`.
    pub failed: u32,
    /// Its `status.completedIndexes`, if it is Indexed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed_indexes: Option<String>,
    /// Its `status.failedIndexes`, if it has `backoffLimitPerIndex`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_indexes: Option<String>,
    /// Its last few failed pods, oldest first.
    #[serde(default)]
    pub failures: Vec<PodFailure>,
    /// Whether labels or index lists were cut to bound the record's size.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

impl Message for JobFinished {
    const TOPIC: &'static str = "job.finished";

    fn subject(&self) -> String {
        let JobRef { namespace, name, uid } = &self.job;
        subject::join(Self::TOPIC, &[self.outcome.as_str(), namespace, name, uid])
    }
}

/// What is worth keeping of a failed pod.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodFailure {
    /// The pod's name.
    pub pod: SmolStr,
    /// Its completion index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    /// Its node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<SmolStr>,
    /// The container that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<SmolStr>,
    /// That container's exit code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Why, in one word, such as `OOMKilled` or `Evicted`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<SmolStr>,
    /// The start of the termination message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<SmolStr>,
    /// When it finished.
    pub finished_at: Timestamp,
}

/// A cleaner deleted a Job whose time to live had run out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobDeleted {
    /// The Job.
    pub job: JobRef,
    /// How it had ended.
    pub outcome: Outcome,
    /// When it had finished.
    pub finished_at: Timestamp,
    /// When the deletion was accepted.
    pub deleted_at: Timestamp,
}

impl Message for JobDeleted {
    const TOPIC: &'static str = "job.deleted";

    fn subject(&self) -> String {
        subject::join(Self::TOPIC, &[&self.job.namespace, &self.job.uid])
    }
}
