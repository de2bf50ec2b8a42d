//! The way in for all that concerns one Job: a new version, a reply, or leave to send a request.

use std::time::Duration;

use jiff::Timestamp;
use jobwright_events::JobRef;
use jobwright_model::{ApiError, ObjectRef, Scope, after, policy::Policies};

use super::{
    context::{Context, Timer},
    lifecycle::{End, Lifecycle},
    pod_writes::PodWrites,
    run::Run,
    single_flight::SingleFlight,
    stale::Cause,
    step::{Learned, MAX_IN_FLIGHT, Purpose, Step},
};
use crate::{
    cache::Entry,
    decide::pod_write,
    job::Job,
    pod::{Finalizers, Pod},
    request::{Reply, Request, RequestId},
};

/// How long the watch of Jobs is given to show a Job whose pods have come and gone.
const LINGER: Duration = Duration::from_mins(2);

pub(crate) type JobEntry = Entry<Reconciler>;

pub(crate) struct Reconciler {
    pub(crate) lifecycle: Lifecycle,
    pub(crate) pod_writes: PodWrites,
    pub(crate) in_flight: usize,
    pub(crate) timer: Option<(Timestamp, Timer)>,
    known_since: Timestamp,
    lookup: SingleFlight,
    /// The Job's own `prune-succeeded-pods`, which still applies once it has finished.
    prune: Option<bool>,
}

impl Reconciler {
    pub(crate) fn new(id: &JobRef, now: Timestamp) -> Self {
        Self {
            lifecycle: if id.uid.is_empty() { Lifecycle::Orphans } else { Lifecycle::Unknown },
            pod_writes: PodWrites::default(),
            in_flight: 0,
            timer: None,
            known_since: now,
            lookup: SingleFlight::default(),
            prune: None,
        }
    }
}

impl JobEntry {
    pub(crate) fn lifecycle(&self) -> &Lifecycle {
        &self.reconciler.lifecycle
    }

    pub(crate) fn run_mut(&mut self) -> Option<&mut Run> {
        self.reconciler.lifecycle.run_mut()
    }

    pub(crate) fn invalidate(&mut self, cause: Cause, now: RequestId) {
        match self.reconciler.lifecycle.run_mut() {
            Some(run) => run.stale.note(cause, &mut self.pods, now),
            None if cause.unsettles_roles() => self.pods.touch_all(),
            None => {}
        }
    }

    /// Takes the Job's own word for its name.
    pub(crate) fn identify(&mut self, id: &JobRef) {
        if self.id.name != id.name {
            // A pod named its owner wrongly, so looking that name up proved nothing.
            self.reconciler.lifecycle = Lifecycle::Unknown;
        }
        self.id = id.clone();
    }

    /// Takes a version of the Job. `is_new` says that, if we have not seen the Job before, no other
    /// replica should have run it either.
    pub(crate) fn observe(&mut self, mut job: Job, is_new: bool, cx: &mut Context<'_>) {
        if Some(job.version) < self.version {
            return;
        }
        job.abridge_template();
        self.undecodable = false;
        self.identify(&job.id);
        let end = End::of(&job, cx.config.scope);
        let was_unseen = self.version.replace(job.version).is_none();
        let prune = job.policy.prune_succeeded_pods;
        if std::mem::replace(&mut self.reconciler.prune, prune) != prune {
            self.invalidate(Cause::PolicyChanged, cx.next_id);
        }
        let mut new = None;
        if let Some(run) = self.reconciler.lifecycle.run_mut() {
            run.observe(job, &mut self.pods, cx);
        } else if end.is_none() || job.is_held_for_its_record() {
            let untouched = is_new && was_unseen && !self.pods.take_changes().any_removed;
            new = Some(Box::new(Run::new(job, untouched, cx)));
            self.invalidate(Cause::LifecycleChanged, cx.next_id);
        }
        self.advance(end, new, cx);
    }

