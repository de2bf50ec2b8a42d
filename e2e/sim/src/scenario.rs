//! What kind of run a seed is. Each kind of fault is left out of many runs, since one fault that
//! is always there hides the bugs that need its absence.

use std::{collections::BTreeMap, time::Duration};

use jobwright_model::{
    KubernetesVersion, Memory, Scope,
    meta::{Metadata, MetadataOnly},
    policy::{Level, PREFIX, Policies},
};
use smol_str::{SmolStr, format_smolstr};

use crate::{
    dice::Dice,
    faults::Fault,
    time::{Millis, SECOND},
};

pub(crate) const NAMESPACES: [&str; 2] = ["blue", "red"];

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent draws")]
pub(crate) struct Scenario {
    pub(crate) scope: Scope,
    /// When users stop acting and faults stop striking.
    pub(crate) storm_ends: Millis,
    pub(crate) trackers: u32,
    /// How many Namespaces may have a watch of their own. `None` if trackers always watch all pods.
    pub(crate) own_watches: Option<usize>,
    /// Requests that a process may have in flight.
    pub(crate) window: usize,
    /// Whether the API server refuses to move `startTime` on resume, as before Kubernetes 1.34.2.
    pub(crate) old_server: bool,
    /// The version that the trackers are told.
    pub(crate) kubernetes: KubernetesVersion,
    /// The longest that a pod runs.
    pub(crate) pod_life: Millis,
    /// The mean time between users' acts.
    pub(crate) user_pause: Millis,
    pub(crate) percent: Percentages,
    pub(crate) faults: Vec<Fault>,
    /// The mean time between those.
    pub(crate) fault_pause: Millis,
    /// The most that a service's clock is off, either way.
    pub(crate) skew: Millis,
    /// Whether writes in the last namespace are refused or hang, as behind a broken webhook.
    pub(crate) broken_namespace: bool,
    /// Whether that webhook instead answers only pod creates, with 429 and a minute's Retry-After.
    pub(crate) throttling: bool,
    /// Whether the trackers and their API server are left in peace, so that status must be prompt.
    pub(crate) calm: bool,
    /// Whether NATS goes away during the storm, and comes back only when every Job has ended.
    pub(crate) bus_away: bool,
    pub(crate) retry_fallback: Option<Duration>,
    /// Whether the outbox refuses every record during the storm, as when it is full.
    pub(crate) outbox_refuses: bool,
    /// Whether etcd is restored from a snapshot during the storm.
    pub(crate) restore: bool,
    /// Whether one more tracker runs, which may never list pods.
    pub(crate) blind_replica: bool,
    /// Whether one node rejects every pod during the storm.
    pub(crate) broken_node: bool,
    /// The most memory that a LimitRange allows a container.
    pub(crate) limit_range: Option<Memory>,
    /// The policy annotations of each of [`NAMESPACES`].
    policies: [Vec<(&'static str, &'static str)>; 2],
}

#[derive(Debug, Default)]
pub(crate) struct Percentages {
    pub(crate) pods_failing: u32,
    pub(crate) pods_deleted_as_they_end: u32,
    pub(crate) messages_mishandled: u32,
    pub(crate) requests_mishandled: u32,
    pub(crate) writes_followed_by_a_crash: u32,
    pub(crate) watch_events_held_up: u32,
}

