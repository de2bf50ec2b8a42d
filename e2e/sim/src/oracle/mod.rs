//! What really happened, and whether each act of a service agrees with it.
//!
//! The oracle works from the node's facts and from what each process has been shown. It borrows
//! the decoding of objects, pod names, policy annotations and the retry curve from the code that it
//! judges, but none of the logic that counts or decides. Where a promise has a limit, the check
//! grants exactly that, and counts the case under `limit`.

mod backoff;
mod counting;
mod creation;
mod deletion;
mod ending;
mod metrics;
mod remedies;
mod verdicts;
mod views;

use std::collections::BTreeMap;

use backoff::Backoff;
use jiff::Timestamp;
use jobwright_core::{
    Job, Pod, RequestId,
    job::{Spec, Status},
    lessons::Lessons,
    pod::{Labels, Phase},
    state::State,
};
use jobwright_events::JobFinished;
use jobwright_model::{Uid, Version, policy::Policies};
use smol_str::SmolStr;
use views::View;

use crate::{
    Tally,
    cluster::{Body, DISRUPTED, IGNORED_CODE, JobId, PodId, REJECTED},
    faults::LONGEST_FAULT,
    report::Check,
    scenario::Scenario,
    services::Pid,
    time::Millis,
};

/// Numbers the events of a run, and so orders what happens within one millisecond.
pub(crate) type Step = u64;

/// Who sent a request, and when.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) pid: Pid,
    pub(crate) request: Option<RequestId>,
    pub(crate) step: Step,
    /// The time as the sender believed it.
    pub(crate) clock: Millis,
    /// For a create, the version of the Job that the sender had.
    pub(crate) knew: Version,
}

pub(crate) struct Oracle {
    pub(crate) step: Step,
    now: Millis,
    skew: Millis,
    has_limit_range: bool,
    pub(crate) jobs: Vec<JobFacts>,
    pub(crate) pods: Vec<PodFacts>,
    views: Vec<View>,
    pub(crate) writes_sent: u64,
    /// Whether etcd has been restored.
    pub(crate) restored: bool,
    pub(crate) tally: Tally,
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(crate) struct JobFacts {
    uid: Uid,
    pub(crate) labels: Labels,
    ours: bool,
    pub(crate) policy: Policies,
    restarts_in_place: bool,
    /// The last pod that was asked for under each name.
    bodies: BTreeMap<SmolStr, (Grounds, Body)>,
    /// From when on nothing excuses a slow status.
    prompt_from: Millis,
    most_parallel: u32,
    /// Whether `completions` has changed, so that an index may have to run again.
    resized: bool,
    /// Whether pods have joined or left it by their labels.
    mixed: bool,
    writes: Vec<Write>,
    backoff: Backoff,
    /// The processes that an old API server has told to leave `startTime` alone.
    refused: Vec<Pid>,
    /// A record has been sent, so a pod that turns up later need not be counted.
    closed: bool,
    /// What the ledger stored, even if it has lost it since.
    record: Option<(JobFinished, Origin)>,
    /// Whether the outbox has taken a record.
    outboxed: bool,
    /// The processes whose write of its record to the outbox met a fault.
    troubled: Vec<Pid>,
    /// Whether one of them has reported the record lost.
    given_up: bool,
}

/// What a pod follows from: the stored lessons, and the pod that it replaces.
type Grounds = (Option<Lessons>, Option<Uid>);

/// An accepted status write.
struct Write {
    step: Step,
    by: Pid,
    version: Version,
    status: Status,
    state: State,
    /// The earliest time for a new pod that this write implies.
    not_before: Millis,
}

#[derive(Debug, Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(crate) struct PodFacts {
    /// The Job that made or adopted it last.
    job: Option<JobId>,
    /// The attempt that its name stands for in that Job.
    attempt: Option<u32>,
    booking: Booking,
    /// Its Job may drop it uncounted, or may yet count it.
    expendable: bool,
    relabelled: bool,
    /// A user has cleared its owner at some time.
    pub(crate) orphaned: bool,
    pub(crate) gone: bool,
    deleted_by_tracker: bool,
    forced: bool,
    pub(crate) first_deleted_at: Option<Timestamp>,
    /// When it became its Job's.
    joined: Step,
    adopted: bool,
    /// When it was made, or freed from its scheduling gates.
    pub(crate) free_since: Millis,
    pub(crate) started_at: Option<Millis>,
    pub(crate) ended_at: Option<Millis>,
}

/// What the stored status has made of a pod.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Booking {
    #[default]
    Open,
    Listed,
    Counted,
    Ignored,
    /// Surplus to its Job before it was seen to end.
    Shed,
    /// Made by a create that landed after its time.
    Late,
}

impl Booking {
    /// Whether a success of the pod may still be counted.
    fn is_uncounted(self) -> bool {
        matches!(self, Self::Open | Self::Shed)
    }
}

impl Oracle {
    pub(crate) fn new(scenario: &Scenario) -> Self {
        Self {
            step: 0,
            now: 0,
            skew: scenario.skew,
            has_limit_range: scenario.limit_range.is_some(),
            jobs: Vec::new(),
            pods: Vec::new(),
            views: Vec::new(),
            writes_sent: 0,
            restored: false,
            tally: Tally::default(),
        }
    }

    /// Runs a check of a single act. A restore takes back what such checks rest on, so after one
    /// only the end is judged.
    pub(crate) fn judge(&mut self, check: impl FnOnce(&mut Self) -> Check) -> Check {
        if self.restored { Ok(()) } else { check(self) }
    }

