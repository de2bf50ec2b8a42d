//! List-then-watch: in order and without gaps, but as late as it likes, and it may start over. A
//! first list may be any age, and a pod that leaves a selector looks deleted.

use std::{collections::VecDeque, rc::Rc};

use jobwright_core::{
    Job, Pod, SharedWatch, WatchOrder,
    pod::{Owner, WATCHED_LABEL},
};
use jobwright_model::{
    Change, Decoded, Undecodable, Version, Versioned,
    meta::{Metadata, OwnerReference},
};

use super::{Logic, Pid, Service};
use crate::{
    cluster::Store,
    faults::LONGEST_FAULT,
    report::Check,
    scenario::NAMESPACES,
    time::Millis,
    world::{Event, World},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource {
    Jobs,
    /// The watch that a tracker shares among Namespaces.
    Pods,
    /// All pods of the first of the [`NAMESPACES`], and of the second.
    BluePods,
    RedPods,
}

impl Resource {
    pub(crate) const OF_PODS: [Self; 3] = [Self::Pods, Self::BluePods, Self::RedPods];

    pub(super) fn pods_in(namespace: &str) -> Self {
        if namespace == NAMESPACES[0] { Self::BluePods } else { Self::RedPods }
    }

    pub(super) fn namespace(self) -> Option<&'static str> {
        NAMESPACES.into_iter().find(|namespace| Self::pods_in(namespace) == self)
    }
}

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Off,
    Beginning,
    Asking,
    /// The rest of a snapshot, as places in the log, and its version.
    Listing(VecDeque<usize>, Version),
    Following,
}

#[derive(Debug, Default)]
pub(super) struct Watch {
    stage: Stage,
    /// Whether it selects pods by the [`WATCHED_LABEL`].
    is_filtered: bool,
    /// By how many changes its next list is out of date, if that comes from the watch cache.
    age: Option<usize>,
    /// The next place in the log to show.
    cursor: usize,
    stalled_until: Millis,
    scheduled: bool,
}

impl Watch {
    fn is_behind<T>(&self, store: &Store<T>) -> bool {
        match self.stage {
            Stage::Off => false,
            Stage::Following => self.cursor < store.log.len(),
            _ => true,
        }
    }

    /// Time may pass wherever this returns `None`. An old list shows the objects that `run_ahead`
    /// as they are now.
    fn next<T: Versioned>(
        &mut self,
        (store, revision): (&Store<T>, Version),
        selects: impl Fn(&T) -> bool,
        runs_ahead: impl Fn(&T) -> bool,
        at_version: impl Fn(&T, Version) -> T,
    ) -> Option<Change<Rc<T>>> {
        let object = |place: usize| &store.log[place].object;
        match &mut self.stage {
            Stage::Off => None,
            Stage::Beginning => {
                self.stage = Stage::Asking;
                Some(Change::ListBegan)
            }
            Stage::Asking => {
                self.cursor = store.log.len();
                let (mut places, mut version): (Vec<_>, _) = (store.snapshot().collect(), revision);
                if let Some(age) = self.age.take() {
                    self.cursor = self.cursor.saturating_sub(age);
                    let last = self.cursor.checked_sub(1);
                    version = last.map(|place| object(place).version()).unwrap_or_default();
                    let then = store.snapshot_at(self.cursor).filter(|it| !runs_ahead(object(*it)));
                    places.retain(|place| runs_ahead(object(*place)));
                    places.splice(..0, then);
                }
                places.retain(|place| selects(object(*place)));
                self.stage = Stage::Listing(places.into(), version);
                None
            }
            Stage::Listing(places, version) => {
                if let Some(place) = places.pop_front() {
                    return Some(Change::Listed(object(place).clone()));
                }
                let end = Change::ListEnded(*version);
                self.stage = Stage::Following;
                Some(end)
            }
            Stage::Following => loop {
                let entry = store.log.get(self.cursor)?;
                self.cursor += 1;
                if selects(&entry.object) {
                    let change = if entry.deleted { Change::Deleted } else { Change::Applied };
                    return Some(change(entry.object.clone()));
                }
                let before = store.place_before(entry.id, self.cursor - 1).map(object);
                if let Some(before) = before.filter(|before| selects(before)) {
                    return Some(Change::Deleted(
                        at_version(before, entry.object.version()).into(),
                    ));
                }
            },
        }
    }
}

