//! Routing the watch of pods, and the pods that replies show.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jobwright_events::JobRef;
use jobwright_model::{Change, Uid, Version, meta::UID_LABELS};
use smol_str::SmolStr;

use super::state::Tracker;
use crate::{
    cache::{Admission, Horizon, Key, Source},
    decide::tracked::TrackedPod,
    job::Selector,
    notice::{Count, Notice},
    pod::{Owner, Pod},
    reconcile::{entry::Reconciler, lifecycle::End, run::Run, stale::Cause},
};

impl Tracker {
    /// Takes the next change from the watch of pods that [`Notice::RelistPods`] starts.
    pub fn on_pod(&mut self, change: Change<Pod>, now: Timestamp) {
        self.on_pod_from(None, change, now);
    }

    /// Takes a change from the watch that is one Namespace's `own`, or else from the shared one.
    pub(super) fn on_pod_from(
        &mut self,
        own: Option<&SmolStr>,
        change: Change<Pod>,
        now: Timestamp,
    ) {
        self.queue.now = now;
        if let Change::Applied(pod) | Change::Deleted(pod) = &change {
            self.advance_to(own, pod.version);
        }
        match change {
            Change::ListBegan => self.horizon_of(own).watch.begin_list(),
            Change::ListEnded(version) => self.end_pod_list(own, version),
            Change::Listed(pod) | Change::Applied(pod) | Change::Deleted(pod)
                if !self.speaks_for(own, &pod.namespace) => {}
            Change::Listed(pod) => {
                let uid = pod.uid.clone();
                self.check_listed_pod(&pod);
                self.take_pod(pod, Source::Watch, now);
                self.note_listed(own, &uid);
            }
            Change::Applied(pod) => self.take_pod(pod, Source::Watch, now),
            // It stays as it is cached, until the list of its Namespace says what became of it.
            Change::Deleted(pod)
                if self.coverage.is_filtered(&pod.namespace)
                    && self.may_have_lost_its_label(&pod) =>
            {
                self.watch_whole(&pod.namespace);
            }
            Change::Deleted(pod) => self.remove_pod(&pod.uid),
        }
    }

    /// Whether that watch is the one from which a Namespace's pods come.
    pub(super) fn speaks_for(&self, own: Option<&SmolStr>, namespace: &str) -> bool {
        own.is_some() == self.coverage.has_own_watch(namespace)
    }

    fn horizon_of(&mut self, own: Option<&SmolStr>) -> &mut Horizon {
        match own {
            Some(namespace) => self.cache.horizons.of_mut(namespace),
            None => &mut self.cache.horizons.shared,
        }
    }

    pub(super) fn advance_to(&mut self, own: Option<&SmolStr>, version: Version) {
        let horizon = self.horizon_of(own);
        horizon.watch.advance(version);
        horizon.catch_up();
    }

    pub(super) fn note_listed(&mut self, own: Option<&SmolStr>, uid: &Uid) {
        let mark = self.horizon_of(own).watch.mark();
        if let Some(tracked) = self.cache.owner_mut(uid).and_then(|entry| entry.pods.get_mut(uid)) {
            tracked.listed = mark;
        }
    }

    pub(super) fn take_pod(&mut self, pod: Pod, source: Source, now: Timestamp) {
        // No watch would keep such a pod up to date.
        if source == Source::Reply
            && pod.is_unlabelled()
            && self.coverage.is_filtered(&pod.namespace)
        {
            if !self.must_be_watched(&pod) {
                return;
            }
            self.watch_whole(&pod.namespace);
        }
        match self.cache.admit(&pod, source) {
            Admission::Store => {
                let news = self.suspects.observe(&pod, self.cache.pod(&pod.uid), now);
                let news = news.filter(|event| self.assignment.owns(&event.object.name));
                self.notices.extend(news.map(Notice::Event));
                self.store_pod(pod, now);
            }
            Admission::Remove => self.remove_pod(&pod.uid),
            Admission::Ignore => {}
        }
    }

    /// Takes a consistent list of the pods that one Job selects.
    pub(super) fn learn_pods(
        &mut self,
        key: &Key,
        pods: Vec<Pod>,
        list: (Version, Selector),
        now: Timestamp,
    ) {
        let mut listed = BTreeSet::new();
        // A pod that has lost its owner must not look deleted: it is about to be adopted again.
        for pod in pods.into_iter().filter(|pod| pod.belongs_to(&key.uid) || pod.is_adoptable()) {
            listed.insert(pod.uid.clone());
            self.take_pod(pod, Source::Reply, now);
        }
        let Some(missing) = self.cache.note_list(key, list, &listed) else { return };
        for uid in missing {
            self.remove_pod(&uid);
        }
    }

