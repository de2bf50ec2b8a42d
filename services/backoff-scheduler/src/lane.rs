//! A queue of due retries that lets them out at a rate, one Job after another.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use jobwright_events::RetryId;
use jobwright_model::{Uid, after, policy::Rate};

/// A wake-up this late keeps its slot. Otherwise the timer's granularity would cap high rates.
const TOLERATED_LATENESS: SignedDuration = SignedDuration::from_millis(2);

#[derive(Debug, Clone)]
pub(crate) struct Lane {
    pub(crate) rate: Rate,
    last_release: Timestamp,
    /// Jobs in the order in which they are served. One that has been served goes to the back.
    turns: BTreeMap<u64, Uid>,
    next_turn: u64,
    jobs: BTreeMap<Uid, QueuedJob>,
}

#[derive(Debug, Clone)]
struct QueuedJob {
    turn: u64,
    retries: BTreeSet<(Timestamp, RetryId)>,
}

impl Lane {
    pub(crate) fn new(rate: Rate) -> Self {
        Self {
            rate,
            last_release: Timestamp::MIN,
            turns: BTreeMap::new(),
            next_turn: 0,
            jobs: BTreeMap::new(),
        }
    }

    /// When the next retry may leave. An empty lane has nothing to remember after that.
    pub(crate) fn opens_at(&self) -> Timestamp {
        after(self.last_release, self.rate.interval())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub(crate) fn push(&mut self, retry: RetryId, not_before: Timestamp) {
        let job = self.jobs.entry(retry.job.uid.clone()).or_insert_with(|| {
            self.next_turn += 1;
            self.turns.insert(self.next_turn, retry.job.uid.clone());
            QueuedJob { turn: self.next_turn, retries: BTreeSet::new() }
        });
        job.retries.insert((not_before, retry));
    }

    pub(crate) fn remove(&mut self, retry: &RetryId, not_before: Timestamp) {
        if let Some(job) = self.jobs.get_mut(&retry.job.uid) {
            job.retries.remove(&(not_before, retry.clone()));
            if job.retries.is_empty() {
                self.turns.remove(&job.turn);
                self.jobs.remove(&retry.job.uid);
            }
        }
    }

    /// The oldest retry of the Job whose turn it is, if the rate allows one now.
    pub(crate) fn pop(&mut self, now: Timestamp) -> Option<RetryId> {
        // A clock that was set back must not close the lane until it has caught up.
        self.last_release = self.last_release.min(now);
        let slot = self.opens_at();
        if now < slot {
            return None;
        }
        let (_, uid) = self.turns.pop_first()?;
        let job = self.jobs.get_mut(&uid)?;
        let (_, retry) = job.retries.pop_first()?;
        if job.retries.is_empty() {
            self.jobs.remove(&uid);
        } else {
            self.next_turn += 1;
            job.turn = self.next_turn;
            self.turns.insert(job.turn, uid);
        }
        let on_time = now.duration_since(slot) <= TOLERATED_LATENESS;
        self.last_release = if on_time { slot } else { now };
        Some(retry)
    }
}