impl Scenario {
    pub(crate) fn draw(dice: &mut Dice) -> Self {
        let calm = dice.chance(12);
        let mut unless_calm = |choices: &[u32]| if calm { 0 } else { dice.pick(choices) };
        let percent = Percentages {
            requests_mishandled: unless_calm(&[0, 3, 10, 30]),
            writes_followed_by_a_crash: unless_calm(&[0, 0, 2, 10]),
            watch_events_held_up: unless_calm(&[0, 2, 10, 30]),
            pods_failing: dice.pick(&[0, 15, 30, 60]),
            pods_deleted_as_they_end: dice.pick(&[0, 30, 100]),
            messages_mishandled: dice.pick(&[0, 10, 50]),
        };
        let possible = Fault::ALL.into_iter().filter(|fault| !calm || fault.spares_trackers());
        let (bus_away, old_server) = (dice.chance(12), dice.chance(20));
        let patience = dice.pick(&[Some(1), Some(5), Some(5), bus_away.then_some(5)]);
        Self {
            bus_away,
            retry_fallback: patience.map(Duration::from_secs),
            outbox_refuses: dice.chance(6),
            restore: !calm && dice.chance(8),
            blind_replica: dice.chance(8),
            broken_node: dice.chance(15),
            limit_range: dice.chance(30).then(|| Memory(dice.pick(&[100, 160, 300]) << 20)),
            faults: possible.filter(|_| dice.chance(55)).collect(),
            fault_pause: dice.pick(&[500, 1500, 4000]),
            scope: dice.pick(&[Scope::Claimed, Scope::All]),
            storm_ends: dice.millis(10 * SECOND..=45 * SECOND),
            trackers: dice.pick(&[1, 1, 2, 2, 3]),
            own_watches: dice.pick(&[None, Some(0), Some(1), Some(2), Some(2), Some(2), Some(2)]),
            window: if calm { usize::MAX } else { dice.pick(&[1, 3, 64, 64]) },
            old_server,
            kubernetes: KubernetesVersion::new(
                1,
                if old_server { 33 } else { dice.pick(&[34, 36]) },
            ),
            pod_life: dice.pick(&[200, 3000, 10_000]),
            user_pause: dice.pick(&[1000, 3000, 10_000]),
            skew: if calm { 0 } else { dice.pick(&[0, 0, 300, 3000]) },
            broken_namespace: dice.chance(if calm { 50 } else { 5 }),
            throttling: dice.chance(50),
            policies: [(); 2].map(|()| draw_policies(dice)),
            percent,
            calm,
        }
    }

    pub(crate) fn namespaces(&self) -> impl Iterator<Item = MetadataOnly> {
        NAMESPACES.iter().zip(&self.policies).map(|(name, policies)| MetadataOnly {
            metadata: Metadata {
                name: (*name).into(),
                uid: (*name).into(),
                annotations: annotations(policies),
                ..Metadata::default()
            },
        })
    }

    pub(crate) fn policy_of(&self, namespace: &str) -> Policies {
        let policies = &self.policies[usize::from(namespace != NAMESPACES[0])];
        Policies::read(&annotations(policies), Level::Namespace).0
    }

    pub(crate) fn is_broken(&self, namespace: &str) -> bool {
        self.broken_namespace && namespace == NAMESPACES[1]
    }
}

fn draw_policies(dice: &mut Dice) -> Vec<(&'static str, &'static str)> {
    let choices = [
        (85, ("backoff-base", dice.pick(&["100ms", "1s", "3s"]))),
        (70, ("backoff-max", "8s")),
        (15, ("backoff-min", dice.pick(&["500ms", "4s"]))),
        (25, ("oom-memory-factor", "1.5")),
        (50, ("oom-memory-max", "500Mi")),
        (15, ("avoid-failed-nodes", "true")),
        (15, ("ignore-disruptions", "true")),
        (15, ("lost-pod-timeout", "1s")),
        (15, ("retry-rate", "0.5")),
        (15, ("prune-succeeded-pods", "true")),
        (15, ("ttl-after-succeeded", dice.pick(&["0s", "5s"]))),
        (15, ("ttl-after-failed", "10s")),
    ];
    choices.into_iter().filter_map(|(percent, pair)| dice.chance(percent).then_some(pair)).collect()
}

pub(crate) fn annotations(policies: &[(&str, &str)]) -> BTreeMap<SmolStr, String> {
    policies
        .iter()
        .map(|(key, value)| (format_smolstr!("{PREFIX}{key}"), (*value).into()))
        .collect()
}
