//! What each process has been shown, and that its cache never falls behind itself.

use std::{collections::BTreeMap, rc::Rc};

use jobwright_core::{Job, Pod, Reply, RequestId, Tracker};
use jobwright_model::{Assignment, Change, Version};

use super::{Oracle, Origin, Step, has_stopped, metrics::Meters};
use crate::{
    cluster::{JobId, PodId, number_of},
    report::{Check, ensure},
    services::Pid,
};

#[derive(Default)]
pub(super) struct View {
    pub(super) started: Step,
    /// Each division of the work that it was given.
    assignments: Vec<(Step, Assignment)>,
    pub(super) jobs: Vec<Cached>,
    pods: Vec<Cached>,
    sights: Vec<Sight>,
    pub(super) meters: Meters,
    /// Its accepted status writes that it has not heard of, by request.
    pub(super) unheard: BTreeMap<RequestId, super::metrics::Unheard>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cached {
    /// The highest version that the cache has had.
    pub(super) version: Version,
    deleted: bool,
}

/// When a process was first shown a pod at all, stopped, and ended.
#[derive(Debug, Clone, Copy, Default)]
struct Sight([Option<Step>; 3]);

#[derive(Debug, Clone, Copy)]
pub(super) enum Seen {
    AtAll,
    Stopped,
    Ended,
}

impl Oracle {
    pub(crate) fn process_started(&mut self) {
        self.views.push(View { started: self.step, ..View::default() });
        self.grow_views();
    }

    pub(super) fn grow_views(&mut self) {
        for view in &mut self.views {
            view.jobs.resize(self.jobs.len(), Cached::default());
            view.pods.resize(self.pods.len(), Cached::default());
            view.sights.resize(self.pods.len(), Sight::default());
        }
    }

    pub(crate) fn assigned(&mut self, pid: Pid, assignment: &Assignment) {
        self.views[pid].assignments.push((self.step, assignment.clone()));
    }

    /// Whether a process believed itself the owner of a Job at that step.
    pub(super) fn owned(&self, pid: Pid, job: JobId, step: Step) -> bool {
        let mut assignments = self.views[pid].assignments.iter();
        assignments
            .rfind(|(since, _)| *since <= step)
            .is_some_and(|(_, then)| then.owns(&self.jobs[job].uid))
    }

    /// Whether the sender of a request had seen this of a pod by then.
    pub(super) fn had_seen(&self, origin: Origin, pod: PodId, seen: Seen) -> bool {
        self.views[origin.pid].sights[pod].0[seen as usize].is_some_and(|step| step <= origin.step)
    }

    pub(crate) fn job_watched(&mut self, pid: Pid, change: &Change<Rc<Job>>) {
        match change {
            Change::Listed(job) | Change::Applied(job) => self.job_shown(pid, job),
            Change::Deleted(job) => self.views[pid].jobs[number_of(&job.id.uid)].deleted = true,
            Change::ListBegan | Change::ListEnded(_) => {}
        }
    }

    pub(crate) fn pod_watched(&mut self, pid: Pid, change: &Change<Rc<Pod>>) {
        match change {
            Change::Listed(pod) | Change::Applied(pod) => self.pod_shown(pid, pod),
            Change::Deleted(_) | Change::ListBegan | Change::ListEnded(_) => {}
        }
    }

    /// A process has been shown a pod's deletion, and has no reason to doubt it.
    pub(crate) fn pod_deletion_shown(&mut self, pid: Pid, pod: PodId) {
        self.views[pid].pods[pod].deleted = true;
    }

    pub(crate) fn replied(&mut self, pid: Pid, request: RequestId, reply: &Reply) {
        match reply {
            Reply::Pod(pod) => self.pod_shown(pid, pod),
            Reply::Pods(pods, _) => pods.iter().for_each(|pod| self.pod_shown(pid, pod)),
            Reply::Written(receipt) if receipt.uid.starts_with('p') => {
                let sight = &mut self.views[pid].sights[number_of(&receipt.uid)];
                sight.0[Seen::AtAll as usize].get_or_insert(self.step);
            }
            Reply::Written(_) => self.write_acknowledged(pid, request),
            Reply::Job(_) | Reply::Done | Reply::Failed(_) => {}
        }
    }

    fn pod_shown(&mut self, pid: Pid, pod: &Pod) {
        let sight = &mut self.views[pid].sights[number_of(&pod.uid)];
        for (first, shown) in sight.0.iter_mut().zip([true, has_stopped(pod), pod.has_ended()]) {
            *first = first.or(shown.then_some(self.step));
        }
    }

    pub(crate) fn check_cache(&mut self, pid: Pid, tracker: &Tracker) -> Check {
        let view = &mut self.views[pid];
        for (uid, version) in tracker.cached_versions() {
            let objects = if uid.as_bytes()[0] == b'j' { &mut view.jobs } else { &mut view.pods };
            let cached = &mut objects[number_of(uid)];
            let before = std::mem::replace(&mut cached.version, version);
            ensure!(
                CacheMovesForward,
                before <= version,
                "{uid} went from v{before} to v{version}"
            );
            ensure!(CacheMovesForward, !cached.deleted, "{uid} is cached after its deletion");
        }
        Ok(())
    }
}
