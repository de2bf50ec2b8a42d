//! The pods of a running Job by role, kept up one change at a time.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jobwright_model::{IndexSet, Uid};

use super::role::{Activity, Class, Ending, Role, Rules};
use crate::{
    family::{Member, Pods},
    job::Action,
    state::Attempt,
};

#[derive(Debug, Default)]
pub(super) struct Census {
    classes: BTreeMap<Uid, Class>,
    /// The pods that occupy a slot or may again.
    slots: BTreeSet<(u32, Uid)>,
    pub(super) tally: Tally,
    /// The slots that are occupied or settled.
    pub(super) taken: IndexSet,
    /// Ended pods, earlier attempts first: recording an attempt spends those before it.
    pub(super) unrecorded: BTreeSet<(Option<Attempt>, Uid)>,
    pub(super) surplus: BTreeSet<Uid>,
    /// Unrecorded pods that match a `FailJob` rule.
    pub(super) fatal: BTreeSet<Uid>,
    /// The failed pod of each index that waits for a retry.
    pub(super) held: BTreeMap<u32, Uid>,
    pub(super) deadlines: BTreeSet<(Timestamp, Uid)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) active: u32,
    pub(super) ready: u32,
    pub(super) terminating: u32,
    pub(super) tracked: u32,
    pub(super) occupying: u32,
    pub(super) running: u32,
    pub(super) unwatched: u32,
    pub(super) restarts: u32,
    /// Unrecorded failures, ignored ones included.
    pub(super) failures: u32,
    /// Unrecorded and held failures that count.
    pub(super) counted_failures: u32,
    /// Unrecorded failures that fail their index.
    pub(super) failed_indexes: u32,
}

/// What a refresh found.
#[derive(Debug, Default)]
pub(super) struct Findings {
    /// Whether the status may need to change.
    pub(super) changed: bool,
    /// Whether a pod left before we had seen its end on record.
    pub(super) lost_any: bool,
    pub(super) lost: Vec<Attempt>,
    /// The unspent attempts of the pods that were looked at.
    pub(super) present: Vec<Attempt>,
    pub(super) slots: BTreeSet<u32>,
}

impl Census {
    /// An empty census for these rules. Every pod must then be refreshed.
    pub(super) fn new(rules: &Rules<'_>) -> Self {
        let status = &rules.job.status;
        let mut taken = if rules.job.spec.is_indexed() {
            &status.completed_indexes
        } else {
            &rules.state.spent
        }
        .clone();
        status
            .failed_indexes
            .iter()
            .flat_map(IndexSet::ranges)
            .for_each(|range| taken.insert_range(range));
        Self { taken, ..Self::default() }
    }