    /// The watch, or a list, has shown that the Job is deleted.
    pub(crate) fn observe_deletion(&mut self, cx: &Context<'_>) {
        self.version = None;
        self.advance(Some(End::Deleted), None, cx);
    }

    fn advance(&mut self, end: Option<End>, new: Option<Box<Run>>, cx: &Context<'_>) {
        if self.reconciler.lifecycle.advance(end, new, self.version.is_some()) {
            self.invalidate(Cause::LifecycleChanged, cx.next_id);
        }
    }

    /// The one request that matters most now. `owned` says that the Job is in this replica's share.
    pub(crate) fn reconcile(&mut self, owned: bool, cx: &mut Context<'_>) -> Option<Step> {
        if self.reconciler.in_flight >= MAX_IN_FLIGHT {
            return None;
        }
        match &mut self.reconciler.lifecycle {
            Lifecycle::Closing(end, run) => {
                let end = *end;
                let writable = owned && end != End::Deleted && !self.undecodable;
                if let Some(step) = run.close(writable, cx) {
                    return Some(step);
                }
                // Giving up a record may have been the last thing left to do.
                self.advance(Some(end), None, cx);
            }
            Lifecycle::Running(run) if !owned => run.stand_by(),
            _ => {}
        }
        if let Some(step) = self.reread(cx) {
            return Some(step);
        }
        if !owned {
            self.invalidate(Cause::NotFollowed, cx.next_id);
        }
        if !owned || self.is_unreadable() {
            return None;
        }
        let Reconciler { lifecycle, pod_writes, .. } = &mut self.reconciler;
        match lifecycle {
            Lifecycle::Running(run) => run.reconcile(&mut self.pods, pod_writes, cx),
            Lifecycle::Unknown => self.look_for_job(cx),
            _ => self.free_pods(cx),
        }
    }

    /// Whether the Job or one of its pods cannot be read, so that anything we did would be a guess.
    pub(crate) fn is_unreadable(&self) -> bool {
        !matches!(self.lifecycle(), Lifecycle::Orphans)
            && self.lifecycle().end().is_none_or(|end| end == End::Finished)
            && (self.undecodable || !self.pods.undecodable.is_empty())
    }

    /// Reads again what could not be decoded. The fault may have been on the way to us, and no
    /// new version need ever come.
    fn reread(&mut self, cx: &mut Context<'_>) -> Option<Step> {
        let mut pods = self.pods.undecodable.keys().filter_map(|uid| self.pods.tracked.cached(uid));
        let step = match pods.next().map(|tracked| &tracked.pod) {
            Some(Pod { namespace, name, uid, .. }) => Step {
                request: Request::GetPod { namespace: namespace.clone(), name: name.clone() },
                purpose: Purpose::RereadPod(uid.clone()),
            },
            None if self.is_unreadable() => Step::read_job(&self.id),
            None => return None,
        };
        self.reconciler.lookup.begin(cx).then_some(step)
    }

    /// A finalizer comes off only on proof that the pod's Job is gone.
    fn look_for_job(&mut self, cx: &mut Context<'_>) -> Option<Step> {
        self.invalidate(Cause::NotFollowed, cx.next_id);
        let managed = Finalizers::managed_in(cx.config.scope);
        let holds_pods = self.pods.tracked.iter().any(|tracked| tracked.held_by(managed).any());
        (holds_pods && self.reconciler.lookup.begin(cx)).then(|| Step::read_job(&self.id))
    }

    /// Whether its succeeded pods are to be deleted.
    pub(crate) fn prunes(&self, inherited: &Policies) -> bool {
        self.reconciler.prune.or(inherited.prune_succeeded_pods) == Some(true)
    }

