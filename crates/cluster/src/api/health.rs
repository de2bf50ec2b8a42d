//! Whether this replica's watches and requests work.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use jobwright_model::{ApiError, Version};
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::time::Instant;

use super::{Call, Resource, call::Shape};
use crate::watch::WatchHealth;

/// A kind of request is probed once none of its kind has got through for this long.
const SUSPICIOUS: Duration = Duration::from_secs(5);
/// After a probe that got through, the trouble is some Namespace's, and may last.
const REST: Duration = Duration::from_secs(20);
/// So many failed probes in a row are no accident.
const FAILED_PROBES: u32 = 3;

/// How the use of the resources that a service needs has gone lately. It does no I/O.
///
/// A failed request says little about the replica, since one Namespace's quota or webhook can
/// refuse or stall any number. So it only calls for a probe, which no tenant has a say in.
#[derive(Debug, Default)]
pub(crate) struct Health {
    needs: Vec<Resource>,
    watches: Vec<Followed>,
    kinds: Vec<Kind>,
}

#[derive(Debug)]
struct Followed {
    resource: Resource,
    /// Empty for all.
    namespace: SmolStr,
    holds_our_writes: bool,
    health: Weak<Mutex<WatchHealth>>,
}

#[derive(Debug)]
struct Kind {
    shape: Shape,
    /// Set from when a request is sent until one gets through.
    probe_at: Option<Instant>,
    rests_until: Instant,
    failed_probes: u32,
    last_error: String,
}

impl Health {
    /// Names the resources that count. Trouble with any other is ignored.
    pub(crate) fn need(&mut self, resources: &[Resource]) {
        self.needs.extend_from_slice(resources);
    }

    /// Why the replica cannot work, if it cannot.
    pub(crate) fn trouble(&self, now: Instant) -> Option<String> {
        // The watch of one Namespace would fare no better on another replica.
        let mut watches = (self.watches.iter())
            .filter(|watch| self.needs(&watch.resource) && watch.namespace.is_empty());
        let watch = watches.find_map(|watch| {
            let trouble = watch.health.upgrade()?.lock().trouble(now)?;
            Some(format!("its watch of {} {trouble}", watch.resource.plural))
        });
        watch.or_else(|| {
            let kind = self.kinds.iter().find(|kind| kind.failed_probes >= FAILED_PROBES)?;
            Some(format!("it cannot {}: {}", kind.shape, kind.last_error))
        })
    }

    /// The health of a new watch, which counts for as long as the watch keeps it.
    pub(crate) fn follow(&mut self, list: &Call) -> Arc<Mutex<WatchHealth>> {
        let health = Arc::default();
        self.watches.retain(|watch| watch.health.strong_count() > 0);
        self.watches.extend(list.of.clone().map(|resource| Followed {
            resource,
            namespace: list.namespace.clone(),
            holds_our_writes: list.holds_our_writes(),
            health: Arc::downgrade(&health),
        }));
        health
    }

    /// Tells the watch that has to show a write: that of its Namespace, or else that of all.
    pub(super) fn wrote(&self, resource: &Resource, namespace: &str, version: Version) {
        let watch_of = |namespace: &str| {
            let of_resource = self.watches.iter().filter(|watch| watch.resource == *resource);
            of_resource
                .filter(|watch| watch.holds_our_writes && watch.namespace == namespace)
                .find_map(|watch| watch.health.upgrade())
        };
        if self.needs(resource)
            && let Some(health) = watch_of(namespace).or_else(|| watch_of(""))
        {
            health.lock().wrote(version);
        }
    }

    pub(super) fn sent(&mut self, shape: &Shape, now: Instant) {
        if let Some(kind) = self.kind(shape) {
            kind.probe_at.get_or_insert(kind.rests_until.max(now + SUSPICIOUS));
        } else if self.needs(&shape.of) {
            self.kinds.push(Kind {
                shape: shape.clone(),
                probe_at: Some(now + SUSPICIOUS),
                rests_until: now,
                failed_probes: 0,
                last_error: String::new(),
            });
        }
    }

    pub(super) fn answered(&mut self, shape: &Shape, error: Option<&ApiError>) {
        if let Some(kind) = self.kind(shape).filter(|_| !error.is_some_and(is_disabling)) {
            (kind.probe_at, kind.failed_probes) = (None, 0);
        }
    }

    /// The kinds of request that call for a probe.
    pub(crate) fn suspects(&self, now: Instant) -> Vec<Shape> {
        let due = self.kinds.iter().filter(|kind| kind.probe_at.is_some_and(|at| at <= now));
        due.map(|kind| kind.shape.clone()).collect()
    }

