//! Jobs by key and pods by UID, and which news about them is believed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jobwright_events::JobRef;
use jobwright_model::{ListMark, ListWatch, Uid, Version};
use smol_str::SmolStr;

use super::{
    horizon::{Fence, Horizons, Subject},
    job_pods::JobPods,
    key::Key,
    orphans::OrphanIndex,
};
use crate::{
    job::Selector,
    pod::{Owner, Pod},
};

/// One Job and the pods that name it as their owner. Either may be seen without the other.
pub(crate) struct Entry<R> {
    pub(crate) id: JobRef,
    /// The Job's version, from when it is first seen until the watch says that it is deleted.
    pub(crate) version: Option<Version>,
    /// Whether that version could not be decoded.
    pub(crate) undecodable: bool,
    pub(crate) listed: ListMark,
    pub(crate) pods: JobPods,
    /// What the layer above keeps for it.
    pub(crate) reconciler: R,
}

pub(crate) struct Cache<R> {
    pub(crate) entries: BTreeMap<Key, Box<Entry<R>>>,
    pub(crate) job_watch: ListWatch,
    owners: BTreeMap<Uid, Key>,
    orphans: OrphanIndex,
    pub(crate) horizons: Horizons,
}

/// Where a version of a pod comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Watch,
    Reply,
}

/// What the cache should do with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Store,
    Ignore,
    /// The pod is known to have been deleted since.
    Remove,
}

impl<R> Cache<R> {
    pub(crate) fn new() -> Self {
        let (entries, job_watch, owners, orphans, horizons) = Default::default();
        Self { entries, job_watch, owners, orphans, horizons }
    }

    pub(crate) fn entry(&mut self, id: &JobRef, reconciler: impl FnOnce() -> R) -> &mut Entry<R> {
        self.entries.entry(Key::of(id)).or_insert_with(|| {
            Box::new(Entry {
                id: id.clone(),
                version: None,
                undecodable: false,
                listed: ListMark::default(),
                pods: JobPods::default(),
                reconciler: reconciler(),
            })
        })
    }

    /// Whether a Job that a reply shows is one that the watch has since shown to be deleted.
    pub(crate) fn job_is_deleted(&self, key: &Key, version: Version) -> bool {
        self.entries.get(key).is_none_or(|entry| entry.version.is_none())
            && self.job_watch.has_passed(version)
    }

    pub(crate) fn pod_count(&self) -> usize {
        self.owners.len()
    }

    pub(crate) fn pod(&self, uid: &Uid) -> Option<&Pod> {
        Some(&self.owner(uid)?.pods.tracked.cached(uid)?.pod)
    }

    pub(crate) fn owner(&self, pod: &Uid) -> Option<&Entry<R>> {
        self.entries.get(self.owners.get(pod)?).map(Box::as_ref)
    }

    pub(crate) fn owner_mut(&mut self, pod: &Uid) -> Option<&mut Entry<R>> {
        self.entries.get_mut(self.owners.get(pod)?).map(Box::as_mut)
    }

    pub(crate) fn is_undecodable(&self, pod: &Uid) -> bool {
        self.owner(pod).is_some_and(|entry| entry.pods.undecodable.contains_key(pod))
    }

    /// The one place that keeps a pod from going back, or from coming back.
    pub(crate) fn admit(&self, pod: &Pod, source: Source) -> Admission {
        let version = Some(pod.version);
        let cached = self.pod(&pod.uid).map(|cached| cached.version);
        let horizon = self.horizons.of(&pod.namespace);
        let dropped = horizon.fence(&Subject::Pod(pod.uid.clone(), pod.namespace.clone()));
        let dropped = dropped.map(|it| it.version);
        let key = Key::owner_of(pod);
        let is_known = cached >= version && self.owners.get(&pod.uid) == Some(&key);
        let list = horizon.fence(&Subject::PodsOf(key));
        let is_news = match (source, cached) {
            // A later list of the Job's pods would have had it.
            (Source::Watch, _) if !is_known && list.is_some_and(|list| list.covers(pod)) => {
                return if cached < version { Admission::Remove } else { Admission::Ignore };
            }
            (Source::Watch, _) => true,
            (Source::Reply, Some(_)) => cached < version || self.is_undecodable(&pod.uid),
            (Source::Reply, None) => {
                version > horizon.watch.position().max(list.map(|it| it.version))
            }
        };
        if is_news && cached.max(dropped) <= version { Admission::Store } else { Admission::Ignore }
    }

