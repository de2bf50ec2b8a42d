//! The conversation between job-tracker and backoff-scheduler.

use std::time::Duration;

use jiff::Timestamp;
use jobwright_model::{Curve, Uid, after, policy::Rate};
use serde::{Deserialize, Serialize};

use crate::{JobRef, Message, subject};

/// The wait after a failure that does not lengthen the backoff. It prevents a hot loop.
pub const IGNORED_FAILURE_FLOOR: Duration = Duration::from_secs(1);

/// A [turn](RetryTurn::turn_at) is announced at most this far ahead, so that a tracker finds out
/// if the queue has gone, and a scheduler if the Job has.
pub const FURTHEST_TURN: Duration = Duration::from_mins(2);

/// Names the failure that a retry follows. An answer permits nothing after a later one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RetryId {
    /// The Job.
    pub job: JobRef,
    /// The index, if the Job backs off per index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    /// The UID of the pod that failed last.
    pub failed_pod: Uid,
}

impl RetryId {
    fn subject(&self, topic: &str) -> String {
        subject::join(topic, &[&self.job.namespace, &self.job.uid])
    }
}

/// A tracker needs to replace a failed pod. It repeats this until it hears [`RetryDue`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RetryWanted {
    /// The failure.
    pub retry: RetryId,
    /// The failures in a row that lengthen the wait.
    pub streak: u32,
    /// When the last of those pods finished.
    pub failed_at: Timestamp,
    /// When the last pod finished whose failure `backoff-skip-ignored` left out of the streak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ignored_at: Option<Timestamp>,
    /// The Job's retry curve.
    pub curve: Curve,
    /// The `retry-rate` of the Job's Namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_rate: Option<Rate>,
}

impl RetryWanted {
    /// The earliest time at which the retry may start. A rate limit can only postpone it.
    pub fn earliest(&self) -> Timestamp {
        // Seeded so that an ignored failure, which changes `failed_pod`, does not redraw the jitter.
        let seed = format!("{}/{:?}/{}", self.retry.job.uid, self.retry.index, self.streak);
        let backoff = after(self.failed_at, self.curve.wait(self.streak, &seed));
        let floor = self.ignored_at.map(|ignored_at| after(ignored_at, IGNORED_FAILURE_FLOOR));
        floor.map_or(backoff, |floor| floor.max(backoff))
    }
}

/// A scheduler holds a timer for the retry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RetryScheduled {
    /// The failure.
    pub retry: RetryId,
    /// When the backoff ends. If that has passed, the retry is queued behind a rate limit.
    pub not_before: Timestamp,
}

/// The whole of a [`RetryScheduled`] message, which that released type has no room for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RetryTurn {
    /// The rest.
    #[serde(flatten)]
    pub scheduled: RetryScheduled,
    /// When a retry that is queued behind a rate limit should get its turn. There is no need to ask
    /// again before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn_at: Option<Timestamp>,
}

impl RetryTurn {
    /// A scheduler's word, with the time of the turn if the retry is queued.
    pub fn new(scheduled: RetryScheduled, turn_at: Option<Timestamp>) -> Self {
        Self { scheduled, turn_at }
    }
}

impl Message for RetryTurn {
    const TOPIC: &'static str = RetryScheduled::TOPIC;

    fn subject(&self) -> String {
        self.scheduled.subject()
    }
}

/// The retry may start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RetryDue {
    /// The failure.
    pub retry: RetryId,
    /// When the backoff ended. A tracker whose clock is behind waits for it all the same.
    pub not_before: Timestamp,
}

macro_rules! retry_messages {
    ($($type:ty => $topic:literal),+) => {$(
        impl Message for $type {
            const TOPIC: &'static str = $topic;

            fn subject(&self) -> String {
                self.retry.subject(Self::TOPIC)
            }
        }
    )+};
}

retry_messages!(RetryWanted => "retry.wanted", RetryScheduled => "retry.scheduled", RetryDue => "retry.due");
