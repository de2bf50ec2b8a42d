//! Up to which version the cache has had the last word on a pod.
//!
//! That is as far as the watch has come, unless a reply has run ahead of the watch. Such a reply
//! leaves a fence, which keeps the watch's older news out until the watch has caught up with it.

use std::collections::{BTreeMap, BTreeSet};

use jobwright_model::{ListWatch, Uid, Version};
use smol_str::SmolStr;

use super::key::Key;
use crate::{job::Selector, pod::Pod};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    /// A pod that was dropped from the cache, and its Namespace.
    Pod(Uid, SmolStr),
    /// The pods of a Job, which were listed.
    PodsOf(Key),
}

impl Subject {
    fn namespace(&self) -> &SmolStr {
        match self {
            Self::Pod(_, namespace) | Self::PodsOf(Key { namespace, .. }) => namespace,
        }
    }
}

#[derive(Debug)]
pub(super) struct Fence {
    pub(super) version: Version,
    /// The pods that a list was of.
    pub(super) selector: Selector,
}

impl Fence {
    /// Whether the list would have had this pod, had it still existed.
    pub(super) fn covers(&self, pod: &Pod) -> bool {
        pod.version <= self.version
            && pod.labels.as_ref().is_none_or(|labels| self.selector.matches(labels))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Horizon {
    pub(crate) watch: ListWatch,
    fences: BTreeMap<Subject, Fence>,
    by_version: BTreeSet<(Version, Subject)>,
}

impl Horizon {
    pub(super) fn fence(&self, subject: &Subject) -> Option<&Fence> {
        self.fences.get(subject)
    }

    pub(super) fn raise(&mut self, subject: Subject, fence: Fence) {
        let version = fence.version;
        if !self.watch.has_passed(version) {
            if let Some(old) = self.fences.insert(subject.clone(), fence) {
                self.by_version.remove(&(old.version, subject.clone()));
            }
            self.by_version.insert((version, subject));
        }
    }

    /// Takes down the fences that the watch has reached.
    pub(crate) fn catch_up(&mut self) {
        while self.by_version.first().is_some_and(|(first, _)| self.watch.has_passed(*first)) {
            self.by_version.pop_first().map(|(_, subject)| self.fences.remove(&subject));
        }
    }
}

/// Each Namespace's pods come from one watch at a time, so each has one horizon.
#[derive(Debug, Default)]
pub(crate) struct Horizons {
    /// That of the Namespaces without one of their own.
    pub(crate) shared: Horizon,
    own: BTreeMap<SmolStr, Horizon>,
}

impl Horizons {
    pub(crate) fn of(&self, namespace: &str) -> &Horizon {
        self.own.get(namespace).unwrap_or(&self.shared)
    }

    pub(crate) fn of_mut(&mut self, namespace: &str) -> &mut Horizon {
        self.own.get_mut(namespace).unwrap_or(&mut self.shared)
    }

    /// Gives a Namespace a horizon of its own, where the shared one stands now.
    pub(crate) fn split_off(&mut self, namespace: &SmolStr) {
        let Horizon { watch, fences, by_version } = &mut self.shared;
        self.own.entry(namespace.clone()).or_insert_with(|| Horizon {
            watch: *watch,
            fences: fences.extract_if(.., |subject, _| subject.namespace() == namespace).collect(),
            by_version: by_version.extract_if(.., |(_, it)| it.namespace() == namespace).collect(),
        });
    }

    /// Undoes [`Self::split_off`], once the shared watch has come at least as far.
    pub(crate) fn merge(&mut self, namespace: &str) {
        for (subject, fence) in self.own.remove(namespace).into_iter().flat_map(|own| own.fences) {
            self.shared.raise(subject, fence);
        }
    }
}