    fn store_pod(&mut self, pod: Pod, now: Timestamp) {
        let key = Key::owner_of(&pod);
        let end = self.cache.entries.get(&key).and_then(|entry| entry.lifecycle().end());
        let is_held = pod.is_held_in(self.config.scope);
        let wanted = match end {
            _ if key.is_orphans() => is_held || pod.is_adoptable(),
            // If the Job is deleted, a finalizer may become ours to remove.
            Some(End::Foreign) => is_held,
            _ => true,
        };
        if !wanted || self.cache.owner(&pod.uid).is_some_and(|owner| Key::of(&owner.id) != key) {
            self.remove_pod(&pod.uid);
        }
        if !wanted {
            return;
        }
        let was_waiting =
            self.cache.pod(&pod.uid).is_some_and(|old| self.is_ended_with_finalizer(old));
        if was_waiting != self.is_ended_with_finalizer(&pod) {
            self.count_ended_with_finalizer(&key, !was_waiting);
        }
        let name = match &pod.owner {
            Owner::Job { name, .. } if !key.is_orphans() => name.clone(),
            _ => {
                let now = self.next_id;
                let before = self.cache.pod(&pod.uid).into_iter().flat_map(labelled_jobs);
                let named: BTreeSet<_> = before.chain(labelled_jobs(&pod)).collect();
                self.tell_adopters(&key.namespace, named, |run| {
                    run.adoption.consider(&pod, &run.job, now)
                });
                SmolStr::default()
            }
        };
        let id = JobRef { namespace: key.namespace.clone(), name, uid: key.uid.clone() };
        self.cache.entry(&id, || Reconciler::new(&id, now));
        self.cache.store_pod(pod, now);
        self.queue.push(&key);
    }

    fn remove_pod(&mut self, uid: &Uid) {
        let Some((key, pod)) = self.cache.remove_pod(uid) else { return };
        if let Some(entry) = self.cache.entries.get_mut(&key) {
            entry.reconciler.pod_writes.set(uid, None);
        }
        if self.is_ended_with_finalizer(&pod) {
            self.count_ended_with_finalizer(&key, false);
        }
        if key.is_orphans() {
            self.tell_adopters(&key.namespace, labelled_jobs(&pod), |run| run.adoption.forget(uid));
        }
        self.queue.push(&key);
    }

    pub(super) fn drop_pods(&mut self, key: &Key, unwanted: impl Fn(&TrackedPod) -> bool) {
        let pods =
            self.cache.entries.get(key).into_iter().flat_map(|entry| entry.pods.tracked.iter());
        let pods = pods.filter(|tracked| unwanted(tracked));
        for uid in pods.map(|tracked| tracked.pod.uid.clone()).collect::<Vec<_>>() {
            self.remove_pod(&uid);
        }
    }

    fn end_pod_list(&mut self, own: Option<&SmolStr>, version: Version) {
        let before = self.horizon_of(own).watch;
        for key in self.cache.keys_in(own) {
            if !self.speaks_for(own, &key.namespace) {
                continue;
            }
            self.drop_pods(&key, |tracked| {
                !before.is_current(tracked.listed) && tracked.pod.version <= version
            });
            // A list that the watch began by itself may be older than it looks to us.
            let asked = self.coverage.relisting(&key.namespace);
            let Some(entry) = self.cache.entries.get_mut(&key) else { continue };
            entry.invalidate(Cause::PodsMissed, self.next_id);
            if let Some(run) = entry.run_mut() {
                asked.inspect(|asked| run.pods_listed(*asked));
                self.queue.push(&key);
            }
        }
        self.check_list_end(before, version);
        let horizon = self.horizon_of(own);
        horizon.watch.end_list(version);
        horizon.catch_up();
        self.note_covered(own);
    }

    /// Sees to it that a Job which is new to us has its pods watched, and shows it those that it
    /// might adopt.
    pub(super) fn introduce(&mut self, key: &Key) {
        let Some(run) = self.cache.entries.get(key).and_then(|entry| entry.lifecycle().run())
        else {
            return;
        };
        let orphans = self.cache.orphans_matching(&key.namespace, &run.job.spec.selector);
        if run.selects_unlabelled() {
            self.watch_whole(&key.namespace);
        }
        if let Some(run) = self.cache.entries.get_mut(key).and_then(|entry| entry.run_mut()) {
            for pod in &orphans {
                run.adoption.consider(pod, &run.job, self.next_id);
            }
        }
    }

    /// Queues each Job that is `concerned` with an orphan: of those that its labels have `named`,
    /// and those with a manual selector.
    fn tell_adopters(
        &mut self,
        namespace: &SmolStr,
        named: impl IntoIterator<Item = Key>,
        mut concerned: impl FnMut(&mut Run) -> bool,
    ) {
        let manual = self.manual.range(Key::orphans(namespace)..);
        for key in manual.take_while(|key| key.namespace == *namespace).cloned().chain(named) {
            if let Some(entry) = self.cache.entries.get_mut(&key)
                && entry.run_mut().is_some_and(&mut concerned)
            {
                entry.invalidate(Cause::PodsChanged, self.next_id);
                self.queue.push(&key);
            }
        }
    }

    fn is_ended_with_finalizer(&self, pod: &Pod) -> bool {
        pod.has_ended() && pod.is_held_in(self.config.scope)
    }

    fn count_ended_with_finalizer(&mut self, key: &Key, added: bool) {
        // Until the replicas are known every pod counts, or it would only be seen to leave.
        if self.assignment.members().is_empty() || key.is_owned(&self.assignment) {
            self.notices.push(Notice::Count(Count::EndedWithFinalizer { added }));
        }
    }
}

fn labelled_jobs(pod: &Pod) -> impl Iterator<Item = Key> {
    let uids = UID_LABELS.iter().filter_map(|label| pod.labels.as_ref()?.get(label));
    uids.map(|uid| Key { namespace: pod.namespace.clone(), uid: uid.into() })
}
