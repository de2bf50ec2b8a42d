//! How long a watch's connection lasts, and how long it may say nothing.
//!
//! A quiet connection looks like a dead one. The only proof of life that a client can ask for is
//! the end of the watch, which costs a request. So it is asked for often only where changes do not
//! give that proof, and only while a dead watch would hold something up.

use std::time::Duration;

use tokio::time::Instant;

/// How often a quiet connection is looked at.
pub(super) const TICK: Duration = Duration::from_secs(1);
/// A connection that should have ended by now is dead.
pub(super) const SILENCE: Duration = Duration::from_secs(15);
/// A longer connection is replaced once it has been quiet for this long. It is more than the time
/// between two renewals of a Lease.
const QUIET: Duration = Duration::from_secs(12);
/// Or for this long, while nothing depends on it.
const QUIET_WHILE_IDLE: Duration = Duration::from_mins(1);

/// How long the server is asked to keep a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Term {
    /// Its end proves that the watch works.
    Short,
    /// Nothing depends on it. Load balancers close a connection that is idle for a minute.
    Idle,
    /// Changes keep proving that it works.
    Lively,
}

impl Term {
    pub(super) fn length(self) -> Duration {
        Duration::from_secs(match self {
            Self::Short => 12,
            Self::Idle => 55,
            Self::Lively => 300,
        })
    }
}

/// One connection's signs of life. It does no I/O and is told the time.
#[derive(Debug)]
pub(super) struct Vigil {
    pub(super) term: Term,
    heard_at: Instant,
    /// Since when it has been both quiet and needed.
    missed_since: Instant,
    /// When it showed its last two changes, the later one first.
    changes: [Option<Instant>; 2],
}

impl Vigil {
    pub(super) fn new(term: Term, now: Instant) -> Self {
        Self { term, heard_at: now, missed_since: now, changes: [None; 2] }
    }

    pub(super) fn heard(&mut self, any_change: bool, now: Instant) {
        (self.heard_at, self.missed_since) = (now, now);
        if any_change {
            self.changes = [Some(now), self.changes[0]];
        }
    }

    /// Whether to give the connection up. Ask at each [`TICK`] without a word.
    pub(super) fn is_overdue(&mut self, is_needed: bool, now: Instant) -> bool {
        if !is_needed {
            self.missed_since = now;
        }
        match self.term {
            Term::Short => self.heard_at + SILENCE <= now,
            _ => self.missed_since + QUIET <= now || self.heard_at + QUIET_WHILE_IDLE <= now,
        }
    }

    /// The next connection's term, after the server has ended this one.
    pub(super) fn next_term(&self, is_needed: bool, now: Instant) -> Term {
        match self.changes {
            [_, Some(earlier)] if now < earlier + QUIET => Term::Lively,
            _ if is_needed => Term::Short,
            _ => Term::Idle,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second at which a silent connection is given up, if it is needed from `needed_at` on.
    fn given_up_at(term: Term, needed_at: u32) -> Option<u32> {
        let start = Instant::now();
        let mut vigil = Vigil::new(term, start);
        (1..100).find(|second| vigil.is_overdue(*second > needed_at, start + *second * TICK))
    }

    #[test]
    fn a_silent_connection_is_given_up_within_15_seconds_of_being_needed_and_always_in_a_minute() {
        for term in [Term::Short, Term::Idle, Term::Lively] {
            for needed_at in 0..100 {
                let at = given_up_at(term, needed_at).unwrap();
                assert!(at <= (needed_at + 15).min(60), "{term:?} {needed_at} {at}");
            }
        }
    }

    #[test]
    fn a_quiet_connection_that_works_runs_to_its_end() {
        for (term, needed_at) in [(Term::Short, 0), (Term::Idle, u32::MAX)] {
            assert!(given_up_at(term, needed_at).unwrap() * TICK > term.length() + 2 * TICK);
        }
    }

    #[test]
    fn only_a_quiet_watch_that_is_needed_is_asked_to_end_soon() {
        let start = Instant::now();
        let mut vigil = Vigil::new(Term::Short, start);
        let terms = |vigil: &Vigil, second: u32| {
            [true, false].map(|needed| vigil.next_term(needed, start + second * TICK))
        };
        vigil.heard(true, start + 5 * TICK);
        vigil.heard(false, start + 8 * TICK);
        assert_eq!(terms(&vigil, 12), [Term::Short, Term::Idle]);
        vigil.heard(true, start + 10 * TICK);
        assert_eq!(terms(&vigil, 12), [Term::Lively; 2]);
        assert_eq!(terms(&vigil, 55), [Term::Short, Term::Idle]);
    }
}