pub(super) fn is_labelled(pod: &Pod) -> bool {
    pod.labels.as_ref().is_some_and(|labels| labels.get(WATCHED_LABEL).is_some())
}

fn job_metadata(job: &Job) -> Metadata {
    Metadata {
        namespace: job.id.namespace.clone(),
        name: job.id.name.clone(),
        uid: job.id.uid.clone(),
        resource_version: job.version,
        ..Metadata::default()
    }
}

pub(super) fn pod_metadata(pod: &Pod) -> Metadata {
    let owner = match pod.owner.clone() {
        Owner::Job { name, uid } => Some(OwnerReference {
            api_version: "batch/v1".into(),
            kind: "Job".into(),
            name,
            uid,
            controller: Some(true),
        }),
        Owner::Nobody | Owner::Other => None,
    };
    Metadata {
        namespace: pod.namespace.clone(),
        name: pod.name.clone(),
        uid: pod.uid.clone(),
        resource_version: pod.version,
        finalizers: pod.finalizers.names().into_iter().map(Into::into).collect(),
        owner_references: owner.into_iter().collect(),
        ..Metadata::default()
    }
}

impl World {
    fn watch(&mut self, pid: Pid, resource: Resource) -> &mut Watch {
        &mut self.processes[pid].watches[resource as usize]
    }

    fn decode<T>(
        &self,
        object: Rc<T>,
        uid: fn(&T) -> &str,
        metadata: fn(&T) -> Metadata,
    ) -> Decoded<Rc<T>> {
        if self.is_garbled(uid(&object)) {
            Err(Undecodable::new(metadata(&object), "garbled"))
        } else {
            Ok(object)
        }
    }

    /// A watch from a version that lies in the future shows nothing, and does not fail.
    pub(crate) fn blind_watches(&mut self, pid: Pid) {
        self.processes[pid].watches.iter_mut().for_each(|watch| watch.stage = Stage::Off);
    }

    pub(super) fn begin_list(&mut self, pid: Pid, resource: Resource) {
        let watch = self.watch(pid, resource);
        (watch.stage, watch.age) = (Stage::Beginning, None);
        self.wake_watch(pid, resource);
    }

    /// After a restore, the services do not trust the watch cache.
    pub(super) fn begin_cached_list(&mut self, pid: Pid, resource: Resource) {
        self.begin_list(pid, resource);
        if self.scenario.own_watches.is_some() && !self.oracle.restored {
            let age = if self.caches_lag { self.dice.pick(&[0, 1, 5, 30, 1000]) } else { 0 };
            self.watch(pid, resource).age = Some(age);
            self.oracle.tally.add("watch", "list out of date", (age > 0).into());
        }
    }

    pub(super) fn begin_shared_watch(&mut self, pid: Pid, how: SharedWatch) {
        if self.is_filtered(pid) && !how.is_filtered {
            self.oracle.tally.note("watch", "all pods watched");
        }
        self.watch(pid, Resource::Pods).is_filtered = how.is_filtered;
        if how.may_start_cached {
            self.begin_cached_list(pid, Resource::Pods);
        } else {
            self.begin_list(pid, Resource::Pods);
        }
        self.expect_sweep(pid);
    }

    pub(super) fn obey(&mut self, pid: Pid, order: &WatchOrder) {
        match order {
            WatchOrder::Open(namespace) => {
                self.oracle.tally.note("watch", "Namespace watched whole");
                self.begin_list(pid, Resource::pods_in(namespace));
            }
            WatchOrder::Close(namespace) => {
                self.oracle.tally.note("watch", "Namespace filtered again");
                self.watch(pid, Resource::pods_in(namespace)).stage = Stage::Off;
            }
            other => unreachable!("{other:?}"),
        }
    }

    pub(super) fn is_filtered(&self, pid: Pid) -> bool {
        self.processes[pid].watches[Resource::Pods as usize].is_filtered
    }

