//! A Job that is ours to run: what we know of it, and how far that can be trusted.

use jiff::Timestamp;
use jobwright_model::{Event, Version, policy::Policies};

use super::{
    adoption::Adoption,
    context::Context,
    creator::Creator,
    large_template::LargeTemplate,
    publication::Publication,
    retries::Retries,
    single_flight::SingleFlight,
    stale::{Cause, Stale, Urgency},
    status_writer::{Sent, StatusWriter},
    step::Step,
};
use crate::{
    cache::JobPods,
    decide::{index::RoleIndex, update::StatusUpdate},
    job::{Job, Status},
    lessons::Lessons,
    request::RequestId,
    state::State,
};

pub(crate) struct Run {
    pub(crate) job: Job,
    /// The state as last stored, whole even if the annotation had no room for all of it.
    pub(super) state: State,
    pub(super) lessons: Lessons,
    /// The policy that `by_role` was worked out under.
    pub(super) policy: Policies,
    /// Absent while another replica runs the Job.
    pub(super) by_role: Option<RoleIndex>,
    pub(super) stale: Stale,
    pub(super) reading: SingleFlight,
    pub(super) listing: SingleFlight,
    pub(super) writer: StatusWriter,
    pub(crate) creator: Creator,
    pub(crate) large_template: LargeTemplate,
    pub(crate) retries: Retries,
    pub(crate) adoption: Adoption,
    pub(super) publication: Publication,
    /// Whether the user has been told what is wrong with the Job's annotations and spec.
    pub(super) warned: bool,
    /// What the user has been told of policies that cannot apply to the Job.
    pub(super) misfits: Vec<Event>,
    /// Creates and other pod writes alternate, so that neither starves the other.
    pub(super) create_first: bool,
}

impl Run {
    /// `untouched` says that no other replica should have run the Job yet. If its status agrees,
    /// its first pods need neither a list nor a write.
    pub(super) fn new(job: Job, untouched: bool, cx: &Context<'_>) -> Self {
        let state = job.state();
        let blank = state.is_none() && job.status == Status::default();
        Self {
            state: state.unwrap_or_default().seen_at(cx.now),
            lessons: job.lessons(),
            job,
            policy: Policies::default(),
            by_role: None,
            stale: Stale {
                status: Urgency::Soon,
                pods_since: (!blank).then_some(cx.next_id),
                job_since: (!blank || !untouched).then_some(cx.next_id),
                ..Stale::default()
            },
            reading: SingleFlight::default(),
            listing: SingleFlight::default(),
            writer: StatusWriter::default(),
            creator: Creator::default(),
            large_template: LargeTemplate::default(),
            retries: Retries::default(),
            adoption: Adoption::default(),
            publication: Publication::default(),
            warned: false,
            misfits: Vec::new(),
            create_first: true,
        }
    }

    /// Takes a version of the Job that is not older than the one we have.
    pub(super) fn observe(&mut self, job: Job, pods: &mut JobPods, cx: &mut Context<'_>) {
        let echo = job.version == self.job.version;
        if let Some(sent) = self.writer.recognise(&job) {
            self.accept(sent, job.version, pods, cx);
        }
        let old = std::mem::replace(&mut self.job, job);
        let job = &self.job;
        self.stale.job_version.take_if(|outdated| *outdated < job.version);
        self.warned &= old.problems == job.problems;

        let restamped = !echo && old.state_text != job.state_text;
        let rewritten = old.status != job.status;
        if restamped || (rewritten && !echo) {
            let stored = job.state();
            let is_ours = |stored: &State| stored.writer == cx.config.writer;
            if restamped || !stored.as_ref().is_some_and(is_ours) {
                self.stale.note(Cause::OtherWriter, pods, cx.next_id);
            }
            // A stamp of ours is never newer than our memory, and a missing one says nothing.
            if let Some(stored) = stored.filter(|stored| restamped && !is_ours(stored)) {
                self.publication.owed.take_if(|_| stored.recorded);
                (self.state, self.lessons) = (stored.seen_at(cx.now), job.lessons());
            }
        }
        if old.generation != job.generation || old.deleting != job.deleting {
            self.stale.note(Cause::SpecChanged, pods, cx.next_id);
            self.creator.spec_changed();
        } else if restamped || rewritten {
            self.stale.note(Cause::StatusChanged, pods, cx.next_id);
        }
    }

