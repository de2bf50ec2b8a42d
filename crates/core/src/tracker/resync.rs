//! The safety net: now and then, everything is decided afresh, and each list is held against
//! the cache.
//!
//! Nothing relies on it. Whatever it finds is a fault, of the tracker or of a watch, and is
//! reported as [`Incident::Repaired`].

use jobwright_model::{ListWatch, Version};

use super::state::Tracker;
use crate::{
    cache::{Admission, Key, Source},
    job::Job,
    notice::Incident,
    pod::Pod,
    reconcile::{context::Context, entry::JobEntry, run::Run, stale::Cause, step::Step},
};

impl Tracker {
    /// Decides everything afresh, unless it is still at it. If it says so, have the watches checked
    /// too: whatever a new list then shows them to have skipped is reported.
    pub fn resync(&mut self) -> bool {
        let begins = self.is_synced() && self.unaudited.is_empty();
        if begins {
            self.unaudited = self.cache.entries.keys().cloned().collect();
            self.narrow_watches();
        }
        begins
    }

    /// The next Job with nothing to do, as far as we know. A busy one is only made to think again.
    pub(super) fn next_to_audit(&mut self, may_send: impl Fn(&str) -> bool) -> Option<Key> {
        loop {
            let key = self.unaudited.pop_first()?;
            let Some(entry) = self.cache.entries.get_mut(&key) else { continue };
            // A write that waits for its timer has not been overlooked, even if the clock has stepped.
            let waits = entry.reconciler.timer.is_some()
                && entry.lifecycle().run().is_some_and(Run::has_write_waiting);
            if entry.reconciler.in_flight == 0
                && !waits
                && !self.queue.contains(&key)
                && !self.coverage.awaits_list(&key.namespace)
                && may_send(&key.namespace)
            {
                return Some(key);
            }
            entry.invalidate(Cause::Resync, self.next_id);
            self.queue.push(&key);
        }
    }

    /// Reports a listed Job whose version the watch passed without showing it.
    pub(super) fn check_listed_job(&mut self, job: &Job) {
        let entry = self.cache.entries.get(&Key::of(&job.id));
        if was_missed(job.version, entry.and_then(|entry| entry.version), self.cache.job_watch)
            && !entry.is_some_and(|entry| entry.undecodable)
        {
            self.incidents
                .push(Incident::Repaired(job.id.clone(), "a change of the Job was missed"));
        }
    }

    /// Likewise for a listed pod of a running Job.
    pub(super) fn check_listed_pod(&mut self, pod: &Pod) {
        let cached = self.cache.pod(&pod.uid).map(|cached| cached.version);
        if let Some(entry) = self.cache.entries.get(&Key::owner_of(pod))
            && entry.lifecycle().is_running()
            && was_missed(pod.version, cached, self.cache.horizons.of(&pod.namespace).watch)
            && !self.coverage.awaits_list(&pod.namespace)
            && self.cache.admit(pod, Source::Watch) == Admission::Store
            && !self.cache.is_undecodable(&pod.uid)
        {
            self.incidents
                .push(Incident::Repaired(entry.id.clone(), "a change of a pod was missed"));
        }
    }
}

fn was_missed(listed: Version, cached: Option<Version>, watch: ListWatch) -> bool {
    cached < Some(listed) && watch.has_passed(listed)
}

/// Reconciles a Job that was not queued, first as it stands and then from scratch.
pub(super) fn audit(entry: &mut JobEntry, owned: bool, cx: &mut Context<'_>) -> Option<Step> {
    let (step, fault) = if let Some(step) = entry.reconcile(owned, cx) {
        (step, "the Job had work to do, and no timer for it")
    } else {
        entry.invalidate(Cause::Resync, cx.next_id);
        (entry.reconcile(owned, cx)?, "what was worked out from the Job's pods was stale")
    };
    cx.incidents.push(Incident::Repaired(entry.id.clone(), fault));
    Some(step)
}
