//! What keeps a running Job from having all its pods at work.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use jobwright_core::{
    Pod,
    job::Action,
    pod::{GateMark, Phase},
    state::Streak,
};
use jobwright_events::RetryWanted;
use jobwright_model::after;

use super::{
    Facts,
    story::{ASK_DOCTOR, Situation, State},
};
use crate::words;

/// How long a step that is due may take before it counts as held up.
const SLACK: SignedDuration = SignedDuration::from_secs(3);

/// The most telling first.
pub(super) fn all(facts: &Facts<'_>) -> Vec<Situation> {
    let (job, status) = (facts.job, &facts.job.status);
    let active = match facts.pods {
        Ok(_) => facts.active_pods().count(),
        Err(_) => status.active as usize,
    };
    let lost = status.failed_indexes.as_ref().map_or(0, jobwright_model::IndexSet::len);
    let wanted = job.spec.wanted_pods(job.successes().saturating_add(lost)).unwrap_or(0);
    let missing = (wanted as usize).saturating_sub(active);

    let mut waits = Vec::new();
    if missing > 0 {
        let (later, due): (Vec<_>, Vec<_>) =
            retries(facts).into_iter().partition(|retry| retry.earliest() > facts.now);
        waits.extend(backoff(facts, &later));
        let may_create = job.spec.backoff_limit_per_index.is_some() || later.is_empty();
        if may_create && missing > later.len() {
            waits.extend(refusal(facts, missing - later.len()).or_else(|| overdue(facts, &due)));
        }
        if job.spec.waits_for_termination() && status.terminating > 0 {
            waits.push(State::Terminating.since(format!(
                "It replaces a pod only when that has stopped, and waits for {}.",
                words::count(status.terminating, "pod")
            )));
        }
    }
    waits.extend(pending(facts));
    waits
}

/// The questions that a tracker has for the scheduler, the earliest answer first.
fn retries(facts: &Facts<'_>) -> Vec<RetryWanted> {
    let (job, policy) = (facts.job, facts.policy());
    let state = job.state().unwrap_or_default();
    let streaks: Vec<_> = match job.spec.backoff_limit_per_index {
        None => {
            state.streak.into_iter().filter(|one| !one.granted).map(|one| (None, one)).collect()
        }
        Some(_) => index_streaks(facts).map(|(index, streak)| (Some(index), streak)).collect(),
    };
    let ask = |(index, streak): (_, Streak)| {
        let mut retry = streak.wanted(&job.id, index, &policy);
        if facts.replicas.is_err() || facts.namespace.is_err() {
            retry.curve = state.curve.unwrap_or_default();
        }
        retry
    };
    let mut retries: Vec<_> = streaks.into_iter().map(ask).collect();
    retries.sort_by_cached_key(RetryWanted::earliest);
    retries
}

/// An index's last failed pod keeps its finalizer until it is replaced.
fn index_streaks(facts: &Facts<'_>) -> impl Iterator<Item = (u32, Streak)> {
    let (spec, status) = (&facts.job.spec, &facts.job.status);
    let busy: BTreeSet<_> = facts.active_pods().filter_map(|pod| pod.index).collect();
    let has_failed = |pod: &Pod| match pod.phase {
        Phase::Failed => true,
        Phase::Succeeded => false,
        _ => pod.deleted_at.is_some() && !spec.waits_for_termination(),
    };
    let mut failed: Vec<_> =
        facts.pods().filter(|pod| pod.finalizers.any() && has_failed(pod)).collect();
    failed.sort_by_key(|pod| (pod.failures.counted, pod.failures.ignored));
    let last: BTreeMap<_, _> =
        failed.into_iter().filter_map(|pod| Some((pod.index?, pod))).collect();
    let waiting =
        last.into_iter().filter(move |(at, _)| !busy.contains(at) && !status.has_ended(*at));
    waiting.map(|(index, pod)| {
        let rule = spec.pod_failure_policy.as_ref().and_then(|policy| policy.judge(pod));
        let ignored = rule.is_some_and(|rule| rule.action == Action::Ignore);
        (index, Streak::of_index(pod, pod.finished_at, ignored))
    })
}