    /// The watch from which a tracker takes a Namespace's pods.
    pub(super) fn source_of(&self, pid: Pid, namespace: &str) -> Resource {
        let own = Resource::pods_in(namespace);
        let is_off = matches!(self.processes[pid].watches[own as usize].stage, Stage::Off);
        if is_off { Resource::Pods } else { own }
    }

    pub(crate) fn expire_watch(&mut self, pid: Pid, resource: Resource) {
        if !matches!(self.watch(pid, resource).stage, Stage::Off) {
            self.begin_list(pid, resource);
        }
    }

    pub(crate) fn stall_watch(&mut self, pid: Pid, resource: Resource, lasting: Millis) {
        self.watch(pid, resource).stalled_until = self.now + lasting;
    }

    pub(crate) fn wake_watches(&mut self) {
        for pid in 0..self.processes.len() {
            if self.processes[pid].is_running() {
                self.wake_watch(pid, Resource::Jobs);
                for pods in Resource::OF_PODS {
                    self.wake_watch(pid, pods);
                }
            }
        }
    }

    fn wake_watch(&mut self, pid: Pid, resource: Resource) {
        let watch = &mut self.processes[pid].watches[resource as usize];
        let behind = match resource {
            Resource::Jobs => watch.is_behind(&self.api.jobs),
            _ => watch.is_behind(&self.api.pods),
        };
        if behind && !std::mem::replace(&mut watch.scheduled, true) {
            let held_up = self.mishap(self.scenario.percent.watch_events_held_up);
            let delay =
                if held_up { self.dice.delay(LONGEST_FAULT / 3) } else { self.dice.millis(1..=15) };
            self.after(delay, Event::Pump(pid, resource));
        }
    }

    pub(crate) fn pump(&mut self, pid: Pid, resource: Resource) -> Check {
        let stalled_for = self.watch(pid, resource).stalled_until - self.now;
        if stalled_for > 0 {
            self.after(stalled_for, Event::Pump(pid, resource));
            return Ok(());
        }
        self.watch(pid, resource).scheduled = false;
        if !self.processes[pid].is_running() {
            return Ok(());
        }
        for _ in 0..self.dice.pick(&[1, 3, 50]) {
            let process = &mut self.processes[pid];
            let (watch, revision) = (&mut process.watches[resource as usize], self.api.revision);
            if Resource::OF_PODS.contains(&resource) {
                let (is_filtered, namespace) = (watch.is_filtered, resource.namespace());
                let selects = |pod: &Pod| {
                    (!is_filtered || is_labelled(pod))
                        && namespace.is_none_or(|it| pod.namespace == it)
                };
                let at_version = |pod: &Pod, version| Pod { version, ..pod.clone() };
                let next = watch.next((&self.api.pods, revision), selects, |_| false, at_version);
                let Some(change) = next else { break };
                // The real watch lists again when it cannot decode what has gone.
                if matches!(&change, Change::Deleted(pod) if is_filtered && self.is_garbled(&pod.uid))
                {
                    self.begin_list(pid, resource);
                    continue;
                }
                let change = change.map(|pod| self.decode(pod, |pod| &pod.uid, pod_metadata));
                self.tracker_sees_pod(pid, resource, change)?;
            } else {
                if let (Stage::Beginning, Some(_), Logic::Tracker(tracker)) =
                    (&watch.stage, watch.age, &mut process.logic)
                {
                    tracker.on_cached_start(Some(revision));
                }
                let (jobs, has_successes) = (&self.api.jobs, |job: &Job| job.status.succeeded > 0);
                let next =
                    watch.next((jobs, revision), |_| true, has_successes, |it, _| it.clone());
                let Some(change) = next else { break };
                let change = change.map(|job| self.decode(job, |job| &job.id.uid, job_metadata));
                if self.processes[pid].replica.service == Service::Tracker {
                    self.tracker_sees_job(pid, change)?;
                } else {
                    self.cleaner_sees_job(pid, change)?;
                }
            }
        }
        self.wake_soon(pid);
        self.wake_watch(pid, resource);
        Ok(())
    }
}
