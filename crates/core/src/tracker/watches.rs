//! When the watch of a Namespace's pods is widened, and when it is narrowed again.

use std::collections::BTreeSet;

use jobwright_model::{ListMark, meta::Metadata};
use smol_str::SmolStr;

use super::{
    coverage::{OwnWatch, SharedWatch, WatchOrder},
    state::Tracker,
};
#[cfg(doc)]
use crate::pod::WATCHED_LABEL;
use crate::{
    cache::Key,
    notice::Notice,
    pod::{Finalizers, Owner, Pod},
    reconcile::lifecycle::{End, Lifecycle},
};

/// With more Namespaces than this to be watched whole, the shared watch selects all pods instead.
const MOST_OWN_WATCHES: usize = 64;

/// A pod that a sweep has found without the [`WATCHED_LABEL`], and that may be a Job's all the same.
#[derive(Debug, Clone)]
pub struct Stray(Pod);

impl Stray {
    /// `None` for a pod that has neither a Job nor a tracking finalizer.
    pub fn of(metadata: Metadata) -> Option<Self> {
        let has_job = metadata.controller().is_some_and(|owner| owner.is_batch("Job"));
        (has_job || Finalizers::among(&metadata.finalizers).any())
            .then(|| Self(Pod::outline(metadata)))
    }
}

impl Tracker {
    /// Lets the API server leave out the pods that are not Jobs'. The caller then has to:
    ///
    /// - begin the watch of pods as [`Self::shared_watch`] says, and obey [`Self::take_watch_orders`];
    /// - now and then sweep the pods without the [`WATCHED_LABEL`], for [`Self::on_stray`];
    /// - call [`Self::watch_whole`] if a pod that it has created is stored without that label.
    pub fn with_pod_filter(self) -> Self {
        self.with_pod_filter_up_to(MOST_OWN_WATCHES)
    }

    /// The same, with another limit on the Namespaces that have a watch of their own.
    pub fn with_pod_filter_up_to(mut self, most_own_watches: usize) -> Self {
        self.coverage.most_own = Some(most_own_watches);
        self
    }

    /// How to begin the watch that the last [`Notice::RelistPods`] asked for.
    pub fn shared_watch(&self) -> SharedWatch {
        self.coverage.shared
    }

    /// What to do about the watches of single Namespaces. Obey before passing on another change.
    pub fn take_watch_orders(&mut self) -> Vec<WatchOrder> {
        std::mem::take(&mut self.coverage.orders)
    }

    /// Takes a find of a sweep. It may be of any age, since it only causes a closer look.
    pub fn on_stray(&mut self, Stray(pod): &Stray) {
        if self.must_be_watched(pod) {
            self.watch_whole(&pod.namespace);
        }
    }

    /// Sees to it that all pods of a Namespace are watched, until a whole resync interval has had no
    /// need of it.
    pub fn watch_whole(&mut self, namespace: &SmolStr) {
        if let Some(own @ OwnWatch::Idle) = self.coverage.own.get_mut(namespace) {
            *own = OwnWatch::Open;
        }
        if !self.coverage.is_filtered(namespace) {
            return;
        }
        if Some(self.coverage.own_watches().count()) < self.coverage.most_own {
            self.open_own_watch(namespace);
        } else {
            self.begin_watches(None, false);
        }
    }

    /// Lists the pods again, and watches no more of them than it must.
    pub(super) fn relist_pods(&mut self, may_start_cached: bool) {
        self.begin_watches(self.to_watch_whole(), may_start_cached);
    }

    /// Does that at a resync, if a watch has been wider than it need be since the last. The list
    /// holds up every Namespace, so one whose Jobs come and go keeps its watch.
    pub(super) fn narrow_watches(&mut self) {
        let Some(mut kept) = self.to_watch_whole() else { return };
        let mut any_to_close = !self.coverage.shared.is_filtered;
        for (namespace, own) in &mut self.coverage.own {
            match *own {
                OwnWatch::Open | OwnWatch::Idle if kept.contains(namespace) => {
                    *own = OwnWatch::Open;
                }
                OwnWatch::Open | OwnWatch::Opening(_) => {
                    kept.insert(namespace.clone());
                    if *own == OwnWatch::Open {
                        *own = OwnWatch::Idle;
                    }
                }
                OwnWatch::Idle => any_to_close = true,
                OwnWatch::Closed => {}
            }
        }
        if any_to_close {
            self.begin_watches(Some(kept), false);
        }
    }

