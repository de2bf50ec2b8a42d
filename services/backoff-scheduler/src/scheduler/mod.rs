//! The timers, and the answers that follow from them.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use jobwright_events::{
    FURTHEST_TURN, JobRef, RetryDue, RetryId, RetryScheduled, RetryTurn, RetryWanted,
};
use jobwright_model::{Uid, after, policy::Rate};
use smol_str::SmolStr;

use crate::queue::RateLimitedQueue;

const MAX_TIMERS: usize = 100_000;
/// Trackers ask rarely during a backoff, and again when it ends.
const FORGET_WAITING_AFTER: Duration = Duration::from_mins(15);
/// Counted from a queued retry's turn, when its tracker asks again, of any replica.
const FORGET_QUEUED_AFTER: Duration = Duration::from_secs(30);
/// Covers a request that crossed its answer, and one repeat after a lost answer. Any longer, and a
/// tracker that comes back would collect a burst of permits.
const FORGET_RELEASED_AFTER: Duration = Duration::from_secs(5);

/// A message for the trackers, with the `traceparent` of the request that it answers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// Not yet.
    Scheduled(RetryScheduled, Option<String>),
    /// Now.
    Due(RetryDue, Option<String>),
}

/// What a scheduler holds, and why it has let timers go without an answer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stats {
    /// Retries whose backoff has not ended.
    pub waiting: u64,
    /// Retries that only a rate limit holds back.
    pub queued: u64,
    /// Timers dropped for a later failure.
    pub superseded: u64,
    /// Timers dropped because their Job finished.
    pub finished: u64,
    /// Timers dropped because nobody asked any more.
    pub abandoned: u64,
    /// Timers dropped for want of room.
    pub overflowed: u64,
}

/// A Namespace that has a rate of its own, or `None` for the queue that all others share.
type QueueId = Option<SmolStr>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Queued,
    /// Remembered so that a repeated request does not queue a second time.
    Released,
}

#[derive(Debug, Clone)]
struct Timer {
    state: State,
    /// When this state ends, unless a queue ends it sooner.
    until: Timestamp,
    not_before: Timestamp,
    /// When it was told that its queue would let it go.
    turn_at: Option<Timestamp>,
    /// Orders the failures of one Job or index.
    failure: (Timestamp, u32),
    limit: Option<(QueueId, Rate)>,
    traceparent: Option<String>,
}

impl Timer {
    fn queued_for(self, turn_at: Timestamp, now: Timestamp) -> Self {
        // Beyond the furthest turn, it must outlast a few questions that other replicas get.
        let is_beyond = turn_at >= after(now, FURTHEST_TURN);
        let until = after(
            turn_at,
            if is_beyond { 2 * FURTHEST_TURN } else { Duration::ZERO } + FORGET_QUEUED_AFTER,
        );
        Self { state: State::Queued, until, turn_at: Some(turn_at), ..self }
    }

    fn queue(&self) -> Option<&QueueId> {
        self.limit.as_ref().map(|(queue, _)| queue)
    }
}

/// One replica's timers.
///
/// Feed it messages, and call [`Self::poll`] at [`Self::next_wake`]. It never says that a retry is
/// due before [`RetryWanted::earliest`].
#[derive(Debug, Clone)]
pub struct Scheduler {
    cluster_rate: Option<Rate>,
    capacity: usize,
    timers: BTreeMap<RetryId, Timer>,
    deadlines: BTreeSet<(Timestamp, RetryId)>,
    queues: BTreeMap<QueueId, RateLimitedQueue>,
    stats: Stats,
}

impl Scheduler {
    /// `cluster_rate` is shared by all Namespaces that have no rate of their own.
    pub fn new(cluster_rate: Option<Rate>) -> Self {
        Self {
            cluster_rate,
            capacity: MAX_TIMERS,
            timers: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            queues: BTreeMap::new(),
            stats: Stats::default(),
        }
    }

