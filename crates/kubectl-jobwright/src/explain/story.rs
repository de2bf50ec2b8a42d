//! From the facts about a Job to what is said of it.

use jiff::Timestamp;
use jobwright_core::{deadline, job::Condition, pod::Phase};
use jobwright_events::{JobRef, Outcome};
use jobwright_model::{
    BUILT_IN_CONTROLLER, CONTROLLER, Scope,
    policy::{Level, Policy},
};
use serde::Serialize;

use super::{Facts, ttl, waits};
use crate::{replicas::Service, words};

const KUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
const SHOWN_FAILURES: usize = 3;
pub const ASK_DOCTOR: &str = "Run kubectl jobwright doctor.";

/// Scripts match on these names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum State {
    NotOurs,
    NoTracker,
    Unsupported,
    Suspended,
    Starting,
    Running,
    Backoff,
    RetryDelayed,
    Quota,
    Refused,
    Gated,
    Pending,
    Terminating,
    Finishing,
    Succeeded,
    Failed,
    Deleting,
}

/// Something that a Job does or waits for.
#[derive(Debug, Serialize)]
pub struct Situation {
    pub state: State,
    pub summary: String,
    /// When it ends, if a timer decides that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

impl State {
    pub fn since(self, summary: impl Into<String>) -> Situation {
        Situation { state: self, summary: summary.into(), until: None }
    }
}

#[derive(Debug, Serialize)]
pub struct Story {
    pub job: JobRef,
    #[serde(flatten)]
    pub main: Situation,
    /// What else it waits for.
    pub waits: Vec<Situation>,
    pub notes: Vec<Note>,
}

#[derive(Debug, Serialize)]
pub struct Note {
    pub topic: &'static str,
    pub text: String,
}

pub(super) fn tell(facts: &Facts<'_>) -> Story {
    let (main, waits) = match standstill(facts) {
        Some(main) => (main, Vec::new()),
        None => at_work(facts),
    };
    Story { job: facts.job.id.clone(), notes: notes(facts, main.state), main, waits }
}

/// Why the Job starts no pods at all.
fn standstill(facts: &Facts<'_>) -> Option<Situation> {
    let (job, status) = (facts.job, &facts.job.status);
    if job.deleting {
        return Some(deleting(facts));
    }
    if let Some((outcome, condition)) = status.finished() {
        return Some(finished(facts, outcome, condition));
    }
    if let Some(nobody) = not_run(facts) {
        return Some(nobody);
    }
    if let Some((_, message)) = job.spec.unsupported() {
        return Some(State::Unsupported.since(words::sentence(message)));
    }
    if let Some((outcome, condition)) = status.verdict() {
        let left = words::count(status.active.saturating_add(status.terminating), "pod");
        return Some(State::Finishing.since(format!(
            "It has {} ({}), and finishes once its pods have stopped: {left} to go.",
            outcome.as_str(),
            condition.reason,
        )));
    }
    if job.spec.suspend {
        return Some(State::Suspended.since(match job.labels.get(KUEUE_LABEL) {
            Some(queue) => format!("It starts when Kueue admits it from the queue {queue}."),
            None => "It starts no pods until spec.suspend is set to false.".to_owned(),
        }));
    }
    (job.spec.parallelism == 0)
        .then(|| State::Suspended.since("It starts no pods until spec.parallelism is above 0."))
}

fn deleting(facts: &Facts<'_>) -> Situation {
    let holds = facts.job.finalizers.iter().map(|finalizer| match finalizer.as_str() {
        jobwright_core::job::UNRECORDED => "the ledger has its record".to_owned(),
        "foregroundDeletion" => "its pods are gone".to_owned(),
        "orphan" => "its pods are orphaned".to_owned(),
        other => format!("the finalizer {other} is removed"),
    });
    State::Deleting.since(match holds.collect::<Vec<_>>().join(" and ") {
        holds if holds.is_empty() => "It is being deleted.".to_owned(),
        holds => format!("It has been deleted, and goes once {holds}."),
    })
}

fn finished(facts: &Facts<'_>, outcome: Outcome, condition: &Condition) -> Situation {
    let at = condition.last_transition_time;
    let when = at.map(|at| format!(" {}", facts.when(at))).unwrap_or_default();
    let (state, why) = match outcome {
        Outcome::Succeeded => (State::Succeeded, String::new()),
        Outcome::Failed => {
            (State::Failed, format!(": {}", words::reason(&condition.reason, &condition.message)))
        }
    };
    let ended = words::sentence(&format!("It {}{when}{why}", outcome.as_str()));
    let (fate, until) = ttl::fate(facts, outcome, at);
    Situation { state, summary: format!("{ended} {fate}"), until }
}

/// Whether no tracker runs the Job.
fn not_run(facts: &Facts<'_>) -> Option<Situation> {
    let managed_by = facts.job.spec.managed_by.as_deref();
    if let Some(other) = managed_by.filter(|name| ![CONTROLLER, BUILT_IN_CONTROLLER].contains(name))
    {
        return Some(State::NotOurs.since(format!("Its spec.managedBy gives it to {other}.")));
    }
    let tracker = facts.replica(Service::Tracker);
    let ran_it = facts.job.state().is_some();
    let ours = match tracker {
        Some(tracker) => tracker.scope.runs(managed_by),
        None => Scope::Claimed.runs(managed_by) || (ran_it && facts.replicas.is_err()),
    };
    if !ours {
        let advice = if ran_it {
            "Jobwright ran it before, but no job-tracker has scope all now. If the built-in \
             controller is off, nothing runs it."
                .to_owned()
        } else {
            format!("To give it to Jobwright, create it with spec.managedBy: {CONTROLLER}.")
        };
        return Some(State::NotOurs.since(format!("It is the built-in controller's. {advice}")));
    }
    if facts.replicas.is_err() || tracker.is_some_and(|tracker| tracker.live) {
        return None;
    }
    let seen = tracker.map(|dead| format!(" One was last seen {}.", facts.when(dead.renewed_at)));
    Some(State::NoTracker.since(format!(
        "No job-tracker is live, so no pod is started or counted until one is.{} {ASK_DOCTOR}",
        seen.unwrap_or_default()
    )))
}

fn at_work(facts: &Facts<'_>) -> (Situation, Vec<Situation>) {
    let mut waits = waits::all(facts);
    let running = match facts.pods {
        Ok(_) => facts.active_pods().filter(|pod| pod.phase != Phase::Pending).count(),
        Err(_) => facts.job.status.active as usize,
    };
    let main = if running > 0 {
        State::Running.since(format!("It has {} at work.", words::count(running, "pod")))
    } else if waits.is_empty() {
        State::Starting.since("Nothing holds it back; job-tracker is about to act.")
    } else {
        waits.remove(0)
    };
    (main, waits)
}

fn notes(facts: &Facts<'_>, state: State) -> Vec<Note> {
    let (job, status) = (facts.job, &facts.job.status);
    let mut notes = Vec::new();
    let mut note = |topic, text| notes.push(Note { topic, text });
    let unfinished = status.finished().is_none() && !job.deleting;

    let counts = [(status.active, "active"), (status.terminating, "terminating")];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(count, word)| format!(", {count} {word}")).collect();
    let limit = match (job.spec.backoff_limit_per_index, job.spec.backoff_limit) {
        (Some(limit), _) if unfinished => format!(" ({limit} allowed per index)"),
        (None, Some(limit)) if unfinished => format!(" ({limit} allowed)"),
        _ => String::new(),
    };
    let done = words::share(job.successes(), job.spec.completions);
    let failed = status.failures();
    note("Pods", format!("{done} succeeded{}, {failed} failed{limit}", counts.concat()));
    if let Some(indexes) = status.failed_indexes.as_ref().filter(|indexes| !indexes.is_empty()) {
        note("Indexes", format!("failed for good: {}", indexes.to_string().replace(',', ", ")));
    }
    let failures = job.state().unwrap_or_default().failures;
    for failure in &failures[failures.len().saturating_sub(SHOWN_FAILURES)..] {
        note("Failure", words::failure(failure, facts.now));
    }
    for pod in facts.active_pods().filter(|pod| pod.restarts.total > 0).take(SHOWN_FAILURES) {
        let exit = pod.trouble.as_ref().and_then(|trouble| trouble.earlier_exit.as_ref());
        let exit = exit.map(|exit| format!(", last after exit {}", exit.code)).unwrap_or_default();
        note(
            "Restarts",
            format!("{}: {}{exit}", pod.name, words::count(pod.restarts.total, "time")),
        );
    }