    /// The Namespaces in which a pod without the label matters. `None` if they are too many.
    fn to_watch_whole(&self) -> Option<BTreeSet<SmolStr>> {
        let most = self.coverage.most_own?;
        let needy = self.cache.entries.iter().filter(|(key, entry)| {
            let mut pods = entry.pods.tracked.iter().map(|tracked| &tracked.pod);
            // A pod that may have lost its label is cached as it was before.
            matches!(self.coverage.own.get(&key.namespace), Some(OwnWatch::Opening(_)))
                || matches!(entry.lifecycle(), Lifecycle::Running(run) if run.selects_unlabelled())
                || pods.any(|pod| pod.is_unlabelled() && self.must_be_watched(pod))
        });
        let needed: BTreeSet<_> = needy.map(|(key, _)| key.namespace.clone()).collect();
        (needed.len() <= most && !self.coverage.is_widening).then_some(needed)
    }

    /// Begins the shared watch again: of all pods, or with those Namespaces watched `whole`.
    fn begin_watches(&mut self, whole: Option<BTreeSet<SmolStr>>, may_start_cached: bool) {
        let is_filtered = whole.is_some();
        let whole = whole.unwrap_or_default();
        let idle = self.coverage.own_watches().filter(|namespace| !whole.contains(*namespace));
        for namespace in idle.cloned().collect::<Vec<_>>() {
            self.switch_watch(&namespace, OwnWatch::Closed);
            self.coverage.orders.push(WatchOrder::Close(namespace));
        }
        for namespace in &whole {
            if !self.coverage.has_own_watch(namespace) {
                self.open_own_watch(namespace);
            }
        }
        self.coverage.is_widening |= self.coverage.shared.is_filtered && !is_filtered;
        self.coverage.shared = SharedWatch { is_filtered, may_start_cached };
        self.coverage.relisting = Some(self.tick()).filter(|_| !may_start_cached);
        self.notices.push(Notice::RelistPods);
    }

    fn open_own_watch(&mut self, namespace: &SmolStr) {
        let asked = self.tick();
        self.cache.horizons.split_off(namespace);
        self.switch_watch(namespace, OwnWatch::Opening(asked));
        self.coverage.orders.push(WatchOrder::Open(namespace.clone()));
    }

    fn switch_watch(&mut self, namespace: &SmolStr, to: OwnWatch) {
        self.coverage.own.insert(namespace.clone(), to);
        // One watch's marks mean nothing to another.
        for key in self.cache.keys_in(Some(namespace)) {
            let pods = self.cache.entries.get_mut(&key).map(|entry| &mut entry.pods.tracked.0);
            pods.into_iter().flatten().for_each(|(_, pod)| pod.listed = ListMark::default());
        }
    }

    /// Notes the end of a list: of one Namespace's own watch, or of the shared one.
    pub(super) fn note_covered(&mut self, own: Option<&SmolStr>) {
        if let Some(namespace) = own {
            if let Some(own @ OwnWatch::Opening(_)) = self.coverage.own.get_mut(namespace) {
                *own = OwnWatch::Open;
            }
            return;
        }
        (self.coverage.relisting, self.coverage.is_widening) = (None, false);
        for (namespace, _) in self.coverage.own.extract_if(.., |_, own| *own == OwnWatch::Closed) {
            self.cache.horizons.merge(&namespace);
        }
    }

    /// Whether there is, or may come to be, something to do about a pod.
    pub(super) fn must_be_watched(&self, pod: &Pod) -> bool {
        let job = self.cache.entries.get(&Key::owner_of(pod));
        let job = job.filter(|_| matches!(pod.owner, Owner::Job { .. }));
        pod.is_held_in(self.config.scope)
            || job.is_some_and(|job| match job.lifecycle().end() {
                None => job.lifecycle().is_running(),
                Some(End::Finished) => job.prunes(&self.inherited_in(&pod.namespace)),
                Some(End::Foreign | End::Deleted) => false,
            })
    }

    /// Whether a pod that a filtered watch shows as deleted may only have lost its label. The
    /// watch shows it as it was before, and a deletion that is real has been asked for by then.
    pub(super) fn may_have_lost_its_label(&self, pod: &Pod) -> bool {
        if pod.deleted_at.is_none() {
            return self.must_be_watched(pod);
        }
        // What waits for our finalizer goes when we take that off, and seldom otherwise.
        let managed = Finalizers::managed_in(self.config.scope);
        self.cache.owner(&pod.uid).is_some_and(|entry| {
            entry.pods.tracked.get(&pod.uid).is_some_and(|tracked| tracked.held_by(managed).any())
                && Key::of(&entry.id).is_owned(&self.assignment)
                && entry.lifecycle().end() != Some(End::Foreign)
                && !entry.reconciler.pod_writes.is_in_flight(&pod.uid)
        })
    }
}
