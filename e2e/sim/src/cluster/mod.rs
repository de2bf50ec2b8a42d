//! Kubernetes, as far as the services can tell, and its users.

mod api;
mod collector;
mod evidence;
mod manifest;
mod node;
mod restore;
mod store;
mod users;
mod validation;

pub(crate) use api::{Api, Propagation, owner_of};
pub(crate) use evidence::Body;
pub(crate) use manifest::{OWN_LABEL, TEMPLATE_MEMORY};
pub(crate) use node::{DISRUPTED, FAIL_INDEX_CODE, FAIL_JOB_CODE, IGNORED_CODE, PodStep, REJECTED};
pub(crate) use restore::Snapshot;
pub(crate) use store::{Entry, Store, number_of};
pub(crate) use validation::{PINNED_START_TIME, validate};

use crate::{
    trace::{self, log},
    world::World,
};

/// Objects are numbered in the order of their creation. The number ends each one's UID.
pub(crate) type JobId = usize;
pub(crate) type PodId = usize;

impl World {
    /// Tells whoever reacts to the API server what was written in this step.
    pub(crate) fn spread_changes(&mut self) {
        let mut changed = false;
        while let Some(Entry { id, object, deleted }) = self.api.jobs.next_unseen() {
            log!(self, "api", "{}{}", trace::job(&object), if deleted { " GONE" } else { "" });
            if deleted || object.deleting {
                self.call_collector(id);
            }
            changed = true;
        }
        while let Some(Entry { id, object, deleted }) = self.api.pods.next_unseen() {
            log!(self, "api", "{}{}", trace::pod(&object), if deleted { " GONE" } else { "" });
            if let Some(job) = owner_of(&object).filter(|job| self.api.is_leaving(*job)) {
                self.call_collector(job);
            }
            self.oracle.pods[id].gone = deleted;
            self.oracle.pods[id].first_deleted_at =
                self.oracle.pods[id].first_deleted_at.or(object.deleted_at);
            self.node_sees(id, &object);
            changed = true;
        }
        if changed {
            self.wake_watches();
            self.live().collect::<Vec<_>>().into_iter().for_each(|pid| self.expect_sweep(pid));
        }
    }
}