    pub(super) fn class(&self, uid: &Uid) -> Option<&Class> {
        self.classes.get(uid)
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &Uid> {
        self.classes.iter().filter(|(_, class)| class.role == Role::Running).map(|(uid, _)| uid)
    }

    /// Whether a pod of this attempt is known.
    pub(super) fn has(&self, attempt: Attempt) -> bool {
        self.in_slot(attempt.slot())
            .any(|uid| self.class(uid).is_some_and(|class| class.attempt == Some(attempt)))
    }

    fn in_slot(&self, slot: u32) -> impl Iterator<Item = &Uid> {
        self.slots
            .range((slot, Uid::default())..)
            .take_while(move |(other, _)| *other == slot)
            .map(|(_, uid)| uid)
    }

    /// Looks again at these pods, and at those that share a slot with them.
    pub(super) fn refresh(
        &mut self,
        touched: &BTreeSet<Uid>,
        pods: &mut Pods,
        rules: &Rules<'_>,
    ) -> Findings {
        let mut findings = Findings::default();
        for uid in touched {
            let class = pods.get(uid).map(|member| rules.classify(member));
            let old = self.set(uid, class, pods, rules);
            findings.changed |= old != class;
            findings.slots.extend([old, class].into_iter().filter_map(|class| class?.slot));
            findings.present.extend(class.and_then(|class| class.attempt));
            if class.is_none()
                && old.is_none_or(|old| !matches!(old.role, Role::Spent | Role::Doomed))
            {
                // A pod that only a reply has shown to be gone is reported again by the watch.
                findings.lost_any |= old.is_some() || pods.cached(uid).is_none();
                findings.lost.extend(old.and_then(|old| old.attempt));
            }
        }
        for slot in &findings.slots {
            let mut group: Vec<_> = self
                .in_slot(*slot)
                .filter_map(|uid| pods.get(uid))
                .map(|member| (member, rules.classify(member)))
                .collect();
            if rules.job.spec.is_indexed() {
                pick_one_running(&mut group);
                hold_last_failure(&mut group, rules);
            }
            let group: Vec<_> =
                group.into_iter().map(|(member, class)| (member.pod.uid.clone(), class)).collect();
            if rules.is_settled(*slot) || group.iter().any(|(_, class)| class.occupies) {
                self.taken.insert(*slot);
            } else {
                self.taken.remove(*slot);
            }
            for (uid, class) in group {
                if self.class(&uid) != Some(&class) {
                    self.set(&uid, Some(class), pods, rules);
                    findings.changed = true;
                }
            }
        }
        findings
    }

    fn set(
        &mut self,
        uid: &Uid,
        class: Option<Class>,
        pods: &mut Pods,
        rules: &Rules<'_>,
    ) -> Option<Class> {
        let chore =
            class.zip(pods.get(uid)).and_then(|(class, member)| rules.chore(member, &class));
        pods.chores.set(uid, chore);
        let old = match class {
            Some(class) => self.classes.insert(uid.clone(), class),
            None => self.classes.remove(uid),
        };
        if old != class {
            old.inspect(|old| self.index(uid, old, false));
            class.inspect(|class| self.index(uid, class, true));
        }
        old
    }

    fn index(&mut self, uid: &Uid, class: &Class, add: bool) {
        fn toggle<T: Ord>(set: &mut BTreeSet<T>, item: T, add: bool) {
            let _changed = if add { set.insert(item) } else { set.remove(&item) };
        }
        self.tally.apply(class, add);
        if let Some(slot) = class.slot.filter(|_| class.occupies || class.role != Role::Spent) {
            toggle(&mut self.slots, (slot, uid.clone()), add);
        }
        if let Some(deadline) = class.deadline {
            toggle(&mut self.deadlines, (deadline, uid.clone()), add);
        }
        match (class.role, class.slot) {
            (Role::Surplus, _) => toggle(&mut self.surplus, uid.clone(), add),
            (Role::Ended(ending), _) => {
                toggle(&mut self.unrecorded, (class.attempt, uid.clone()), add);
                if matches!(ending, Ending::Failed(failure) if failure.action == Some(Action::FailJob))
                {
                    toggle(&mut self.fatal, uid.clone(), add);
                }
            }
            (Role::Held(_), Some(slot)) if add => drop(self.held.insert(slot, uid.clone())),
            (Role::Held(_), Some(slot)) if self.held.get(&slot) == Some(uid) => {
                drop(self.held.remove(&slot));
            }
            _ => {}
        }
    }
}

impl Tally {
    fn apply(&mut self, class: &Class, add: bool) {
        let (failure, held) = match class.role {
            Role::Ended(Ending::Failed(failure)) => (Some(failure), false),
            Role::Held(failure) => (Some(failure), true),
            _ => (None, false),
        };
        for (counter, amount) in [
            (&mut self.active, matches!(class.activity, Activity::Active { .. }).into()),
            (&mut self.ready, (class.activity == Activity::Active { ready: true }).into()),
            (&mut self.terminating, (class.activity == Activity::Terminating).into()),
            (&mut self.tracked, class.tracked.into()),
            (&mut self.occupying, class.occupies.into()),
            (&mut self.running, (class.role == Role::Running).into()),
            (&mut self.unwatched, class.unwatched.into()),
            (&mut self.restarts, class.restarts),
            (&mut self.failures, (failure.is_some() && !held).into()),
            (
                &mut self.counted_failures,
                failure.is_some_and(|failure| !failure.is_ignored()).into(),
            ),
            (&mut self.failed_indexes, failure.is_some_and(|failure| failure.fails_index).into()),
        ] {
            // Restart counts come from the cluster; wrapping keeps their sum reversible.
            *counter =
                if add { counter.wrapping_add(amount) } else { counter.wrapping_sub(amount) };
        }
    }
}

/// Of the running pods of one index, keeps the one with the most to lose.
fn pick_one_running(group: &mut [(&Member, Class)]) {
    let mut running: Vec<_> =
        group.iter_mut().filter(|(_, class)| class.role == Role::Running).collect();
    // Dooming a later attempt would spend the earlier one too.
    let latest = running.iter().filter_map(|(_, class)| class.attempt).max();
    running.sort_by_cached_key(|(member, class)| {
        (class.attempt.is_none() || class.attempt == latest, member.pod.removal_order())
    });
    running.pop();
    for (_, class) in running {
        class.role = Role::Surplus;
        class.deadline = None;
    }
}

/// With `backoffLimitPerIndex`, holds the last failure of an index until it has a successor.
fn hold_last_failure(group: &mut [(&Member, Class)], rules: &Rules<'_>) {
    let job = rules.job;
    if job.spec.backoff_limit_per_index.is_none() {
        return;
    }
    let latest = group.iter().filter_map(|(_, class)| class.attempt).max();
    let moved_on = group.iter().any(|(_, class)| match class.role {
        _ if class.slot.is_some_and(|slot| rules.is_settled(slot)) => true,
        Role::Running | Role::Condemned | Role::Draining | Role::Ended(Ending::Succeeded) => true,
        Role::Ended(Ending::Failed(failure)) => {
            failure.fails_index || failure.action == Some(Action::FailJob)
        }
        _ => false,
    });
    let mut failures: Vec<_> = group
        .iter_mut()
        .filter_map(|(member, class)| match class.role {
            Role::Ended(Ending::Failed(failure)) => Some((&member.pod, class, failure)),
            _ => None,
        })
        .collect();
    failures.sort_by_key(|(pod, class, _)| {
        (pod.failures.counted.saturating_add(pod.failures.ignored), class.attempt, pod.finished_at)
    });
    let last = failures.pop_if(|_| !moved_on);
    // Their successor has their place.
    for (_, class, failure) in failures {
        class.occupies = failure.fails_index;
    }
    if let Some((_, class, failure)) = last
        && (class.attempt.is_none() || class.attempt == latest)
        && !job.deleting
        && job.status.verdict().is_none()
    {
        class.role = Role::Held(failure);
    }
}
