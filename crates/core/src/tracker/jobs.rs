//! Routing the watch of Jobs, and the Jobs that replies show.

use jiff::Timestamp;
use jobwright_model::{BUILT_IN_CONTROLLER, CONTROLLER, Change, ListWatch, Version};

use super::state::Tracker;
use crate::{
    cache::Key,
    job::Job,
    notice::{Count, Notice},
    reconcile::{entry::Reconciler, lifecycle::End},
};

impl Tracker {
    /// Takes the next change from the watch of all Jobs.
    pub fn on_job(&mut self, change: Change<Job>, now: Timestamp) {
        self.queue.now = now;
        self.new_jobs.watch_began();
        let before = self.cache.job_watch;
        self.cache.job_watch.observe(&change);
        match change {
            Change::ListBegan => {}
            Change::Listed(job) => {
                let key = Key::of(&job.id);
                self.check_listed_job(&job);
                self.store_job(job, false, now);
                self.cache.entries.entry(key).and_modify(|entry| entry.listed = before.mark());
            }
            Change::ListEnded(version) => self.end_job_list(before, version, now),
            Change::Applied(job) => {
                let is_new = self.new_jobs.vouches_for(job.version);
                self.store_job(job, is_new, now);
            }
            Change::Deleted(job) => {
                let key = Key::of(&job.id);
                // Its last state may show a write of ours whose reply was lost.
                self.store_job(job, false, now);
                self.remove_job(&key, now);
            }
        }
    }

    /// Takes a Job from the reply to a read.
    pub(super) fn learn_job(&mut self, job: Job, now: Timestamp) {
        let key = Key::of(&job.id);
        if self.cache.job_is_deleted(&key, job.version) {
            self.remove_job(&key, now);
        } else {
            self.store_job(job, false, now);
        }
    }

    fn store_job(&mut self, job: Job, is_new: bool, now: Timestamp) {
        let key = Key::of(&job.id);
        let entry = self.cache.entry(&job.id, || Reconciler::new(&job.id, now));
        let before = (entry.lifecycle().is_running(), entry.lifecycle().end());
        if let Some(controller) = job.spec.managed_by.clone()
            && entry.version.is_none()
            && ![CONTROLLER, BUILT_IN_CONTROLLER].contains(&controller.as_str())
        {
            self.notices.push(Notice::Count(Count::ExternalJob { controller }));
        }
        let is_new = is_new && key.is_owned(&self.assignment);
        let after = self.with_entry(&key, now, |entry, cx| {
            entry.observe(job, is_new, cx);
            (entry.lifecycle().is_running(), entry.lifecycle().end())
        });
        self.queue.push(&key);
        match after.filter(|after| *after != before) {
            Some((true, _)) => self.introduce(&key),
            Some((_, Some(End::Foreign))) => {
                let scope = self.config.scope;
                self.drop_pods(&key, |tracked| !tracked.pod.is_held_in(scope));
            }
            _ => {}
        }
    }

    pub(super) fn remove_job(&mut self, key: &Key, now: Timestamp) {
        self.with_entry(key, now, |entry, cx| entry.observe_deletion(cx));
        self.queue.push(key);
    }

    fn end_job_list(&mut self, before: ListWatch, version: Version, now: Timestamp) {
        let unlisted = self.cache.entries.iter().filter(|(_, entry)| {
            !before.is_current(entry.listed)
                && entry.version.is_some_and(|cached| cached <= version)
        });
        for key in unlisted.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.remove_job(&key, now);
        }
        // No status may be newer than the first view of its pods. So they are listed after Jobs,
        // and consistently: all at once, or else those of each Job that has a status.
        if !before.is_synced() {
            let may_be_cached = self.coverage.most_own.is_some();
            self.relist_pods(may_be_cached && !self.is_one_list_cheaper(|_| true));
        }
        self.check_list_end(before, version);
    }
}