    fn free_pods(&mut self, cx: &mut Context<'_>) -> Option<Step> {
        let end = self.lifecycle().end();
        let scope = if end == Some(End::Foreign) { Scope::Claimed } else { cx.config.scope };
        let managed = Finalizers::managed_in(scope);
        let prune = self.prunes(&cx.inherited);
        for uid in self.pods.take_changes().touched {
            let write = self.pods.tracked.get(&uid).and_then(|tracked| match end {
                Some(End::Finished) => pod_write::after_finish(&self.id, tracked, managed, prune),
                Some(End::Foreign | End::Deleted) => pod_write::without_job(tracked, managed),
                None => pod_write::for_orphan(tracked, managed),
            });
            self.reconciler.pod_writes.set(&uid, write);
        }
        self.reconciler.pod_writes.next(&self.id, &mut self.pods, managed, cx)
    }

    /// Takes the reply to one of its requests.
    pub(crate) fn answered(
        &mut self,
        id: RequestId,
        purpose: Purpose,
        reply: Reply,
        cx: &mut Context<'_>,
    ) -> Learned {
        self.reconciler.in_flight -= 1;
        let job_is_gone = self.end_lookup(&purpose, &reply, cx);
        let mut end = self.lifecycle().end();
        let learned = match (purpose, reply, self.reconciler.lifecycle.run_mut()) {
            (Purpose::RereadPod(uid), Reply::Pod(pod), _) if pod.uid == uid => Learned::Pod(pod),
            (Purpose::WritePod(sent), reply, _) => {
                let JobRef { namespace, name, uid } = &self.id;
                let is_ours = self.lifecycle().is_running() || end == Some(End::Finished);
                let job = is_ours.then(|| ObjectRef::job(namespace, name, uid));
                self.reconciler.pod_writes.answered(&sent, &reply, &mut self.pods, job, cx);
                self.invalidate(Cause::PodsChanged, cx.next_id);
                Learned::Nothing
            }
            (purpose, reply, Some(run)) => {
                let learned = run.answered(id, purpose, reply, &mut self.pods, cx);
                self.version = self.version.map(|version| version.max(run.job.version));
                end = End::of(&run.job, cx.config.scope);
                learned
            }
            (_, Reply::Job(job), None) => Learned::Job(job),
            (_, _, None) => Learned::Nothing,
        };
        if job_is_gone {
            self.advance(Some(End::Deleted), None, cx);
            return Learned::Nothing;
        }
        if self.lifecycle().run().is_some() {
            self.advance(end, None, cx);
        }
        learned
    }

    /// Tells whether the reply proves that the Job is gone.
    fn end_lookup(&mut self, purpose: &Purpose, reply: &Reply, cx: &mut Context<'_>) -> bool {
        let lookup = &mut self.reconciler.lookup;
        match (purpose, reply) {
            (Purpose::ReadJob, _) => lookup.end_read("read_job", reply, cx),
            // If the pod is gone, the watch will say so. Until then we go on asking, slowly.
            (Purpose::RereadPod(uid), Reply::Pod(pod)) if pod.uid != *uid => {
                let gone = Reply::Failed(ApiError::answer(404, "another pod has its name"));
                lookup.end("read_pod", &gone, cx);
            }
            (Purpose::RereadPod(_), _) => lookup.end("read_pod", reply, cx),
            _ => {}
        }
        match (purpose, reply) {
            (Purpose::ReadJob, Reply::Failed(error)) => error.is_not_found(),
            (Purpose::ReadJob, Reply::Job(job)) => job.id.uid != self.id.uid,
            _ => false,
        }
    }

    /// Whether there is nothing left to remember.
    pub(crate) fn is_over(&self, cx: &mut Context<'_>) -> bool {
        let Reconciler { lifecycle, in_flight, known_since, .. } = &self.reconciler;
        let lingers = matches!(lifecycle, Lifecycle::Unknown);
        self.version.is_none()
            && lifecycle.run().is_none()
            && *in_flight == 0
            && self.pods.is_empty()
            && (!lingers || cx.reached(Timer::Forget, after(*known_since, LINGER)))
    }
}