    pub(crate) fn advance(&mut self, now: Millis) {
        (self.step, self.now) = (self.step + 1, now);
    }

    pub(crate) fn job_created(&mut self, job: &Job, labels: Labels, scenario: &Scenario) {
        let undisturbed = scenario.calm && !scenario.is_broken(&job.id.namespace);
        self.tally.note("job", "created");
        self.jobs.push(JobFacts {
            uid: job.id.uid.clone(),
            labels,
            ours: scenario.scope.runs(job.spec.managed_by.as_deref()),
            policy: job.policies().or(&scenario.policy_of(&job.id.namespace)),
            restarts_in_place: job.spec.template.as_ref().is_some_and(|it| it.restarts_on_failure),
            bodies: BTreeMap::new(),
            prompt_from: if undisturbed { 0 } else { scenario.storm_ends + 2 * LONGEST_FAULT },
            most_parallel: job.spec.parallelism,
            resized: false,
            mixed: false,
            writes: Vec::new(),
            backoff: Backoff::default(),
            refused: Vec::new(),
            closed: false,
            record: None,
            outboxed: false,
            troubled: Vec::new(),
            given_up: false,
        });
        self.grow_views();
    }

    pub(crate) fn spec_changed(&mut self, job: JobId, completions: Option<u32>, spec: &Spec) {
        let facts = &mut self.jobs[job];
        facts.most_parallel = facts.most_parallel.max(spec.parallelism);
        facts.resized |= completions != spec.completions;
    }

    pub(crate) fn orphan_created(&mut self) {
        self.add_pod(PodFacts::default());
    }

    pub(crate) fn relabelled(&mut self, job: JobId, pod: PodId) {
        (self.jobs[job].mixed, self.pods[pod].relabelled) = (true, true);
    }

    fn add_pod(&mut self, mut facts: PodFacts) {
        (facts.joined, facts.free_since) = (self.step, self.now);
        self.pods.push(facts);
        self.grow_views();
    }

    /// The pods that a Job made or adopted, gone or not.
    fn pods_of(&self, job: JobId) -> impl Iterator<Item = PodId> {
        (0..self.pods.len()).filter(move |pod| self.pods[*pod].job == Some(job))
    }
}

impl Write {
    /// Whether the stored Job rules out this pod for good.
    fn spends(&self, index: Option<u32>, attempt: u32) -> bool {
        match index {
            _ if self.status.finished().is_some() => true,
            None => self.state.spent.contains(attempt),
            Some(index) => {
                let mut later = self.state.attempts.range(attempt + 1..);
                self.status.has_ended(index) || later.any(|(_, indexes)| indexes.contains(index))
            }
        }
    }
}

fn has_stopped(pod: &Pod) -> bool {
    pod.has_ended() || pod.deleted_at.is_some()
}

/// Under any controller, a pod that stops while it has no owner may vanish uncounted.
fn is_astray(pod: &Pod, facts: &PodFacts) -> bool {
    // The last state of a pod that had no node when it was deleted does not show the deletion.
    facts.orphaned && (has_stopped(pod) || facts.gone)
}

/// The exit code that the failure policy acts on, with a disruption as [`IGNORED_CODE`].
fn policy_code(spec: &Spec, pod: &Pod) -> Option<i32> {
    let trouble = pod.trouble.as_ref().filter(|_| spec.pod_failure_policy.is_some())?;
    let disrupted = trouble.conditions.iter().any(|(kind, _)| kind == DISRUPTED);
    if disrupted { Some(IGNORED_CODE) } else { trouble.exits.first().map(|exit| exit.code) }
}

fn is_out_of_memory(pod: &Pod) -> bool {
    pod.trouble
        .iter()
        .flat_map(|it| &it.exits)
        .any(|exit| exit.reason.as_deref() == Some("OOMKilled"))
}

impl JobFacts {
    /// Whether the pod's failure must be ignored, unless it timed out.
    fn ignores(&self, spec: &Spec, pod: &Pod) -> bool {
        let disrupted = pod.trouble.as_ref().is_some_and(|trouble| {
            trouble.reason.as_deref() == Some(REJECTED)
                || trouble.conditions.iter().any(|(kind, _)| kind == DISRUPTED)
        });
        policy_code(spec, pod) == Some(IGNORED_CODE)
            || (disrupted && self.policy.ignore_disruptions == Some(true))
    }

    /// Whether the pod may have been given up: it was deleted with no grace period, or by force.
    fn may_have_lost(&self, pod: &Pod, facts: &PodFacts) -> bool {
        facts.forced
            || (self.policy.lost_limit().is_some()
                && pod.node.is_none()
                && pod.deleted_at.is_some())
    }

    /// Whether it may have been ignored as a pod that was given up.
    fn may_ignore_as_lost(&self, spec: &Spec, pod: &Pod, facts: &PodFacts) -> bool {
        self.may_have_lost(pod, facts)
            && spec.waits_for_termination()
            && (spec.pod_failure_policy.is_some() || self.policy.ignore_disruptions == Some(true))
    }
}

/// Whether a Job may count the pod as failed. One that is deleted while it runs does, whatever
/// it goes on to exit with.
fn may_have_failed(pod: &Pod, facts: &PodFacts) -> bool {
    let deleted_alive = || {
        pod.deleted_at
            .is_some_and(|at| facts.ended_at.is_none_or(|end| crate::time::millis(at) <= end))
    };
    pod.phase == Phase::Failed || deleted_alive()
}