    pub(super) fn send(&mut self, update: StatusUpdate, cx: &Context<'_>) -> Step {
        self.stale.status_is_fresh();
        self.writer.send(update, &self.job, cx)
    }

    /// Applies a write of ours that became this version of the Job, or an earlier one.
    pub(super) fn accept(
        &mut self,
        sent: Sent,
        version: Version,
        pods: &mut JobPods,
        cx: &mut Context<'_>,
    ) {
        let Sent { id, state_text, update, .. } = sent;
        cx.notices.extend(update.notices);
        self.stale.note(Cause::StatusAccepted, pods, cx.next_id);
        self.creator.withdrawal.take_if(|_| update.withdrew);
        if version < self.job.version {
            // The reply came late, and somebody has written since.
            return;
        }
        for uid in &update.recorded {
            pods.edit(uid, |tracked| {
                tracked.recorded = true;
                // A pod that succeeded before it could be removed stays, like any other.
                tracked.discarded &= !std::mem::take(&mut tracked.excess);
            });
        }
        for uid in &update.discarded {
            pods.edit(uid, |tracked| (tracked.discarded, tracked.excess) = (true, true));
        }
        for attempt in &update.abandoned {
            self.creator.expected.abandoned.remove(attempt);
        }
        let decided = update.status.verdict().is_some() != self.job.status.verdict().is_some();
        let freed = update.state.spent.len() < self.state.spent.len();
        if decided || freed || update.skipped || !update.abandoned.is_empty() {
            self.stale.note(Cause::RulesStored, pods, cx.next_id);
        }
        self.stale.job_since.take_if(|since| *since <= id);
        self.stale.job_version = None;
        (self.state, self.lessons) = (update.state, update.lessons);
        (self.job.version, self.job.status, self.job.state_text) =
            (version, update.status, state_text);
        if let Some(finalizers) = update.finalizers {
            self.job.finalizers = finalizers;
        }
    }

    pub(super) fn read(&mut self, cx: &mut Context<'_>) -> Option<Step> {
        self.reading.begin(cx).then(|| Step::read_job(&self.job.id))
    }

    /// A consistent list of the pods, asked for at `asked`, is in the cache.
    pub(crate) fn pods_listed(&mut self, asked: RequestId) {
        self.stale.pods_since.take_if(|since| *since <= asked);
    }

    /// Whether pods without the [`WATCHED_LABEL`](crate::pod::WATCHED_LABEL) can be its own.
    pub(crate) fn selects_unlabelled(&self) -> bool {
        !self.job.spec.selector.implies_watched_label()
    }

    pub(crate) fn needs_list(&self) -> bool {
        self.stale.pods_since.is_some()
    }

    pub(crate) fn has_write_waiting(&self) -> bool {
        self.stale.status != Urgency::None
    }

    /// Lets go of what only the replica that runs the Job needs.
    pub(super) fn stand_by(&mut self) {
        (self.by_role, self.retries) = (None, Retries::default());
        self.large_template = LargeTemplate::default();
    }

    /// For a Job that has stopped running: whether nothing is left to do or to learn. `watched`
    /// says that the watch may still show more of it.
    pub(super) fn is_done(&self, exists: bool, watched: bool) -> bool {
        self.writer.is_settled(watched)
            && self.publication.owed.is_none()
            && !(exists && self.job.is_held_for_its_record())
    }

    pub(crate) fn bus_returned(&mut self, now: Timestamp) {
        self.retries.ask_again(now);
        self.publication.request.hurry();
    }

    /// Whether its record still has to be stored.
    pub(crate) fn is_unrecorded(&self) -> bool {
        self.publication.owed.is_some() || self.job.awaits_record()
    }
}