    pub(crate) fn probed(&mut self, shape: &Shape, error: Option<&ApiError>, now: Instant) {
        self.answered(shape, error);
        // A request that got through meanwhile has settled the matter too.
        match (self.kind(shape), error) {
            (Some(kind), Some(error)) if kind.probe_at.is_some() => {
                kind.failed_probes = kind.failed_probes.saturating_add(1);
                kind.last_error.clone_from(&error.message);
                kind.probe_at = Some(now + SUSPICIOUS / 2);
            }
            (Some(kind), _) => kind.rests_until = now + REST,
            (None, _) => {}
        }
    }

    fn needs(&self, resource: &Resource) -> bool {
        self.needs.contains(resource)
    }

    fn kind(&mut self, shape: &Shape) -> Option<&mut Kind> {
        self.kinds.iter_mut().find(|kind| kind.shape == *shape)
    }
}

/// Any other answer shows that such a request reaches the server and is allowed.
fn is_disabling(error: &ApiError) -> bool {
    error.is_unclear() || matches!(error.code, Some(401 | 403))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn create(of: &Resource) -> Shape {
        Call::create(of, "team", &()).shape().unwrap()
    }

    fn health() -> Health {
        let mut health = Health::default();
        health.need(&[Resource::PODS]);
        health
    }

    /// For a minute, each create is refused and each probe gets `answer`. Returns their number.
    fn refuse(health: &mut Health, of: &Resource, start: Instant, answer: &ApiError) -> usize {
        let each_second = (0..60).map(|second| {
            let now = start + second * SECOND;
            health.sent(&create(of), now);
            health.answered(&create(of), Some(&ApiError::answer(403, "no")));
            let suspects = health.suspects(now);
            for shape in &suspects {
                health.probed(shape, Some(answer), now);
            }
            suspects.len()
        });
        each_second.sum()
    }

    #[test]
    fn a_namespace_that_refuses_everything_costs_a_few_probes_and_is_no_trouble() {
        let (mut health, start) = (health(), Instant::now());
        assert_eq!(refuse(&mut health, &Resource::PODS, start, &ApiError::answer(400, "")), 3);
        assert_eq!(health.trouble(start), None);
    }

    #[test]
    fn forbidden_or_unanswered_probes_are_trouble_until_one_gets_through() {
        for answer in [ApiError::answer(403, "why"), ApiError::no_answer("why")] {
            let (mut health, start) = (health(), Instant::now());
            refuse(&mut health, &Resource::PODS, start, &answer);
            assert_eq!(health.trouble(start).unwrap(), "it cannot create pods: why");

            let later = start + 100 * SECOND;
            let [shape] = &health.suspects(later)[..] else { panic!("the probes have stopped") };
            health.probed(shape, Some(&ApiError::answer(400, "")), later);
            assert_eq!(health.trouble(later), None);
        }
    }

    #[test]
    fn a_request_that_hangs_calls_for_a_probe_unless_another_gets_through() {
        let (mut health, start, shape) = (health(), Instant::now(), create(&Resource::PODS));
        health.sent(&shape, start);
        assert_eq!(health.suspects(start + SUSPICIOUS).len(), 1);
        health.answered(&shape, Some(&ApiError::answer(409, "")));
        assert!(health.suspects(start + SUSPICIOUS).is_empty());
    }

    #[test]
    fn a_resource_that_is_not_needed_does_not_count() {
        let refusal = ApiError::answer(403, "");
        assert_eq!(refuse(&mut health(), &Resource::EVENTS, Instant::now(), &refusal), 0);
    }

    #[test]
    fn the_watch_of_one_namespace_does_not_put_the_replica_in_trouble() {
        for (namespace, is_trouble) in [("", true), ("team", false)] {
            let (mut health, start) = (health(), Instant::now());
            let watch = health.follow(&Call::list(&Resource::PODS, namespace));
            watch.lock().failed(start);
            assert_eq!(health.trouble(start + 60 * SECOND).is_some(), is_trouble);
        }
    }

    #[test]
    fn a_write_is_owed_by_the_narrowest_watch_that_is_sure_to_hold_it() {
        let mut health = health();
        let labelled = Call::list(&Resource::PODS, "").query("labelSelector", "a");
        let lists =
            [labelled.clone(), labelled.holding_our_writes(), Call::list(&Resource::PODS, "a")];
        let watches = lists.map(|list| health.follow(&list));
        health.wrote(&Resource::PODS, "b", Version(7));
        health.wrote(&Resource::PODS, "a", Version(8));
        let owed = || watches.each_ref().map(|watch| watch.lock().take_last_write());
        assert_eq!(owed(), [None, Some(Version(7)), Some(Version(8))]);
        assert_eq!(owed(), [None; 3]);
    }
}
