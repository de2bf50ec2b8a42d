//! The next status of a running Job: a pure function of the stored Job, its pods and the time.

use jiff::Timestamp;
use jobwright_events::{Cause, Outcome, PodFailure};
use jobwright_model::{KubernetesVersion, Uid, text::abridge};
use smol_str::SmolStr;

use super::{
    index::{RoleIndex, View},
    learning,
    pod_write::lost_words,
    remedy::Withdrawal,
    role::{Ending, Failure, Role, Rules},
    tracked::{TrackedPod, TrackedPods},
    update::StatusUpdate,
    verdict::{self, Verdict},
};
use crate::{
    decision::Decision,
    job::{ConditionType, UNRECORDED},
    notice::{Count, Notice},
    state::Attempt,
};

/// The most pods that a status may list as uncounted, which keeps the Job small.
const MAX_UNCOUNTED: usize = 500;
/// From this version on, the write that marks a Job as suspended also removes its `startTime`.
const CLEARS_START_TIME: KubernetesVersion = KubernetesVersion::new(1, 36);

/// What a status depends on besides the Job and its pods.
#[derive(Debug, Default)]
pub(crate) struct Circumstances {
    /// Attempts to spend although no pod of ours has them.
    pub(crate) abandoned: Vec<Attempt>,
    /// Whether a pod may be about to appear.
    pub(crate) expecting_pods: bool,
    /// Whether a patch or deletion of a pod has failed, and waits to be tried again.
    pub(crate) pod_writes_fail: bool,
    /// Whether the API server has refused to move `startTime` on resume.
    pub(crate) strict_start_time: bool,
    /// When its first pod was asked for, if that was before any status was written.
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) kubernetes: Option<KubernetesVersion>,
    pub(crate) refused: Option<Withdrawal>,
    /// The nodes that are suspect, if the Job avoids such.
    pub(crate) suspects: Vec<SmolStr>,
}

/// The next status, and whether nothing but the terminal condition is then left to write.
pub(crate) fn next(view: View<'_>, with: &Circumstances) -> (StatusUpdate, bool) {
    let View { rules, by_role, pods } = view;
    Composer { view, rules, by_role, pods, with }.compose()
}

struct Composer<'a> {
    view: View<'a>,
    rules: Rules<'a>,
    by_role: &'a RoleIndex,
    pods: &'a TrackedPods,
    with: &'a Circumstances,
}

/// What one write takes in of the pods that have ended.
#[derive(Default)]
struct Batch {
    /// Whether that is all of them.
    whole: bool,
    last_end: Option<Timestamp>,
}

