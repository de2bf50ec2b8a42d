//! What a Job is given when it is reconciled, and the timers and pauses that it leaves.

use jiff::Timestamp;
use jobwright_model::{ApiError, Backoff, Event, KubernetesVersion, policy::Policies};

use super::{fallback::Fallback, refusals::Refusals};
use crate::{
    config::Config,
    decide::suspects::Suspects,
    decision::Decision,
    job::Job,
    notice::{Count, Incident, Notice},
    request::RequestId,
};

/// The bytes of large templates that Jobs hold.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Held {
    pub(crate) in_namespace: usize,
    pub(crate) in_all: usize,
}

/// All that a Job can wait for, other than a change or a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Timer {
    /// `activeDeadlineSeconds` runs out.
    Deadline,
    /// A pod will have been Pending for too long.
    PendingTimeout,
    /// A pod will have been Terminating for too long.
    LostPod,
    /// A retry is due, or the scheduler is asked about it again.
    Backoff,
    /// A change of status has waited long enough for others to share its write.
    Coalescing,
    /// A request that failed may be sent again.
    RequestRetry,
    /// A record that nothing would take is given up.
    RecordExpiry,
    /// A Job that only its pods have named is forgotten.
    Forget,
}

/// The pause before a request that failed is sent again. It is short enough that a Job starts soon
/// after a quota or an admission rule lets it.
pub(super) type Pause = Backoff<200, 10_000>;

/// Failures in a row that are no accident.
const LASTING: u32 = 4;

/// Whether the user should hear of the failure that was just noted. A 429 or a conflict is
/// routine, unless it keeps coming or asks for a long pause.
pub(super) fn is_worth_telling(pause: &Pause, error: &ApiError) -> bool {
    !(error.is_throttled() || error.is_conflict())
        || pause.failures() >= LASTING
        || error.retry_after >= Some(Pause::LONGEST)
}

/// The world as one Job sees it, for the length of one call.
pub(crate) struct Context<'a> {
    pub(crate) now: Timestamp,
    /// The id that the next request gets. Ids also order what this process has seen and asked,
    /// which versions of two resources cannot.
    pub(crate) next_id: RequestId,
    pub(crate) config: &'a Config,
    /// The policy of the Namespace, over the cluster's defaults.
    pub(crate) inherited: Policies,
    pub(crate) bus_up: bool,
    pub(crate) kubernetes: Option<KubernetesVersion>,
    /// Whether more than one Job is running.
    pub(crate) has_company: bool,
    /// How many are running in this Job's Namespace.
    pub(crate) running_in_namespace: usize,
    pub(crate) templates: Held,
    /// Whether the tracker has much else to send.
    pub(crate) is_busy: bool,
    /// When a consistent list that is under way, and holds the Job's pods, was asked for.
    pub(crate) relisting: Option<RequestId>,
    pub(crate) notices: &'a mut Vec<Notice>,
    pub(crate) incidents: &'a mut Vec<Incident>,
    pub(crate) fallback: &'a mut Fallback,
    pub(crate) refusals: &'a mut Refusals,
    pub(crate) suspects: &'a Suspects,
    /// The earliest timer. Each reconcile sets its timers anew, so none needs cancelling.
    pub(crate) timer: Option<(Timestamp, Timer)>,
}

impl Context<'_> {
    /// Whether `time` has come. If not, the Job is reconciled then.
    pub(crate) fn reached(&mut self, timer: Timer, time: Timestamp) -> bool {
        if time > self.now {
            self.timer = self.timer.into_iter().chain([(time, timer)]).min();
        }
        time <= self.now
    }

    /// Whether a pause has run out. If not, the Job is reconciled then.
    pub(super) fn allows(&mut self, pause: &Pause) -> bool {
        pause.until().is_none_or(|until| self.reached(Timer::RequestRetry, until))
    }

    pub(super) fn event(&mut self, event: Event) {
        self.notices.push(Notice::Event(event));
    }

    pub(super) fn warn(&mut self, job: &Job, reason: &str, message: impl Into<String>) {
        self.event(Event::warning(job.object_ref(), reason, message));
    }

    pub(super) fn tell(&mut self, job: &Job, decision: Decision, message: String) {
        self.event(decision.event(job.object_ref(), message));
    }

    pub(super) fn count(&mut self, count: Count) {
        self.notices.push(Notice::Count(count));
    }

    /// Notes a failure that will be tried again after a pause.
    pub(super) fn failed(&mut self, step: &'static str, error: &ApiError, pause: &mut Pause) {
        pause.failed(error, self.now);
        self.count(Count::StepFailed { step, code: error.code });
    }
}
