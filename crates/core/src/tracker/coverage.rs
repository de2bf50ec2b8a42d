//! Which watch shows which pods.
//!
//! The shared watch selects pods by the [`WATCHED_LABEL`], so that the rest of the cluster costs
//! nothing. A Namespace in which a pod without that label matters gets a watch of its own, of all
//! its pods, and the shared watch's word on it is ignored. Each change of watch begins with a
//! consistent list, so a Namespace's pods still come in one order and never go back.
//!
//! A pod that has lost the label no longer matches its Job's selector. So counting is right
//! without it, and it is looked for only to be set free.

use std::collections::BTreeMap;

use smol_str::SmolStr;

#[cfg(doc)]
use crate::pod::WATCHED_LABEL;
use crate::request::RequestId;

/// How to begin the shared watch of pods, on [`RelistPods`](crate::Notice::RelistPods).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SharedWatch {
    /// It selects only the pods that have the [`WATCHED_LABEL`].
    pub is_filtered: bool,
    /// Its first list need not be consistent.
    pub may_start_cached: bool,
}

/// What to do about the watch of all pods of one Namespace.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum WatchOrder {
    /// Begin it with a consistent list, and pass its changes to [`on_pod_in`](crate::Tracker::on_pod_in).
    Open(SmolStr),
    /// End it, and drop the changes that wait.
    Close(SmolStr),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum OwnWatch {
    /// Its first list was asked for before this request. The Namespace waits for it.
    Opening(RequestId),
    Open,
    /// Nothing has needed it since the last resync.
    Idle,
    /// It has ended. The Namespace keeps its horizon until the shared watch has listed again.
    Closed,
}

#[derive(Debug, Default)]
pub(super) struct Coverage {
    /// Whether the caller can filter at all, and with how many Namespaces watched whole.
    pub(super) most_own: Option<usize>,
    pub(super) shared: SharedWatch,
    /// When the consistent list that the shared watch is to begin with was asked for.
    pub(super) relisting: Option<RequestId>,
    /// That list will be the first to show the pods without the label. Every Namespace waits for it.
    pub(super) is_widening: bool,
    pub(super) own: BTreeMap<SmolStr, OwnWatch>,
    pub(super) orders: Vec<WatchOrder>,
}

impl Coverage {
    /// Whether a Namespace's pods come from a watch of its own.
    pub(super) fn has_own_watch(&self, namespace: &str) -> bool {
        self.own.get(namespace).is_some_and(|own| *own != OwnWatch::Closed)
    }

    /// Whether its pods without the label go unseen.
    pub(super) fn is_filtered(&self, namespace: &str) -> bool {
        self.shared.is_filtered && !self.has_own_watch(namespace)
    }

    /// Whether the cache may lack pods of it that matter, so that its Jobs must wait.
    pub(super) fn awaits_list(&self, namespace: &str) -> bool {
        self.is_widening || matches!(self.own.get(namespace), Some(OwnWatch::Opening(_)))
    }

    /// When the consistent list of its pods that is under way was asked for.
    pub(super) fn relisting(&self, namespace: &str) -> Option<RequestId> {
        match self.own.get(namespace) {
            Some(OwnWatch::Opening(asked)) => Some(*asked),
            Some(OwnWatch::Open | OwnWatch::Idle) => None,
            Some(OwnWatch::Closed) | None => self.relisting,
        }
    }

    pub(super) fn own_watches(&self) -> impl Iterator<Item = &SmolStr> {
        self.own.keys().filter(|namespace| self.has_own_watch(namespace))
    }
}
