//! Jobs and pods that exist but cannot be read. Their Job stands still until they can.

use jiff::Timestamp;
use jobwright_events::JobRef;
use jobwright_model::{Change, Decoded, Event, ObjectRef, meta::Metadata};
use smol_str::SmolStr;

use super::state::Tracker;
use crate::{
    cache::{Key, Source},
    job::Job,
    notice::Notice,
    pod::Pod,
    reconcile::entry::Reconciler,
};

impl Tracker {
    /// Like [`Self::on_job`], for a watch that also tells of the Jobs that it cannot decode.
    pub fn on_decoded_job(&mut self, change: Change<Decoded<Job>>, now: Timestamp) {
        let (watched, deleted) = origin(&change);
        let object = match change.transpose() {
            Ok(change) => return self.on_job(change, now),
            Err(object) => object,
        };
        let Metadata { namespace, name, uid, resource_version: version, .. } = *object.metadata;
        let id = JobRef { namespace, name, uid };
        let key = Key::of(&id);
        if watched {
            self.cache.job_watch.advance(version);
        }
        let mark = self.cache.job_watch.mark();
        if id.uid.is_empty() {
            return;
        }
        if deleted {
            return self.remove_job(&key, now);
        }
        let entry = self.cache.entry(&id, || Reconciler::new(&id, now));
        entry.listed = mark;
        if entry.version.is_none() {
            entry.identify(&id);
        }
        if entry.version < Some(version) {
            (entry.version, entry.undecodable) = (Some(version), true);
            self.report(&key, "the Job", &object.cause);
        }
    }

    /// Like [`Self::on_pod`], for a watch that also tells of the pods that it cannot decode.
    pub fn on_decoded_pod(&mut self, change: Change<Decoded<Pod>>, now: Timestamp) {
        self.on_decoded_pod_from(None, change, now);
    }

    /// The same, for a watch that [`WatchOrder::Open`](super::WatchOrder::Open) has started.
    pub fn on_pod_in(&mut self, namespace: &SmolStr, change: Change<Decoded<Pod>>, now: Timestamp) {
        if self.coverage.has_own_watch(namespace) {
            self.on_decoded_pod_from(Some(namespace), change, now);
        }
    }

    fn on_decoded_pod_from(
        &mut self,
        own: Option<&SmolStr>,
        change: Change<Decoded<Pod>>,
        now: Timestamp,
    ) {
        let (watched, deleted) = origin(&change);
        let object = match change.transpose() {
            Ok(change) => return self.on_pod_from(own, change, now),
            Err(object) => object,
        };
        let outline = Pod::outline(*object.metadata);
        let (uid, version, what) =
            (outline.uid.clone(), outline.version, format!("pod {}", outline.name));
        if deleted {
            return self.on_pod_from(own, Change::Deleted(outline), now);
        }
        if watched {
            self.advance_to(own, version);
        }
        if !self.speaks_for(own, &outline.namespace) {
            return;
        }
        let cached = self.cache.pod(&uid).map(|cached| cached.version);
        // Its outline keeps its place, and is enough to free it should its Job be deleted.
        if cached.is_none() && !uid.is_empty() {
            self.take_pod(outline, Source::Watch, now);
        }
        self.note_listed(own, &uid);
        let Some(entry) = self.cache.owner_mut(&uid) else { return };
        let key = Key::of(&entry.id);
        if cached < Some(version) {
            entry.pods.undecodable.insert(uid, version);
            self.report(&key, &what, &object.cause);
        }
    }

    fn report(&mut self, key: &Key, what: &str, cause: &str) {
        self.queue.push(key);
        if let Some(entry) = self.cache.entries.get(key).filter(|entry| entry.is_unreadable()) {
            let JobRef { namespace, name, uid } = &entry.id;
            let message = format!(
                "Jobwright cannot read {what}, and leaves the Job alone until it can: {cause}"
            );
            let event = Event::warning(ObjectRef::job(namespace, name, uid), "Unreadable", message);
            self.notices.push(Notice::Event(event.once()));
        }
    }
}

/// Whether a change comes from the watch and not from its list, and whether it is a deletion.
fn origin<T>(change: &Change<T>) -> (bool, bool) {
    (!matches!(change, Change::Listed(_)), matches!(change, Change::Deleted(_)))
}