    /// Takes a request. The answers hold one for it, and any others that have become due.
    pub fn handle_wanted(
        &mut self,
        now: Timestamp,
        wanted: &RetryWanted,
        traceparent: Option<String>,
    ) -> Vec<Answer> {
        let retry = &wanted.retry;
        let not_before = wanted.earliest();
        let failed_at = wanted.failed_at.max(wanted.ignored_at.unwrap_or(Timestamp::MIN));
        let limit = match wanted.namespace_rate {
            Some(rate) => Some((Some(retry.job.namespace.clone()), rate)),
            None => self.cluster_rate.map(|rate| (None, rate)),
        };
        let asked = Timer {
            state: State::Waiting,
            until: not_before.min(after(now, FORGET_WAITING_AFTER)),
            not_before,
            turn_at: None,
            failure: (failed_at, wanted.streak),
            limit,
            traceparent: traceparent.clone(),
        };
        self.drop_earlier_failures(retry, asked.failure);
        if let Some((queue, rate)) = &asked.limit
            && let Some(queue) = self.queues.get_mut(queue)
        {
            queue.rate = *rate;
        }

        let held = self.timers.get(retry);
        let same =
            held.filter(|held| held.not_before == not_before && held.queue() == asked.queue());
        match same.map(|held| held.state) {
            Some(State::Released) if not_before <= now => {
                return vec![Answer::Due(
                    RetryDue { retry: retry.clone(), not_before },
                    traceparent,
                )];
            }
            Some(State::Queued) => {
                // It keeps its place in the queue.
                let told = self.take(retry).and_then(|held| held.turn_at).filter(|at| *at > now);
                let queue = asked.queue().and_then(|queue| self.queues.get(queue));
                let turn_at = told.or(queue.map(|queue| queue.last_turn(now))).unwrap_or(now);
                self.put(retry.clone(), asked.queued_for(turn_at, now));
            }
            _ => {
                self.remove(retry);
                self.put(retry.clone(), asked);
            }
        }

        let mut answers = self.poll(now);
        if !answers
            .iter()
            .any(|answer| matches!(answer, Answer::Due(due, _) if due.retry == *retry))
        {
            let scheduled = RetryScheduled { retry: retry.clone(), not_before };
            answers.push(Answer::Scheduled(scheduled, traceparent));
        }
        self.make_room(retry);
        answers
    }

    /// Completes an [`Answer::Scheduled`] that has just been given.
    pub fn with_turn(&self, scheduled: RetryScheduled) -> RetryTurn {
        let turn_at = self.timers.get(&scheduled.retry).and_then(|timer| timer.turn_at);
        RetryTurn::new(scheduled, turn_at)
    }

    /// Takes another replica's answer, so that this one does not spend its rate on the same retry.
    pub fn handle_due(&mut self, now: Timestamp, due: &RetryDue) {
        let held = self.timers.get(&due.retry);
        if held
            .is_some_and(|held| held.state != State::Released && held.not_before == due.not_before)
            && let Some(timer) = self.remove(&due.retry)
        {
            self.remember_release(now, due.retry.clone(), timer);
        }
    }

    /// Drops the timers of a Job that has finished.
    pub fn handle_finished(&mut self, job: &JobRef) {
        let held = self.timers_from(job, None).take_while(|(retry, _)| retry.job == *job);
        for retry in held.map(|(retry, _)| retry.clone()).collect::<Vec<_>>() {
            self.stats.finished += self.cancel(&retry);
        }
    }

    /// The retries that may start now.
    pub fn poll(&mut self, now: Timestamp) -> Vec<Answer> {
        let mut answers = Vec::new();
        while let Some((_, retry)) =
            self.deadlines.first().filter(|(until, _)| *until <= now).cloned()
        {
            let Some(timer) = self.remove(&retry) else { break };
            match (timer.state, &timer.limit) {
                (State::Released, _) => {}
                (State::Queued, _) => self.stats.abandoned += 1,
                (State::Waiting, _) if now < timer.not_before => self.stats.abandoned += 1,
                (State::Waiting, None) => answers.push(self.release(now, retry, timer)),
                (State::Waiting, Some((queue, rate))) => {
                    let queue = self
                        .queues
                        .entry(queue.clone())
                        .or_insert_with(|| RateLimitedQueue::new(*rate));
                    queue.push(retry.clone(), timer.not_before);
                    let turn_at = queue.last_turn(now);
                    self.put(retry, timer.queued_for(turn_at, now));
                }
            }
        }

        let mut released = Vec::new();
        self.queues.retain(|_, queue| {
            released.extend(std::iter::from_fn(|| queue.pop(now)));
            !queue.is_empty() || now < queue.opens_at()
        });
        for retry in released {
            match self.take(&retry) {
                // The clock was set back while it queued.
                Some(timer) if now < timer.not_before => {
                    self.put(
                        retry,
                        Timer { state: State::Waiting, until: timer.not_before, ..timer },
                    );
                }
                Some(timer) => answers.push(self.release(now, retry, timer)),
                None => {}
            }
        }
        answers
    }

