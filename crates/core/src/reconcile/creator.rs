//! Sending a pod's create, and finding out whether it landed.
//!
//! A create is sent at most once without a look-up in between, and always under the name of its
//! attempt, so that no answer and no crash can lead to a second pod.

use std::sync::Arc;

use jiff::Timestamp;
use jobwright_model::{ApiError, Event};

use super::{
    context::{Context, Pause, is_worth_telling},
    step::{Learned, MAX_IN_FLIGHT, Purpose, SentCreate, Step},
};
use crate::{
    decide::{
        attempt::Plan,
        create::Limits,
        expectations::{Expectations, Stage},
        index::Counts,
        remedy::{self, Prescription, Withdrawal},
    },
    decision::Decision,
    job::{Job, NewPod, Template},
    naming,
    notice::{Count, CreationReason},
    pod::{Owner, Pod},
    request::{Reply, Request},
    state::Attempt,
};

/// Refusals in a row after which a Job joins its Namespace's queue of refused Jobs.
const REFUSALS_BEFORE_QUEUE: u32 = 3;

#[derive(Debug, Default)]
pub(crate) struct Creator {
    pub(super) expected: Expectations,
    successes: usize,
    pause: Pause,
    check_pause: Pause,
    /// Whether the Job has a place in that queue.
    queued: bool,
    /// Whether it must wait for that place to be called.
    held_back: bool,
    /// Since when pods with remedies have been refused.
    remedies_refused_at: Option<Timestamp>,
    /// The remedy that was to blame, until a status write has stored that.
    pub(super) withdrawal: Option<Withdrawal>,
    /// When it sent its first create.
    pub(super) started_at: Option<Timestamp>,
}

impl Creator {
    pub(super) fn limits(&self) -> Limits {
        Limits {
            refused: self.held_back,
            withdrawing: self.withdrawal.is_some(),
            successes: self.successes,
            paused_until: self.pause.until(),
        }
    }

    /// Takes the call of that queue, and tells whether the Job was waiting for it.
    pub(crate) fn call(&mut self) -> bool {
        self.queued = false;
        let waited = std::mem::take(&mut self.held_back);
        if waited {
            self.pause.end_pause();
        }
        waited
    }

    /// What was refused may be accepted now.
    pub(super) fn spec_changed(&mut self) {
        self.held_back = false;
    }

    pub(super) fn create(
        &mut self,
        Plan { attempt, failures, follows, given, edits }: Plan,
        job: &Job,
        template: Arc<Template>,
        counts: Counts,
        cx: &Context<'_>,
    ) -> Step {
        self.started_at.get_or_insert(cx.now);
        let name = naming::pod_name(&job.id, attempt.index, attempt.number);
        let pod = Pod {
            namespace: job.id.namespace.clone(),
            name: name.clone(),
            owner: Owner::Job { name: job.id.name.clone(), uid: job.id.uid.clone() },
            finalizers: job.spec.finalizer(),
            index: attempt.index,
            failures: failures.unwrap_or_default(),
            created_at: cx.now,
            finished_at: cx.now,
            ..Pod::default()
        };
        let any_failed = job.status.failures() > 0 || counts.counted_failures > 0;
        let reason = match (any_failed, job.spec.waits_for_termination()) {
            (true, true) => CreationReason::RecreateFailed,
            (false, _) if counts.terminating == 0 => CreationReason::New,
            _ => CreationReason::RecreateTerminatingOrFailed,
        };
        self.expected.pending.insert(attempt.slot(), (attempt, Stage::Sent));
        let new = NewPod {
            job: job.id.clone(),
            name,
            index: attempt.index,
            failures,
            follows,
            template,
            edits,
        };
        Step {
            request: Request::CreatePod(new),
            purpose: Purpose::Create(Box::new(SentCreate { attempt, pod, reason, given })),
        }
    }

    pub(super) fn created(
        &mut self,
        sent: SentCreate,
        reply: Reply,
        job: &Job,
        cx: &mut Context<'_>,
    ) -> Learned {
        let SentCreate { attempt, pod, reason, given } = sent;
        let unclear = Stage::Unclear { taken: false, checking: false };
        match reply {
            Reply::Written(receipt) => {
                self.successes = (self.successes + 1).min(MAX_IN_FLIGHT);
                if self.pause.failures() >= REFUSALS_BEFORE_QUEUE {
                    cx.refusals.got_through(&job.id.namespace);
                }
                self.pause.succeeded();
                self.held_back = false;
                self.expected.advance(attempt, Some(Stage::Landed));
                cx.count(Count::PodCreation { succeeded: true, reason });
                let message = format!("Created pod: {}", pod.name);
                cx.event(Event::normal(job.object_ref(), "SuccessfulCreate", message));
                self.accepted(&given, &pod.name, job, cx);
                let pod = Pod { uid: receipt.uid, version: receipt.version, ..pod };
                return Learned::Pod(Box::new(pod));
            }
            // Nothing was stored, and the name is as good as before.
            Reply::Failed(error) if error.is_lost_race() => {
                self.expected.advance(attempt, None);
                self.pause.failed(&error, cx.now);
                self.report(&error, job, cx);
            }
            Reply::Failed(error) if error.is_conflict() => {
                self.expected
                    .advance(attempt, Some(Stage::Unclear { taken: true, checking: false }));
                self.report(&error, job, cx);
            }
            Reply::Failed(error) if error.has_cause("NamespaceTerminating") => {
                self.expected.advance(attempt, None);
                self.successes = 0;
                self.pause.pause_longest(cx.now);
            }
            Reply::Failed(error) => {
                self.expected.advance(attempt, error.is_unclear().then_some(unclear));
                cx.count(Count::PodCreation { succeeded: false, reason });
                self.refused(&error, job, cx);
                self.reconsider(attempt, &given, &error, job, cx.now);
            }
            _ => self.expected.advance(attempt, Some(unclear)),
        }
        Learned::Nothing
    }

