//! Which Events are kept, and in what order they leave.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use jobwright_model::{Event, Severity, Uid};
use tokio::time::Instant;

use crate::bucket::Bucket;

/// The built-in controller's limit per object and type: a burst, then one now and then.
const BURST: u32 = 25;
const REFILL: Duration = Duration::from_mins(5);
/// Objects whose limit is remembered, at least; at most twice as many.
const REMEMBERED: usize = 2048;
/// Events of each type that may wait.
const CAPACITY: usize = 1024;

/// Why an Event was not kept.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Dropped {
    Limited,
    Shed,
}

type Limits = HashMap<(Uid, Severity), Bucket>;

#[derive(Default)]
pub(super) struct Backlog {
    warnings: VecDeque<Event>,
    normals: VecDeque<Event>,
    /// Two generations make a cache that forgets the objects which have been quiet for longest.
    limits: Limits,
    older_limits: Limits,
}

impl Backlog {
    pub(super) fn push(&mut self, event: Event, now: Instant) -> Result<(), Dropped> {
        if self.limits.len() >= REMEMBERED {
            self.older_limits = std::mem::take(&mut self.limits);
        }
        let queue = match event.severity {
            Severity::Warning => &mut self.warnings,
            Severity::Normal => &mut self.normals,
        };
        if queue.len() >= CAPACITY {
            return Err(Dropped::Shed);
        }
        let limit =
            self.limits.entry((event.object.uid.clone(), event.severity)).or_insert_with_key(
                |key| self.older_limits.remove(key).unwrap_or(Bucket::new(REFILL, BURST, now)),
            );
        if !limit.take(now) {
            return Err(Dropped::Limited);
        }
        queue.push_back(event);
        Ok(())
    }

    /// The next Warning, else the next Normal Event if there is time for those.
    pub(super) fn pop(&mut self, normals_too: bool) -> Option<Event> {
        self.warnings.pop_front().or_else(|| self.normals.pop_front_if(|_| normals_too))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.warnings.is_empty() && self.normals.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use jobwright_model::ObjectRef;

    use super::*;

    fn job(number: usize) -> ObjectRef {
        ObjectRef::job(&"ns".into(), &"job".into(), &number.to_string().into())
    }

    #[test]
    fn each_job_and_type_gets_a_burst_and_then_a_trickle() {
        let (mut backlog, now) = (Backlog::default(), Instant::now());
        let normal = || Event::normal(job(0), "Reason", "");
        assert_eq!((0..100).filter(|_| backlog.push(normal(), now).is_ok()).count(), 25);
        assert_eq!(backlog.push(Event::warning(job(0), "Reason", ""), now), Ok(()));
        assert_eq!(backlog.push(normal(), now + REFILL), Ok(()));
        assert_eq!(backlog.push(normal(), now + REFILL), Err(Dropped::Limited));
    }

    #[test]
    fn a_flood_of_normal_events_neither_displaces_nor_delays_a_warning() {
        let (mut backlog, now) = (Backlog::default(), Instant::now());
        let kept =
            (0..9000).filter(|n| backlog.push(Event::normal(job(*n), "Reason", ""), now).is_ok());
        assert_eq!(kept.count(), CAPACITY);
        let warning = Event::warning(job(0), "Reason", "");
        assert_eq!(backlog.push(warning.clone(), now), Ok(()));
        assert_eq!(backlog.pop(true), Some(warning));
        assert_eq!(backlog.pop(false), None);
    }
}