impl Composer<'_> {
    /// When the first pod was made, if that was before any status was written.
    fn first_pod_at(&self) -> Option<Timestamp> {
        let job = self.rules.job;
        if !self.rules.state.writer.is_empty() {
            return None;
        }
        // Another replica may have made pods, and stopped while the status was put off. A Job with
        // a deadline does not wait, and the pods of a resumed one may be from before its suspension.
        let may_have_waited =
            job.spec.active_deadline_seconds.is_none() && job.status.conditions.is_empty();
        let created = self.pods.iter().map(|tracked| tracked.pod.created_at);
        let earlier = created.filter(|at| may_have_waited && *at >= job.created_at);
        earlier.chain(self.with.started_at).min()
    }

    fn compose(&self) -> (StatusUpdate, bool) {
        let (job, counts) = (self.rules.job, self.by_role.counts);
        let now = whole_seconds(self.rules.now);
        let mut update = StatusUpdate::of(job, self.rules.state, self.rules.lessons);
        // Only a copied manifest has this finalizer before the Job has finished.
        update.drop_finalizer(job, UNRECORDED);
        (update.status.active, update.status.ready, update.status.terminating) =
            (counts.active, counts.ready, counts.terminating);
        if !job.spec.suspend {
            let start = || self.first_pod_at().map_or(now, whole_seconds).min(now);
            update.status.start_time.get_or_insert_with(start);
        }

        self.count_released(&mut update);
        self.skip_unlisted(&mut update);
        let batch = self.record_endings(&mut update);
        let is_starting = self.rules.state.writer.is_empty()
            || (!job.spec.suspend && job.status.holds(ConditionType::Suspended).is_some());
        if is_starting || batch.last_end.is_some() {
            learning::from_outside(&self.rules, &self.with.suspects, &mut update);
        }
        if let Some(refused) = &self.with.refused {
            learning::from_refusal(&self.rules, refused, &mut update);
        }
        let decided = job.status.verdict().is_some();
        if !decided {
            if let Some(verdict) = self.verdict(&update, &batch) {
                self.pass(&verdict, &mut update, now);
            } else if !job.deleting {
                // Discarding an attempt would spend the unrecorded ones before it.
                if batch.whole {
                    self.discard_excess(&mut update);
                }
                self.follow_suspension(&mut update, now);
            }
        }
        let has_failures = counts.failures > 0 || !self.by_role.held.is_empty();
        learning::tidy(&self.rules, has_failures, now, &mut update);
        let quiet = counts.active == 0
            && counts.terminating == 0
            && counts.has_finalizer == 0
            && !self.with.expecting_pods;
        let done = decided && quiet && batch.whole && update.status.uncounted.is_empty();
        (update, done)
    }

    /// Moves listed pods whose finalizer is off into the counters.
    fn count_released(&self, update: &mut StatusUpdate) {
        let status = &mut update.status;
        let lists = [
            (&mut status.uncounted.succeeded, &mut status.succeeded),
            (&mut status.uncounted.failed, &mut status.failed),
        ];
        for (list, counter) in lists {
            let released =
                |uid: &Uid| self.by_role.class(uid).is_none_or(|class| !class.has_finalizer);
            for uid in list.extract_if(.., released) {
                *counter = counter.saturating_add(1);
                update.recorded.push(uid);
            }
        }
    }

    /// A pod that is about to appear may be of one of those indexes.
    fn skip_unlisted(&self, update: &mut StatusUpdate) {
        let (job, unlisted) = (self.rules.job, &self.by_role.unlisted);
        if unlisted.is_empty() || self.with.expecting_pods || self.rules.verdict().is_some() {
            return;
        }
        unlisted.ranges().for_each(|range| update.status.completed_indexes.insert_range(range));
        update.skipped = true;
        let list = unlisted.to_string();
        let message = format!(
            "These indexes are not in only-indexes, and count as succeeded: {}",
            abridge(&list, 200)
        );
        update.tell(job, Decision::IndexesSkipped, message);
    }

    fn record_endings(&self, update: &mut StatusUpdate) -> Batch {
        let spec = &self.rules.job.spec;
        let completions = spec.completions.unwrap_or(0);
        update.status.completed_indexes.truncate(completions);
        if spec.backoff_limit_per_index.is_some() {
            update.status.failed_indexes.get_or_insert_default().truncate(completions);
        }
        let completed_before = update.status.completed_indexes.len();

        let room = MAX_UNCOUNTED.saturating_sub(update.status.uncounted.len());
        let mut batch = Batch { whole: self.by_role.unrecorded.len() <= room, last_end: None };
        let (mut last_success, mut failures) = (None, Vec::new());
        for (attempt, uid) in self.by_role.unrecorded.iter().take(room) {
            let role = self.by_role.class(uid).map(|class| class.role);
            let (Some(tracked), Some(Role::Ended(ending))) = (self.pods.get(uid), role) else {
                continue;
            };
            let index = tracked.pod.index.filter(|_| spec.is_indexed());
            update.recorded.push(uid.clone());
            attempt.inspect(|attempt| update.spend(*attempt));
            batch.last_end = batch.last_end.max(Some(tracked.finished_at()));
            match ending {
                Ending::Uncounted => {}
                Ending::Succeeded => {
                    learning::from_success(&self.rules, &tracked.pod, update);
                    last_success = last_success.max(Some(tracked.finished_at()));
                    match index {
                        Some(index) => update.end_index(index, Outcome::Succeeded),
                        None => drop(update.status.uncounted.succeeded.insert(uid.clone())),
                    }
                }
                Ending::Failed(failure) => failures.push((tracked, index, failure)),
            }
        }
        failures.sort_by_key(|(tracked, _, failure)| tracked.failed_at(failure.timed_out));
        update.state.succeeded_at = update.state.succeeded_at.max(last_success);
        if last_success.is_some() {
            update.state.streak = None;
        }
        for (tracked, index, failure) in failures {
            self.record_failure(tracked, index, failure, update);
            let failed_at = tracked.failed_at(failure.timed_out);
            if spec.backoff_limit_per_index.is_none() && Some(failed_at) > last_success {
                update.state.streak.get_or_insert_default().add(
                    &tracked.pod.uid,
                    failed_at,
                    failure.is_ignored(),
                );
            }
        }
        if batch.whole {
            self.with.abandoned.iter().for_each(|attempt| update.abandon(*attempt));
        }

        if spec.is_indexed() {
            let completed = update.status.completed_indexes.len();
            // The API server lets the counter fall only while the Job is elastic.
            let floor = if completions == spec.parallelism { 0 } else { update.status.succeeded };
            update.status.succeeded = completed.max(floor);
            update.newly_completed = completed - completed_before;
        }
        batch
    }

    fn record_failure(
        &self,
        tracked: &TrackedPod,
        index: Option<u32>,
        failure: Failure,
        update: &mut StatusUpdate,
    ) {
        if !failure.is_ignored() {
            update.status.uncounted.failed.insert(tracked.pod.uid.clone());
        }
        if let Some(index) = index.filter(|_| failure.fails_index) {
            update.end_index(index, Outcome::Failed);
        }
        update
            .notices
            .extend(failure.action.map(|action| Notice::Count(Count::FailureHandled(action))));
        let pod = tracked.pod.judged(failure.lost);
        learning::from_failure(&self.rules, &pod, failure, update);
        if failure.lost && !tracked.giving_up {
            update.tell(self.rules.job, Decision::PodLost, lost_words(&pod));
        }

        // The pods that a verdict ends would crowd out the failures that led to it.
        let decided_at =
            self.rules.job.status.verdict().and_then(|(_, verdict)| verdict.last_transition_time);
        let failed_at = tracked.failed_at(failure.timed_out);
        if decided_at.is_none() || tracked.deleted_at() < decided_at {
            let note = if failure.timed_out {
                PodFailure {
                    reason: Some("PendingTimeout".into()),
                    ..tracked.failure_to_start(failed_at)
                }
            } else {
                pod.failure(failed_at)
            };
            update.lessons.causes.add(pod.cause_of(note.clone()));
            update.state.note_failure(note);
        } else if !self.is_noted_with_verdict(tracked) {
            update.lessons.causes.add(Cause::of(tracked.failure_after_verdict(failed_at), None));
        }
    }

    /// Whether [`Self::pass`] has noted the pod as one that restarted too often.
    fn is_noted_with_verdict(&self, tracked: &TrackedPod) -> bool {
        let verdict = self.rules.job.status.verdict();
        tracked.pod.restarts.total > 0
            && verdict.is_some_and(|(_, it)| self.blames_restarts(&it.reason))
    }

    fn blames_restarts(&self, reason: &str) -> bool {
        let template = self.rules.job.spec.template.as_ref();
        reason == verdict::BACKOFF_LIMIT_EXCEEDED
            && template.is_some_and(|it| it.restarts_on_failure)
    }

    fn verdict(&self, update: &StatusUpdate, batch: &Batch) -> Option<Verdict> {
        let job = self.rules.job;
        if let Some(verdict) = verdict::from_pods(self.view) {
            return Some(verdict);
        }
        let idle = self.by_role.counts.active == 0 && !self.with.expecting_pods;
        let earned = verdict::from_status(&job.spec, &update.status, idle);
        let Some(deadline) =
            verdict::deadline(job, self.rules.now).filter(|deadline| *deadline <= self.rules.now)
        else {
            return earned;
        };
        // Work that ended in time succeeds, however late we come to look at it.
        let in_time = batch.last_end.max(update.state.succeeded_at) < Some(deadline);
        match earned {
            Some(verdict) if verdict.outcome == Outcome::Succeeded && in_time => Some(verdict),
            None if idle && in_time && !batch.whole => None,
            _ => Some(Verdict::deadline_exceeded()),
        }
    }

    fn pass(&self, verdict: &Verdict, update: &mut StatusUpdate, now: Timestamp) {
        update.status.set(
            ConditionType::Verdict(verdict.outcome),
            true,
            verdict.reason,
            &verdict.message,
            now,
        );
        if self.blames_restarts(verdict.reason) {
            // These pods never fail, and are about to be deleted.
            for tracked in self
                .pods
                .iter()
                .filter(|tracked| tracked.pod.restarts.total > 0 && !tracked.pod.has_ended())
            {
                let note = tracked.pod.failure(now);
                update.lessons.causes.add(tracked.pod.cause_of(note.clone()));
                update.state.note_failure(note);
            }
        }
        if verdict.reason == verdict::DEADLINE_EXCEEDED {
            // So are the pods that never started, and with them what they were waiting for.
            let stuck =
                self.pods.iter().filter(|tracked| tracked.is_active() && tracked.is_starting());
            let mut notes: Vec<_> = stuck.map(|tracked| tracked.failure_to_start(now)).collect();
            notes.sort_by(|one, other| one.reason.cmp(&other.reason));
            notes.dedup_by(|one, other| one.reason == other.reason);
            for note in notes {
                update.state.note_failure(note);
            }
        }
    }

    fn discard_excess(&self, update: &mut StatusUpdate) {
        let spec = &self.rules.job.spec;
        let running = self.by_role.counts.running;
        let excess = running
            .saturating_sub(spec.wanted_pods(update.status.successes(spec)).unwrap_or(running));
        update.discarded.extend(self.by_role.surplus.iter().cloned());
        if excess > 0 {
            let mut running: Vec<_> =
                self.by_role.running().filter_map(|uid| self.pods.get(uid)).collect();
            running.sort_by_cached_key(|tracked| tracked.pod.removal_order());
            update.discarded.extend(
                running.iter().take(excess as usize).map(|tracked| tracked.pod.uid.clone()),
            );
        }
        let attempts: Vec<_> =
            update.discarded.iter().filter_map(|uid| self.by_role.class(uid)?.attempt).collect();
        for attempt in attempts {
            update.spend(attempt);
        }
    }

    fn follow_suspension(&self, update: &mut StatusUpdate, now: Timestamp) {
        let job = self.rules.job;
        // Whoever waits for the condition expects the pods to be on their way out by then.
        let emptied = (self.by_role.counts.active == 0 && !self.with.expecting_pods)
            || self.with.pod_writes_fail;
        match (job.spec.suspend, job.status.holds(ConditionType::Suspended).is_some()) {
            (true, false) if emptied => {
                update.status.set(
                    ConditionType::Suspended,
                    true,
                    "JobSuspended",
                    "Job suspended",
                    now,
                );
                if self.with.kubernetes >= Some(CLEARS_START_TIME) {
                    update.status.start_time = None;
                }
            }
            (false, true) => {
                update.status.set(
                    ConditionType::Suspended,
                    false,
                    "JobResumed",
                    "Job resumed",
                    now,
                );
                if !self.with.strict_start_time {
                    update.status.start_time = Some(now);
                }
            }
            _ => {}
        }
    }
}

/// The API server stores no fractions, and what we cache must equal what it stores.
pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