    fn accepted(&mut self, given: &Prescription, pod: &str, job: &Job, cx: &mut Context<'_>) {
        self.remedies_refused_at = None;
        for grown in &given.remedies.memory {
            cx.tell(job, Decision::MemoryRaised, format!("Pod {pod} gets {}", grown.words()));
        }
        if !given.avoided.is_empty() {
            let message =
                format!("Pod {pod} prefers nodes other than {}", given.avoided.join(", "));
            cx.tell(job, Decision::NodesAvoided, message);
        }
    }

    /// Withdraws a remedy if that is why a pod was refused.
    fn reconsider(
        &mut self,
        attempt: Attempt,
        given: &Prescription,
        error: &ApiError,
        job: &Job,
        now: Timestamp,
    ) {
        if *given == Prescription::default() || !remedy::is_refusal(error) {
            return;
        }
        let since = *self.remedies_refused_at.get_or_insert(now);
        let waited = now.duration_since(since).try_into().unwrap_or_default();
        if let Some(withdrawal) = remedy::blame(given, error, waited, job.status.active > 0) {
            // The smaller pod gets as much patience.
            self.remedies_refused_at = None;
            // A different pod gets a different name. But while an index holds its last failed pod,
            // that name cannot be stored as spent, and another replica would still use it.
            if job.spec.backoff_limit_per_index.is_none() {
                self.expected.abandoned.insert(attempt);
            }
            (self.withdrawal, self.held_back) = (Some(withdrawal), false);
        }
    }

    pub(super) fn refused(&mut self, error: &ApiError, job: &Job, cx: &mut Context<'_>) {
        self.successes = 0;
        cx.failed("create_pod", error, &mut self.pause);
        cx.allows(&self.pause);
        // A Retry-After is the server's own word on when to come back.
        if self.pause.failures() >= REFUSALS_BEFORE_QUEUE && error.retry_after.is_none() {
            self.held_back = true;
            if !std::mem::replace(&mut self.queued, true) {
                let pause =
                    self.pause.until().map(|until| until.duration_since(cx.now).unsigned_abs());
                cx.refusals.join(&job.id.namespace, &job.id.uid, cx.now, pause.unwrap_or_default());
            }
        }
        self.report(error, job, cx);
    }

    fn report(&self, error: &ApiError, job: &Job, cx: &mut Context<'_>) {
        if is_worth_telling(&self.pause, error) {
            cx.warn(job, "FailedCreate", format!("Error creating: {error}"));
        }
    }

    /// Looks up a pod whose create had no clear answer. Sending it again instead would charge a
    /// quota twice, and a refusal would then prove nothing.
    pub(super) fn check(&mut self, job: &Job, cx: &mut Context<'_>) -> Option<Step> {
        let (attempt, checking) =
            self.expected.pending.values_mut().find_map(|(attempt, stage)| match stage {
                Stage::Unclear { checking, .. } if !*checking => Some((*attempt, checking)),
                _ => None,
            })?;
        *checking = cx.allows(&self.check_pause);
        checking.then(|| Step {
            request: Request::GetPod {
                namespace: job.id.namespace.clone(),
                name: naming::pod_name(&job.id, attempt.index, attempt.number),
            },
            purpose: Purpose::CheckPod(attempt),
        })
    }

    pub(super) fn checked(
        &mut self,
        attempt: Attempt,
        reply: Reply,
        job: &Job,
        cx: &mut Context<'_>,
    ) -> Learned {
        if let Some(&(pending, Stage::Unclear { taken, .. })) =
            self.expected.pending.get(&attempt.slot())
            && pending == attempt
        {
            self.settle(attempt, taken, &reply, cx);
        }
        // Even if the watch has settled the question, the reply may be newer than the watch.
        match reply {
            Reply::Pod(pod) if pod.belongs_to(&job.id.uid) || pod.is_adoptable() => {
                Learned::Pod(pod)
            }
            _ => Learned::Nothing,
        }
    }

    fn settle(&mut self, attempt: Attempt, taken: bool, reply: &Reply, cx: &mut Context<'_>) {
        match reply {
            Reply::Pod(_) => {
                self.check_pause.succeeded();
                self.expected.advance(attempt, Some(Stage::Landed));
            }
            Reply::Failed(error) if error.is_not_found() => {
                self.check_pause.succeeded();
                self.expected.advance(attempt, taken.then_some(Stage::Landed));
                if taken {
                    // The conflict may also have been a webhook's, which can come again and again.
                    self.pause.failed(error, cx.now);
                }
            }
            other => {
                self.expected.advance(attempt, Some(Stage::Unclear { taken, checking: false }));
                if let Reply::Failed(error) = other {
                    cx.failed("read_pod", error, &mut self.check_pause);
                }
            }
        }
    }
}
