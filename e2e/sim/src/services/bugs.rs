//! Bugs that are planted to show that the faults reach them and that the oracle notices.
//!
//! Each stands between the real tracker and the world, and makes the two of them behave as a
//! tracker with that bug does. So none depends on how the tracker is written.

use std::collections::{BTreeMap, BTreeSet};

use jobwright_core::{
    Count, Job, Pod, PodChange, PodPatch, Reply, Request, RequestId, Tracker,
    pod::{Phase, Restarts},
};
use jobwright_model::{Change, Decoded, Uid};

use super::{Ask, Logic, Pid, Purpose};
use crate::{
    cluster::number_of,
    report::Check,
    time::{Millis, span},
    world::World,
};

/// A bug to plant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bug {
    /// An older version of a Job replaces the cached one.
    CacheGoesBack,
    /// An ended pod's finalizer is removed before the status write.
    ReleasesFirst,
    /// Counters rise when a status write is sent, not when it is accepted.
    CountsWhenSent,
    /// A 404 to a status write is taken as proof that the Job is gone.
    BelievesNotFound,
    /// A Job that cannot be decoded is left out of its list.
    SkipsUndecodable,
    /// A pod that is Pending again is taken for one that never started.
    ForgetsThatPodRan,
    /// Retries wait for a scheduler, however long NATS is away.
    NoRetryFallback,
    /// 429s in one Namespace pause the requests of all.
    OneWindowForAll,
    /// A replica that never syncs takes a share.
    UnsyncedTakesShare,
    /// A restore of etcd goes unnoticed.
    IgnoresRestore,
    /// Nothing looks for the pods that lost their label unseen.
    NeverSweeps,
}

/// The planted bug, if any, and what it remembers.
#[derive(Default)]
pub(crate) struct Planted {
    pub(crate) bug: Option<Bug>,
    status_writes: BTreeMap<(Pid, RequestId), Uid>,
    have_run: BTreeSet<Uid>,
    paused_until: BTreeMap<Pid, Millis>,
}

impl World {
    pub(crate) fn has(&self, bug: Bug) -> bool {
        self.planted.bug == Some(bug)
    }

    fn tamper(&mut self, pid: Pid, act: impl FnOnce(&mut Tracker, jiff::Timestamp)) {
        let now = self.clock(pid);
        if let Logic::Tracker(tracker) = &mut self.processes[pid].logic {
            act(tracker, now);
        }
    }

    /// Tells whether the tracker gets this change.
    pub(super) fn bug_sees_job(&mut self, pid: Pid, change: &Change<Decoded<Job>>) -> bool {
        if let (Some(Bug::CacheGoesBack), Change::Applied(Ok(job))) = (self.planted.bug, change) {
            self.tamper(pid, |tracker, now| {
                if tracker
                    .cached_versions()
                    .any(|(uid, has)| *uid == job.id.uid && has > job.version)
                {
                    tracker.on_job(Change::Deleted(job.clone()), now);
                }
            });
        }
        !(self.has(Bug::SkipsUndecodable) && matches!(change, Change::Listed(Err(_))))
    }

    pub(super) fn bug_sees_pod(&mut self, pid: Pid, change: &mut Change<Decoded<Pod>>) -> Check {
        let Change::Applied(Ok(pod)) = change else { return Ok(()) };
        match self.planted.bug {
            Some(Bug::ReleasesFirst) if pod.has_ended() && pod.finalizers.any() => {
                let Pod { namespace, name, uid, finalizers, .. } = pod.clone();
                let change = PodChange::Release(finalizers);
                let patch = PodPatch { namespace, name, uid, version: None, change };
                return self.call(pid, Purpose::Prompt, Ask::Request(Request::PatchPod(patch)));
            }
            Some(Bug::ForgetsThatPodRan) if pod.phase == Phase::Running => {
                self.planted.have_run.insert(pod.uid.clone());
            }
            Some(Bug::ForgetsThatPodRan)
                if pod.phase == Phase::Pending && self.planted.have_run.remove(&pod.uid) =>
            {
                pod.restarts = Restarts::default();
                self.tamper(pid, |tracker, now| tracker.on_pod(Change::Deleted(pod.clone()), now));
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn bug_sends(&mut self, pid: Pid, purpose: &Purpose, ask: &Ask) {
        let (Purpose::Tracker(id), Ask::Request(Request::WriteStatus(write))) = (purpose, ask)
        else {
            return;
        };
        if self.has(Bug::BelievesNotFound) {
            self.planted.status_writes.insert((pid, *id), write.job.uid.clone());
        }
        if let (Some(Bug::CountsWhenSent), Some((outcome, condition))) =
            (self.planted.bug, write.status.finished())
        {
            let reason = condition.reason.clone();
            self.oracle.counted(pid, &Count::JobFinished { indexed: false, outcome, reason });
        }
    }

    pub(super) fn bug_hears(&mut self, pid: Pid, id: RequestId, reply: &Reply) {
        let error = if let Reply::Failed(error) = reply { Some(error) } else { None };
        if self.has(Bug::OneWindowForAll)
            && let Some(pause) = error.and_then(|error| error.retry_after)
        {
            self.planted.paused_until.insert(pid, self.now + span(pause));
        }
        if let Some(uid) = self.planted.status_writes.remove(&(pid, id))
            && error.is_some_and(jobwright_model::ApiError::is_not_found)
        {
            let job = Job {
                version: jobwright_model::Version::default(),
                ..Job::clone(self.api.jobs.last(number_of(&uid)))
            };
            self.tamper(pid, |tracker, now| tracker.on_job(Change::Deleted(job), now));
        }
    }

    /// How long the bug keeps a process from sending.
    pub(super) fn bug_pause(&self, pid: Pid) -> Option<Millis> {
        Some(self.planted.paused_until.get(&pid)? - self.now).filter(|wait| *wait > 0)
    }
}