    /// When [`Self::poll`] next has something to do.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let timer = self.deadlines.first().map(|(until, _)| *until);
        self.queues.values().map(RateLimitedQueue::opens_at).chain(timer).min()
    }

    /// For metrics.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    fn release(&mut self, now: Timestamp, retry: RetryId, mut timer: Timer) -> Answer {
        let due = RetryDue { retry: retry.clone(), not_before: timer.not_before };
        let answer = Answer::Due(due, timer.traceparent.take());
        self.remember_release(now, retry, timer);
        answer
    }

    fn remember_release(&mut self, now: Timestamp, retry: RetryId, timer: Timer) {
        // Without a rate, a repeated request is due at once anyway.
        if timer.limit.is_some() {
            let until = after(now, FORGET_RELEASED_AFTER);
            self.put(retry, Timer { state: State::Released, until, ..timer });
        }
    }

    /// A request that arrives late gets a timer too, but does not displace a later failure's.
    fn drop_earlier_failures(&mut self, retry: &RetryId, failure: (Timestamp, u32)) {
        let earlier: Vec<_> = self
            .timers_from(&retry.job, retry.index)
            .take_while(|(held, _)| held.job == retry.job && held.index == retry.index)
            .filter(|(held, timer)| *held != retry && timer.failure <= failure)
            .map(|(held, _)| held.clone())
            .collect();
        for held in earlier {
            self.stats.superseded += self.cancel(&held);
        }
    }

    /// Gives up the timer with the longest wait, or else the newest. Its tracker knows the time
    /// and asks again then.
    fn make_room(&mut self, newest: &RetryId) {
        if self.timers.len() <= self.capacity {
            return;
        }
        let last = self.deadlines.last().map(|(_, retry)| retry);
        let waiting = last.filter(|retry| {
            self.timers.get(retry).is_some_and(|timer| timer.state == State::Waiting)
        });
        self.stats.overflowed += self.cancel(&waiting.unwrap_or(newest).clone());
    }

    fn timers_from(
        &self,
        job: &JobRef,
        index: Option<u32>,
    ) -> impl Iterator<Item = (&RetryId, &Timer)> {
        self.timers.range(RetryId { job: job.clone(), index, failed_pod: Uid::default() }..)
    }

    /// Removes a timer, and returns 1 if it still owed an answer.
    fn cancel(&mut self, retry: &RetryId) -> u64 {
        self.remove(retry).is_some_and(|timer| timer.state != State::Released).into()
    }

    /// Like [`Self::take`], and the retry also leaves its queue.
    fn remove(&mut self, retry: &RetryId) -> Option<Timer> {
        let timer = self.take(retry)?;
        let queue = timer.queue().filter(|_| timer.state == State::Queued);
        if let Some(queue) = queue.and_then(|queue| self.queues.get_mut(queue)) {
            queue.remove(retry, timer.not_before);
        }
        Some(timer)
    }

    fn take(&mut self, retry: &RetryId) -> Option<Timer> {
        let (retry, timer) = self.timers.remove_entry(retry)?;
        self.deadlines.remove(&(timer.until, retry));
        self.stats.waiting -= u64::from(timer.state == State::Waiting);
        self.stats.queued -= u64::from(timer.state == State::Queued);
        Some(timer)
    }

    fn put(&mut self, retry: RetryId, timer: Timer) {
        self.stats.waiting += u64::from(timer.state == State::Waiting);
        self.stats.queued += u64::from(timer.state == State::Queued);
        self.deadlines.insert((timer.until, retry.clone()));
        self.timers.insert(retry, timer);
    }
}
