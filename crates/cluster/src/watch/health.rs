//! Whether a watch can be relied on.

use std::time::Duration;

use jobwright_model::Version;
use tokio::time::Instant;

/// How long a watch may fail. A crashed replica's share waits as long by default.
const FAILING: Duration = Duration::from_secs(15);
/// How long the next object of a list may take. A list whose objects keep coming may take any time.
const STALLED: Duration = Duration::from_secs(30);

/// How a watch has fared lately. It does no I/O and is told the time.
#[derive(Debug, Default)]
pub(crate) struct WatchHealth {
    failing_since: Option<Instant>,
    awaits_object_since: Option<Instant>,
    /// A list has ended since the watch last worked, so another is no sign of recovery.
    relisted: bool,
    /// It has missed a change, so saying nothing is no sign of a quiet cluster.
    blind: bool,
    /// The version of our last write that it has to show.
    last_write: Option<Version>,
}

impl WatchHealth {
    /// What is wrong, if it has been for long.
    pub(crate) fn trouble(&self, now: Instant) -> Option<&'static str> {
        let lasted =
            |since: Option<Instant>, limit| since.is_some_and(|since| since + limit <= now);
        if lasted(self.failing_since, FAILING) {
            Some(if self.blind { "shows no changes" } else { "keeps failing" })
        } else {
            lasted(self.awaits_object_since, STALLED)
                .then_some("waits for a list that does not end")
        }
    }

    pub(crate) fn wrote(&mut self, version: Version) {
        self.last_write = self.last_write.max(Some(version));
    }

    pub(crate) fn take_last_write(&mut self) -> Option<Version> {
        self.last_write.take()
    }

    pub(super) fn awaits_object(&mut self, now: Instant) {
        self.awaits_object_since = Some(now);
    }

    pub(super) fn listed(&mut self) {
        self.awaits_object_since = None;
        if !std::mem::replace(&mut self.relisted, true) && !self.blind {
            self.failing_since = None;
        }
    }

    /// The server takes watches again after an outage, so the list that follows mends this one.
    pub(super) fn reconnected(&mut self) {
        self.relisted = false;
    }

    /// The watch has shown a change, or said that it has come further.
    pub(super) fn moved(&mut self) {
        *self = Self { last_write: self.last_write, ..Self::default() };
    }

    /// The server has ended the watch as it was asked to.
    pub(super) fn ended(&mut self) {
        if !self.blind {
            self.moved();
        }
    }

    pub(crate) fn failed(&mut self, now: Instant) {
        self.failing_since.get_or_insert(self.awaits_object_since.take().unwrap_or(now));
    }

    /// Any watch expires now and then. It is a failure if a list does not mend it.
    pub(super) fn expired(&mut self, now: Instant) {
        if self.relisted || self.awaits_object_since.is_some() {
            self.failed(now);
        }
    }

    pub(super) fn went_blind(&mut self, now: Instant) {
        self.blind = true;
        self.failed(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_watch_that_keeps_failing_is_in_trouble_until_it_works_or_a_list_mends_it() {
        for recover in [WatchHealth::moved, WatchHealth::ended, WatchHealth::listed] {
            let (mut health, start) = (WatchHealth::default(), Instant::now());
            for second in 0..15 {
                health.failed(start + second * SECOND);
                assert_eq!(health.trouble(start + second * SECOND), None);
            }
            assert_eq!(health.trouble(start + FAILING), Some("keeps failing"));
            recover(&mut health);
            assert_eq!(health.trouble(start + FAILING), None);
        }
    }

    #[test]
    fn a_long_list_after_an_expiry_is_no_trouble_while_its_objects_come() {
        let (mut health, start) = (WatchHealth::default(), Instant::now());
        health.expired(start);
        for second in 0..100 {
            assert_eq!(health.trouble(start + second * SECOND), None);
            health.awaits_object(start + second * SECOND);
        }
        assert!(health.trouble(start + 99 * SECOND + STALLED).is_some());
    }

    #[test]
    fn lists_do_not_make_up_for_a_watch_that_always_expires() {
        let (mut health, start) = (WatchHealth::default(), Instant::now());
        for second in 0..20 {
            health.expired(start + second * SECOND);
            health.listed();
        }
        assert!(health.trouble(start + 20 * SECOND).is_some());
    }

    #[test]
    fn a_blind_watch_is_in_trouble_until_it_shows_something() {
        let (mut health, start) = (WatchHealth::default(), Instant::now());
        health.went_blind(start);
        health.listed();
        health.ended();
        assert_eq!(health.trouble(start + FAILING), Some("shows no changes"));
        health.moved();
        assert_eq!(health.trouble(start + FAILING), None);
    }
}
