//! A queue of due retries that lets them out at a rate, one Job after another.

use jiff::{SignedDuration, Timestamp};
use jobwright_events::{FURTHEST_TURN, RetryId};
use jobwright_model::{FairQueue, Uid, after, policy::Rate};

/// A wake-up this late keeps its slot. Otherwise the timer's granularity would cap high rates.
const TOLERATED_LATENESS: SignedDuration = SignedDuration::from_millis(2);

#[derive(Debug, Clone)]
pub(crate) struct RateLimitedQueue {
    pub(crate) rate: Rate,
    last_release: Timestamp,
    by_job: FairQueue<Uid, (Timestamp, RetryId)>,
    length: u32,
}

impl RateLimitedQueue {
    pub(crate) fn new(rate: Rate) -> Self {
        Self { rate, last_release: Timestamp::MIN, by_job: FairQueue::default(), length: 0 }
    }

    /// When the next retry may leave. An empty queue has nothing to remember after that.
    pub(crate) fn opens_at(&self) -> Timestamp {
        after(self.last_release, self.rate.interval())
    }

    /// When the last retry in the queue will leave, if no other comes.
    pub(crate) fn last_turn(&self, now: Timestamp) -> Timestamp {
        let ahead = self.rate.interval().saturating_mul(self.length.saturating_sub(1));
        after(self.opens_at().max(now), ahead).min(after(now, FURTHEST_TURN))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_job.is_empty()
    }

    pub(crate) fn push(&mut self, retry: RetryId, not_before: Timestamp) {
        self.by_job.push(&retry.job.uid.clone(), (not_before, retry));
        self.length += 1;
    }

    pub(crate) fn remove(&mut self, retry: &RetryId, not_before: Timestamp) {
        self.by_job.remove(&retry.job.uid, &(not_before, retry.clone()));
        self.length -= 1;
    }

    /// The oldest retry of the next Job, if the rate allows one now.
    pub(crate) fn pop(&mut self, now: Timestamp) -> Option<RetryId> {
        // A clock that was set back must not close the queue until it has caught up.
        self.last_release = self.last_release.min(now);
        let slot = self.opens_at();
        if now < slot {
            return None;
        }
        let (_, (_, retry)) = self.by_job.pop()?;
        self.length -= 1;
        let on_time = now.duration_since(slot) <= TOLERATED_LATENESS;
        self.last_release = if on_time { slot } else { now };
        Some(retry)
    }
}