fn backoff(facts: &Facts<'_>, retries: &[RetryWanted]) -> Option<Situation> {
    let first = retries.first()?;
    let (until, when) = (first.earliest(), facts.when(first.earliest()));
    let after = match first.streak {
        0 => "an ignored failure".to_owned(),
        1 => "a failure".to_owned(),
        many => format!("{many} failures in a row"),
    };
    let summary = match (first.retry.index, retries.len()) {
        (None, _) => format!("It retries {when}, after {after}."),
        (Some(index), 1) => format!("Index {index} retries {when}, after {after}."),
        (Some(index), all) => format!("{all} indexes wait to retry. The next is {index}, {when}."),
    };
    Some(Situation { state: State::Backoff, summary, until: Some(until) })
}

fn overdue(facts: &Facts<'_>, retries: &[RetryWanted]) -> Option<Situation> {
    let first = retries.first()?;
    let ended = format!("Its backoff ended {}.", facts.when(first.earliest()));
    // A tracker warns once for each outage, however long that lasts.
    let outage = facts.last_warning("RetryDelayed");
    let cause = match (outage.filter(|event| event.time() >= first.failed_at), first.namespace_rate)
    {
        (Some(event), _) => format!("{} {ASK_DOCTOR}", words::sentence(&event.message)),
        _ if facts.now.duration_since(first.earliest()) < SLACK => return None,
        (None, Some(rate)) => {
            format!("The retry waits its turn under the Namespace's retry-rate of {rate} a second.")
        }
        (None, None) => format!(
            "The retry waits its turn under the cluster's retry-rate, or else backoff-scheduler \
             does not answer. {ASK_DOCTOR}"
        ),
    };
    Some(State::RetryDelayed.since(format!("{ended} {cause}")))
}

fn refusal(facts: &Facts<'_>, missing: usize) -> Option<Situation> {
    let event = facts.last_warning("FailedCreate")?;
    // Events are rationed, so a newer pod proves the refusals over only while it is fresh itself.
    let newest = facts.pods().map(|pod| pod.created_at).max().filter(|made| *made > event.time());
    if newest
        .is_some_and(|made| facts.now.duration_since(made) < SLACK || !event.is_recent(facts.now))
    {
        return None;
    }
    let (state, obstacle) = if event.message.contains("quota: ") {
        (State::Quota, "a ResourceQuota has no room")
    } else {
        (State::Refused, "the API server refuses")
    };
    let answer = event.message.trim_start_matches("Error creating: ");
    Some(state.since(words::sentence(&format!(
        "It needs {}, but {obstacle}. It keeps trying. The answer {} ago: {answer}",
        words::count(missing, "more pod"),
        words::age(event.time(), facts.now),
    ))))
}

/// One entry for each reason, told of the pod that has waited longest.
fn pending(facts: &Facts<'_>) -> Vec<Situation> {
    let mut groups = BTreeMap::<_, Vec<&Pod>>::new();
    for pod in facts.active_pods().filter(|pod| pod.phase == Phase::Pending) {
        let reason = pod.trouble.as_ref().and_then(|trouble| trouble.reason.as_ref());
        groups.entry((pod.gates.closed, reason, pod.node.is_some())).or_default().push(pod);
    }
    let limit = facts.policy().pending_limit();
    let tell = |pods: Vec<&Pod>| {
        let oldest = pods.iter().min_by_key(|pod| pending_since(pod, facts.now))?;
        let who = match pods.len() {
            1 => format!("Pod {} has", oldest.name),
            all => format!("Pod {} and {} more have", oldest.name, all - 1),
        };
        if oldest.gates.closed {
            let age = words::age(oldest.created_at, facts.now);
            return Some(State::Gated.since(format!(
                "{who} waited {age} behind scheduling gates, which another controller must lift."
            )));
        }
        let since = pending_since(oldest, facts.now);
        let (age, reason) = (words::age(since, facts.now), oldest.waiting_reason());
        let stuck = words::sentence(&format!("{who} been Pending for {age}: {reason}"));
        let until = limit.map(|limit| after(since, limit));
        let end = match until {
            Some(until) => format!(" Its pending-timeout fails it {}.", facts.when(until)),
            None if facts.replicas.is_err() || facts.namespace.is_err() => String::new(),
            None => " No pending-timeout limits the wait.".to_owned(),
        };
        Some(Situation { state: State::Pending, summary: stuck + &end, until })
    };
    groups.into_values().filter_map(tell).collect()
}

fn pending_since(pod: &Pod, now: Timestamp) -> Timestamp {
    match pod.gates.mark {
        Some(GateMark::At(freed_at)) => freed_at,
        Some(GateMark::NotYet) => now,
        None => pod.created_at,
    }
}