    /// Stores a pod that [`Self::admit`] lets in, and that no other entry has, in its owner's entry.
    pub(crate) fn store_pod(&mut self, mut pod: Pod, now: Timestamp) {
        let Some(entry) = self.entries.get_mut(&Key::owner_of(&pod)) else { return };
        // Thousands of pods then share one copy of each.
        pod.namespace = entry.id.namespace.clone();
        if let Owner::Job { name, uid } = &mut pod.owner {
            (*name, *uid) = (entry.id.name.clone(), entry.id.uid.clone());
        }
        self.owners.entry(pod.uid.clone()).or_insert_with(|| Key::of(&entry.id));
        if entry.id.uid.is_empty() {
            entry.pods.tracked.cached(&pod.uid).inspect(|old| self.orphans.remove(&old.pod));
            self.orphans.insert(&pod);
        }
        entry.pods.store(pod, now);
    }

    pub(crate) fn remove_pod(&mut self, uid: &Uid) -> Option<(Key, Pod)> {
        let key = self.owners.remove(uid)?;
        let pod = self.entries.get_mut(&key)?.pods.remove(uid)?.pod;
        let fence = Fence { version: pod.version, selector: Selector::default() };
        let subject = Subject::Pod(uid.clone(), key.namespace.clone());
        self.horizons.of_mut(&key.namespace).raise(subject, fence);
        if key.is_orphans() {
            self.orphans.remove(&pod);
        }
        Some((key, pod))
    }

    /// The entries of one Namespace, or of all.
    pub(crate) fn keys_in(&self, namespace: Option<&SmolStr>) -> Vec<Key> {
        let keys = self.entries.range(Key::orphans(&namespace.cloned().unwrap_or_default())..);
        let keys = keys.map(|(key, _)| key);
        keys.take_while(|key| namespace.is_none_or(|it| key.namespace == *it)).cloned().collect()
    }

    /// A Namespace's pods that no Job controls and that a selector matches.
    pub(crate) fn orphans_matching(&self, namespace: &SmolStr, selector: &Selector) -> Vec<Pod> {
        let Some(entry) = self.entries.get(&Key::orphans(namespace)) else { return Vec::new() };
        let pods = &entry.pods.tracked;
        let candidates: Vec<_> = match self.orphans.candidates(namespace, selector) {
            Some(uids) => uids.filter_map(|uid| pods.cached(uid)).collect(),
            None => pods.iter().collect(),
        };
        let matches = |pod: &&Pod| pod.labels.as_ref().is_some_and(|it| selector.matches(it));
        candidates.into_iter().map(|tracked| &tracked.pod).filter(matches).cloned().collect()
    }

    /// Takes note of a consistent list of one Job's pods, and names the cached ones that it proves
    /// deleted. `None` if a later list has come first.
    pub(crate) fn note_list(
        &mut self,
        key: &Key,
        (version, selector): (Version, Selector),
        listed: &BTreeSet<Uid>,
    ) -> Option<Vec<Uid>> {
        let (subject, list) = (Subject::PodsOf(key.clone()), Fence { version, selector });
        let horizon = self.horizons.of_mut(&key.namespace);
        if horizon.fence(&subject).is_some_and(|later| later.version > version) {
            return None;
        }
        let pods = self.entries.get(key)?.pods.tracked.iter().map(|tracked| &tracked.pod);
        let missing = pods.filter(|pod| !listed.contains(&pod.uid) && list.covers(pod));
        let missing = missing.map(|pod| pod.uid.clone()).collect();
        horizon.raise(subject, list);
        Some(missing)
    }
}