    if unfinished {
        if let Some(end) = deadline(job, facts.now).filter(|_| status.verdict().is_none()) {
            note("Deadline", format!("{}, by activeDeadlineSeconds", facts.when(end)));
        }
        for text in ttl::outlook(facts) {
            note("TTL", text);
        }
    } else if job.awaits_record() {
        note("Warning", format!("The ledger does not have its record yet. {ASK_DOCTOR}"));
    }
    for problem in &job.problems {
        note("Warning", words::sentence(&problem.to_string()));
    }
    let inherited = facts.namespace.map(|its| Policy::read(&its.annotations, Level::Namespace).1);
    for problem in inherited.unwrap_or_default() {
        note("Warning", words::sentence(&format!("On its Namespace: {problem}")));
    }
    let refusals = ["FailedUpdate", "FailedDelete"].map(|reason| facts.last_warning(reason));
    for event in refusals.into_iter().flatten().filter(|event| event.is_recent(facts.now)) {
        note("Warning", format!("{} ({} ago)", event.message, words::age(event.time(), facts.now)));
    }

    let pods_matter = unfinished && state != State::NotOurs;
    let unseen = [
        (facts.pods.err().filter(|_| pods_matter), "its pods"),
        (facts.warnings.err().filter(|_| pods_matter), "its Events"),
        (facts.namespace.err(), "its Namespace's policies"),
        (facts.replicas.err(), "the live replicas and the cluster's defaults"),
    ];
    for (error, what) in unseen {
        if let Some(error) = error {
            note("Unknown", format!("{what}: {}", words::refusal(error)));
        }
    }
    notes
}
