//! The work queue: Namespaces are served in rotation, and each one's Jobs in the order they came.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;
use jobwright_model::{FairQueue, Uid, after};
use smol_str::SmolStr;

use crate::cache::Key;

/// Requests in flight for one namespace, so that one whose webhook hangs cannot take them all.
const MAX_IN_FLIGHT: usize = 128;
/// With this many requests in a second among them, or as many Jobs waiting at one, trackers are busy.
const BUSY: usize = 20;

/// Holds each Job at most once.
#[derive(Debug, Default)]
pub(super) struct Queue {
    pub(super) order: FairQueue<SmolStr, (u64, Uid)>,
    pushes: u64,
    /// Since when each has waited.
    queued: BTreeMap<Key, Timestamp>,
    /// The latest time that the tracker was told.
    pub(super) now: Timestamp,
    in_flight: BTreeMap<SmolStr, usize>,
    /// When the last [`BUSY`] requests began.
    began_at: VecDeque<Timestamp>,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.queued.len()
    }

    pub(super) fn push(&mut self, key: &Key) {
        if !self.queued.contains_key(key) {
            self.queued.insert(key.clone(), self.now);
            self.pushes += 1;
            self.order.push(&key.namespace, (self.pushes, key.uid.clone()));
        }
    }

    pub(super) fn contains(&self, key: &Key) -> bool {
        self.queued.contains_key(key)
    }

    pub(super) fn pop(&mut self, may_send: impl Fn(&str) -> bool) -> Option<(Key, Timestamp)> {
        let (namespace, (_, uid)) = self.order.pop_where(|namespace| {
            self.in_flight.get(namespace).is_none_or(|count| *count < MAX_IN_FLIGHT)
                && may_send(namespace)
        })?;
        self.queued.remove_entry(&Key { namespace, uid })
    }

    pub(super) fn request_began(&mut self, namespace: &SmolStr) {
        *self.in_flight.entry(namespace.clone()).or_default() += 1;
        if self.began_at.len() == BUSY {
            self.began_at.pop_front();
        }
        self.began_at.push_back(self.now);
    }

    /// The other `replicas` are taken to have as much to do as this one.
    pub(super) fn is_busy(&self, replicas: usize) -> bool {
        let share = BUSY.div_ceil(replicas.max(1));
        let is_recent = |at: &Timestamp| self.now < after(*at, Duration::from_secs(1));
        self.len() >= BUSY || self.began_at.iter().nth_back(share - 1).is_some_and(is_recent)
    }

    pub(super) fn request_ended(&mut self, namespace: &SmolStr) {
        match self.in_flight.get_mut(namespace) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.in_flight.remove(namespace)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue_of(jobs: &[(&str, &str)]) -> Queue {
        let mut queue = Queue::default();
        for (namespace, uid) in jobs {
            queue.push(&Key { namespace: (*namespace).into(), uid: (*uid).into() });
        }
        queue
    }

    fn drain(queue: &mut Queue) -> Vec<Uid> {
        std::iter::from_fn(|| queue.pop(|_| true)).map(|(key, _)| key.uid).collect()
    }

    #[test]
    fn a_replica_is_busy_for_a_second_after_its_share_of_the_requests() {
        for (requests, replicas, is_busy) in
            [(19, 1, false), (20, 1, true), (6, 3, false), (7, 3, true), (500, 0, true)]
        {
            let mut queue = Queue::default();
            (0..requests).for_each(|_| queue.request_began(&"a".into()));
            assert_eq!(queue.is_busy(replicas), is_busy, "{requests} of {replicas}");
            queue.now += Duration::from_secs(1);
            assert!(!queue.is_busy(replicas));
        }
    }

    #[test]
    fn a_crowded_namespace_does_not_hold_up_another() {
        let mut queue = queue_of(&[("a", "1"), ("a", "2"), ("a", "1"), ("a", "3"), ("b", "4")]);
        assert_eq!(drain(&mut queue), ["1", "4", "2", "3"]);
    }

    #[test]
    fn a_namespace_that_is_set_aside_is_not_asked_about_and_gets_one_place_back() {
        let mut queue = queue_of(&[("a", "1"), ("a", "2"), ("b", "3"), ("b", "4"), ("b", "5")]);
        queue.order.set_aside("a".into());
        let first = queue.pop(|namespace| namespace == "b" || panic!("asked about {namespace}"));
        assert_eq!(first.unwrap().0.uid, "3");
        for namespace in ["a", "b"] {
            queue.order.set_aside(namespace.into());
            queue.order.take_back(&namespace.into());
            queue.order.take_back(&namespace.into());
        }
        assert_eq!(drain(&mut queue), ["4", "1", "5", "2"]);
    }

    #[test]
    fn a_namespace_whose_requests_hang_is_passed_over_until_one_ends() {
        let mut queue = queue_of(&[("a", "1"), ("b", "2")]);
        (0..MAX_IN_FLIGHT).for_each(|_| queue.request_began(&"a".into()));
        assert_eq!(drain(&mut queue), ["2"]);
        queue.request_ended(&"a".into());
        assert_eq!(drain(&mut queue), ["1"]);
    }
}
