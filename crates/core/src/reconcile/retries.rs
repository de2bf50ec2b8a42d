//! Asking backoff-scheduler for leave to retry, and going without if it stays silent.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use jobwright_events::{FURTHEST_TURN, RetryId, RetryWanted};
use jobwright_model::{Curve, after};

use super::context::{Context, Timer};
use crate::{
    decide::attempt::Granted,
    decision::Decision,
    job::Job,
    notice::{Incident, Notice},
};

/// The pause between questions that get no answer. Those about a queued retry are further apart.
const REPEAT: Duration = Duration::from_secs(1);
/// A scheduler forgets a timer that nobody asks about, and may itself be replaced.
const REMIND: Duration = Duration::from_secs(30);
/// How long after the announced time we ask, in case the answer was lost.
const GRACE: Duration = Duration::from_millis(250);
/// Questions without an answer before the user is told.
const PATIENCE: u32 = 3;

/// An index that backs off on its own, or `None` for the whole Job.
type Key = Option<u32>;

/// What a scheduler says of a retry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Word {
    Due,
    /// With the time of its turn, if a rate limit holds it back.
    NotYet(Option<Timestamp>),
}

#[derive(Debug, Default)]
pub(crate) struct Retries {
    waits: BTreeMap<Key, Wait>,
    timers: BTreeSet<(Timestamp, Key)>,
    pub(super) granted: Granted,
    warned: bool,
}

#[derive(Debug)]
struct Wait {
    wanted: RetryWanted,
    next: Timestamp,
    /// Whether `next` is when the retry starts, rather than when we ask again.
    due: bool,
    unanswered: u32,
    /// When the first of those questions was asked.
    silent_since: Option<Timestamp>,
    /// Whether it has been asked about at all.
    begun: bool,
}

impl Retries {
    /// Sets or ends the wait of one key. A grant lasts as long as the failure is the last.
    pub(super) fn want(&mut self, key: Key, wanted: Option<RetryWanted>, now: Timestamp) {
        if let Some((wait, wanted)) = self.waits.get(&key).zip(wanted.as_ref())
            && (wait.wanted == *wanted
                || (wait.wanted.retry == wanted.retry && self.granted.contains(&key)))
        {
            return;
        }
        if let Some(old) = self.waits.remove(&key) {
            self.timers.remove(&(old.next, key));
            self.granted.remove(&key);
        }
        if let Some(wanted) = wanted {
            let wait = Wait {
                wanted,
                next: now,
                due: false,
                unanswered: 0,
                silent_since: None,
                begun: false,
            };
            self.waits.insert(key, wait);
            self.timers.insert((now, key));
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> + '_ {
        self.waits.keys().copied()
    }

    /// The retries that are not granted yet, and whether the scheduler has gone quiet on them.
    pub(crate) fn waiting(&self) -> (usize, bool) {
        (self.timers.len(), self.warned)
    }

    /// Takes an answer, unless it is about an earlier failure.
    pub(crate) fn hear(
        &mut self,
        retry: &RetryId,
        not_before: Timestamp,
        word: Word,
        now: Timestamp,
    ) {
        let key = retry.index;
        let Some(wait) =
            self.waits.get_mut(&key).filter(|wait| wait.wanted.retry == *retry && !wait.due)
        else {
            return;
        };
        // The answer may be to a question from before the policy was changed.
        let not_before = not_before.max(wait.wanted.earliest());
        self.timers.remove(&(wait.next, key));
        wait.next = match word {
            Word::Due => not_before,
            Word::NotYet(_) if not_before > now => after(not_before, GRACE).min(after(now, REMIND)),
            Word::NotYet(turn_at) => {
                after(turn_at.unwrap_or(now).min(after(now, FURTHEST_TURN)), GRACE)
                    .max(after(now, REPEAT * 2))
            }
        };
        (wait.due, wait.unanswered, wait.silent_since) = (word == Word::Due, 0, None);
        self.warned = false;
        self.timers.insert((wait.next, key));
    }

    /// After a gap on the bus, questions and answers may have been lost.
    pub(super) fn ask_again(&mut self, now: Timestamp) {
        for (key, wait) in self.waits.iter_mut().filter(|(_, wait)| !wait.due) {
            self.timers.remove(&(wait.next, *key));
            wait.next = now;
            self.timers.insert((now, *key));
        }
    }

    /// `curve` is the Job's own, from which that of a question differs only under `backoff-min`.
    pub(super) fn tick(&mut self, job: &Job, curve: Curve, cx: &mut Context<'_>) {
        while self.timers.first().is_some_and(|(next, _)| cx.reached(Timer::Backoff, *next)) {
            let Some((_, key)) = self.timers.pop_first() else { break };
            let Some(wait) = self.waits.get_mut(&key) else { continue };
            if wait.due {
                self.granted.insert(key);
                continue;
            }
            if !std::mem::replace(&mut wait.begun, true) && wait.wanted.curve != curve {
                let of = key.map(|index| format!(" of index {index}")).unwrap_or_default();
                let message = format!(
                    "The retry{of} waits {}, because of backoff-min",
                    wait.wanted.curve.base
                );
                cx.tell(job, Decision::BackoffRaised, message);
            }
            let cause =
                if cx.bus_up { "backoff-scheduler does not answer" } else { "NATS is unreachable" };
            // A scheduler gets its time even for a retry that is long due: it may be rationing them.
            let since = wait.wanted.earliest().max(*wait.silent_since.get_or_insert(cx.now));
            let fallback_at = cx.fallback.patience.map(|patience| after(since, patience));
            if fallback_at.is_some_and(|at| at <= cx.now)
                && cx.fallback.admit(&job.id.namespace, wait.wanted.namespace_rate, cx.now)
            {
                self.granted.insert(key);
                cx.incidents.push(Incident::RetryFallback(job.id.clone()));
                let message = format!("The retry starts late, on job-tracker's own word: {cause}");
                cx.warn(job, "RetryFallback", message);
                continue;
            }
            if wait.unanswered >= PATIENCE
                && !std::mem::replace(&mut self.warned, true)
                && fallback_at.is_none()
            {
                cx.warn(job, "RetryDelayed", format!("The retry has to wait: {cause}"));
            }
            if cx.bus_up {
                cx.notices.push(Notice::RetryWanted(wait.wanted.clone()));
            }
            wait.unanswered = wait.unanswered.saturating_add(1);
            let repeat_at = after(cx.now, REPEAT);
            wait.next =
                fallback_at.filter(|at| cx.now < *at && *at < repeat_at).unwrap_or(repeat_at);
            self.timers.insert((wait.next, key));
        }
    }
}
