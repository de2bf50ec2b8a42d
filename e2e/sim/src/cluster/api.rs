//! The API server's rules for storing and deleting.

use std::rc::Rc;

use jobwright_core::{
    Job, Pod, PodChange, PodPatch,
    pod::{Finalizers, Owner},
};
use jobwright_model::{ApiError, Uid, Version};
use smol_str::format_smolstr;

use super::{Body, JobId, PodId, Store, number_of};
use crate::{
    dice::Dice,
    time::{Millis, SECOND, stored},
};

pub(super) const FOREGROUND: &str = "foregroundDeletion";
pub(super) const ORPHAN: &str = "orphan";
const GRACE: Millis = 2 * SECOND;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Default)]
pub(crate) struct Api {
    pub(crate) revision: Version,
    pub(crate) jobs: Store<Job>,
    pub(crate) pods: Store<Pod>,
    /// What the node has taken on of each pod.
    pub(super) kubelet: Vec<super::node::Duties>,
    pub(crate) bodies: Vec<Rc<Body>>,
}

impl Api {
    fn next_version(&mut self) -> Version {
        self.revision.0 += 1;
        self.revision
    }

    pub(crate) fn find_job(&self, namespace: &str, name: &str) -> Result<JobId, ApiError> {
        let mut jobs = self.jobs.iter();
        let found = jobs.find(|(_, job)| job.id.name == name && job.id.namespace == namespace);
        found.map(|(id, _)| id).ok_or_else(|| ApiError::answer(404, "no such Job"))
    }

    pub(crate) fn find_pod(&self, namespace: &str, name: &str) -> Result<PodId, ApiError> {
        let found =
            self.pods.iter().find(|(_, pod)| pod.name == name && pod.namespace == namespace);
        found.map(|(id, _)| id).ok_or_else(|| ApiError::answer(404, "no such pod"))
    }

    /// Whether a Job is gone or being deleted.
    pub(crate) fn is_leaving(&self, job: JobId) -> bool {
        self.jobs.get(job).is_none_or(|job| job.deleting)
    }

    pub(crate) fn pods_of(&self, job: JobId) -> impl Iterator<Item = (PodId, &Pod)> {
        let owned = self.pods.iter().filter(move |(_, pod)| owner_of(pod) == Some(job));
        owned.map(|(id, pod)| (id, &**pod))
    }

    pub(super) fn add_job(&mut self, mut job: Job) {
        job.version = self.next_version();
        self.jobs.push(self.jobs.count(), job, false);
    }

    pub(crate) fn add_pod(
        &mut self,
        mut pod: Pod,
        body: Body,
        now: Millis,
        dice: &mut Dice,
    ) -> PodId {
        if body != Body::default() {
            body.restate(&mut pod, None);
        }
        self.bodies.push(body.into());
        let id = self.pods.count();
        let (uid, version, created_at) = (uid('p', id, dice), self.next_version(), stored(now));
        self.pods.push(id, Pod { uid, version, created_at, finished_at: created_at, ..pod }, false);
        id
    }

    /// Returns the version in the reply. An update that removes the last finalizer of a deleted
    /// object is never stored: the reply has the old version, and watches show the old content.
    pub(crate) fn edit_job(&mut self, id: JobId, edit: impl FnOnce(&mut Job)) -> Version {
        let old = self.jobs.last(id).clone();
        let mut job = Job::clone(&old);
        edit(&mut job);
        job.version = self.next_version();
        if job.deleting && job.finalizers.is_empty() {
            self.jobs.push(id, Job { version: job.version, ..Job::clone(&old) }, true);
            return old.version;
        }
        if job.status.finished().is_some() {
            // As decoding does.
            job.spec.template = None;
        }
        self.jobs.push(id, job, false);
        self.revision
    }

    /// Like [`Self::edit_job`]. A pod on a node also stays until that has stopped it.
    pub(crate) fn edit_pod(&mut self, id: PodId, edit: impl FnOnce(&mut Pod)) -> Version {
        let old = self.pods.last(id).clone();
        let mut pod = Pod::clone(&old);
        edit(&mut pod);
        let stopped = pod.grace_ends_at() == pod.deleted_at
            || pod.node.is_none()
            || old.has_ended() && !self.kubelet[id].stopping;
        if pod.deleted_at.is_some() && stopped && !pod.finalizers.any() {
            let (version, deleted_at) = (self.next_version(), pod.deleted_at);
            self.pods.push(id, Pod { version, deleted_at, ..Pod::clone(&old) }, true);
            return old.version;
        }
        if pod == *old {
            return old.version;
        }
        pod.version = self.next_version();
        self.pods.push(id, pod, false);
        self.revision
    }

    pub(crate) fn delete_job(&mut self, id: JobId, propagation: Propagation) {
        self.edit_job(id, |job| {
            job.generation += u64::from(!job.deleting);
            job.deleting = true;
            job.finalizers.retain(|finalizer| finalizer != FOREGROUND && finalizer != ORPHAN);
            job.finalizers.extend(match propagation {
                Propagation::Background => None,
                Propagation::Foreground => Some(FOREGROUND.into()),
                Propagation::Orphan => Some(ORPHAN.into()),
            });
        });
    }

    pub(crate) fn delete_pod(&mut self, id: PodId, now: Millis) {
        let body = self.bodies[id].clone();
        self.edit_pod(id, |pod| {
            if pod.deleted_at.is_none() {
                if !pod.has_ended() {
                    pod.finished_at = stored(now);
                }
                let grace = if pod.has_ended() || pod.node.is_none() { 0 } else { GRACE };
                pod.deleted_at = Some(stored(now));
                body.restate(pod, Some(stored(now + grace)));
            }
        });
    }

    /// Ends a deleted pod's grace period. Newer API servers also move the time of its deletion.
    pub(crate) fn force_delete_pod(&mut self, id: PodId, moved_to: Option<Millis>) {
        let body = self.bodies[id].clone();
        self.edit_pod(id, |pod| {
            if pod.grace_ends_at() != pod.deleted_at {
                pod.deleted_at = moved_to.map(stored).or(pod.deleted_at);
                body.restate(pod, pod.deleted_at);
            }
        });
    }

    /// The pod that a patch is for, if its preconditions hold.
    pub(crate) fn admit_patch(&self, patch: &PodPatch) -> Result<PodId, ApiError> {
        let id = self.find_pod(&patch.namespace, &patch.name)?;
        let pod = self.pods.last(id);
        precondition(patch.version.is_none_or(|version| version == pod.version))?;
        if pod.uid != patch.uid {
            let causes = vec!["metadata.uid".to_owned()];
            return Err(ApiError { causes, ..ApiError::answer(422, "field is immutable") });
        }
        Ok(id)
    }

    pub(crate) fn patch_pod(&mut self, id: PodId, change: &PodChange) -> Version {
        self.edit_pod(id, |pod| match change {
            PodChange::Release(finalizers) => release(pod, *finalizers),
            PodChange::Disown(finalizers, owner) => {
                release(pod, *finalizers);
                if pod.belongs_to(owner) {
                    pod.owner = Owner::Nobody;
                }
            }
            PodChange::Adopt(finalizers, job) => {
                pod.finalizers = *finalizers;
                pod.owner = Owner::Job { name: job.name.clone(), uid: job.uid.clone() };
            }
            PodChange::Mark(mark) => pod.gates.mark = Some(*mark),
        })
    }

    pub(crate) fn admit_deletion(
        stored: (&Uid, Version),
        uid: &Uid,
        version: Option<Version>,
    ) -> Result<(), ApiError> {
        precondition(stored.0 == uid && version.is_none_or(|version| version == stored.1))
    }
}

fn precondition(holds: bool) -> Result<(), ApiError> {
    holds.then_some(()).ok_or_else(|| ApiError::answer(409, "a precondition failed"))
}

fn release(pod: &mut Pod, finalizers: Finalizers) {
    if pod.finalizers.and(finalizers).any() {
        pod.finalizers = Finalizers::default();
    }
}

pub(super) fn uid(kind: char, number: usize, dice: &mut Dice) -> Uid {
    let [first, second] = [(); 2].map(|()| char::from(dice.pick(b"abcdefghkmnrstuvwxyz")));
    format_smolstr!("{kind}{first}{second}{number}")
}

pub(crate) fn owner_of(pod: &Pod) -> Option<JobId> {
    match &pod.owner {
        Owner::Job { uid, .. } => Some(number_of(uid)),
        Owner::Nobody | Owner::Other => None,
    }
}
