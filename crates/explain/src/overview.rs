//! Many Jobs at a glance, and which of them need somebody's attention.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use jobwright_core::job::RETRY_OF_UID;
use jobwright_events::{JobRecord, JobRef, Outcome, Owner};
use jobwright_model::meta::is_generated_label;
use smol_str::SmolStr;

use crate::{
    Obstacle, State, Surveyed,
    failures::{Failures, cause_words},
    pods::has_grown,
    progress::{Counts, Stage},
    words,
};

/// Every pod is Pending for a moment.
const WORTH_A_LOOK_AFTER: Duration = Duration::from_mins(1);
const FAILURE_IS_NEWS_FOR: SignedDuration = SignedDuration::from_hours(24);

/// How a Job stands, the most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Standing {
    /// An [`Obstacle`] has held it up for [`Obstacle::STUCK_AFTER`].
    Stuck,
    /// It has failed.
    Failed,
    /// It has no pod at work, and wants one.
    Waiting,
    /// It has pods at work, or is finishing.
    Running,
    /// It wants no pods for now.
    Suspended,
    /// It has succeeded.
    Succeeded,
}

impl Standing {
    /// In their order.
    pub const ALL: &[Self] = &[
        Self::Stuck,
        Self::Failed,
        Self::Waiting,
        Self::Running,
        Self::Suspended,
        Self::Succeeded,
    ];

    fn of_stage(stage: Stage) -> Self {
        match stage {
            Stage::Succeeded => Self::Succeeded,
            Stage::Failed | Stage::Deleted => Self::Failed,
            Stage::Running | Stage::Finishing => Self::Running,
            Stage::Suspended => Self::Suspended,
            Stage::Waiting | Stage::Backoff => Self::Waiting,
        }
    }

    /// How the Job ended, if it has.
    pub fn outcome(self) -> Option<Outcome> {
        match self {
            Self::Succeeded => Some(Outcome::Succeeded),
            Self::Failed => Some(Outcome::Failed),
            _ => None,
        }
    }
}

/// One Job in a list.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Entry {
    /// The Job.
    pub job: JobRef,
    /// Its labels.
    pub labels: BTreeMap<SmolStr, SmolStr>,
    /// What controls it.
    pub owner: Option<Owner>,
    /// How it stands.
    pub standing: Standing,
    /// What it waits for, or why it failed.
    pub gist: String,
    /// Its completions so far.
    pub succeeded: u32,
    /// Those that it needs.
    pub completions: Option<u32>,
    /// When it was created.
    pub created_at: Timestamp,
    /// When it finished.
    pub finished_at: Option<Timestamp>,
    /// How long it has run, if it has started.
    pub duration: Option<SignedDuration>,
    /// Whether only its record is left.
    pub is_deleted: bool,
    is_held_up: bool,
}

fn ending(counts: &Counts, has_grown: bool, failures: impl FnOnce() -> Failures) -> String {
    match &counts.reason {
        Some(reason) if reason == "DeadlineExceeded" => reason.to_string(),
        Some(reason) => failures().main().map_or_else(|| reason.to_string(), cause_words),
        None if has_grown => "after Jobwright gave it more memory".to_owned(),
        None if counts.failed > 0 => format!("after {}", words::count(counts.failed, "failed pod")),
        None => String::new(),
    }
}

impl Entry {
    /// For a Job that exists.
    pub fn of_job(Surveyed { job, written, explanation, facts }: &Surveyed<'_>) -> Self {
        let (counts, now) = (Counts::of(job), facts.now);
        let standing = match explanation.main.state {
            _ if explanation.is_stuck(Obstacle::USUALLY_STUCK_AFTER, now) => Standing::Stuck,
            State::Suspended => Standing::Suspended,
            State::Running | State::Finishing => Standing::Running,
            State::NotOurs
            | State::Deleting
            | State::Succeeded
            | State::Failed
            | State::NoTracker => Standing::of_stage(counts.state),
            _ => Standing::Waiting,
        };
        let end = job.status.finished().map(|(_, it)| it.last_transition_time.unwrap_or(now));
        let gist = match &explanation.obstacle {
            _ if end.is_some() => {
                ending(&counts, facts.pods().any(has_grown), || Failures::of_job(job, facts.pods()))
            }
            Some(obstacle) => obstacle.summary.clone(),
            None => explanation.main.summary.clone(),
        };
        let start = job.status.start_time.filter(|_| !job.spec.suspend);
        Self {
            job: job.id.clone(),
            labels: job.labels.clone(),
            owner: written.owner(),
            standing,
            gist,
            succeeded: counts.succeeded,
            completions: counts.completions,
            created_at: job.created_at,
            finished_at: end,
            duration: start.map(|start| end.unwrap_or(now).duration_since(start)),
            is_deleted: false,
            is_held_up: explanation.is_stuck(WORTH_A_LOOK_AFTER, now),
        }
    }

    /// For one that has been deleted.
    pub fn of_record(record: &JobRecord) -> Self {
        let counts = Counts::of_record(record);
        Self {
            job: record.job.clone(),
            labels: record.labels.clone(),
            owner: record.details.owner.clone(),
            standing: Standing::of_stage(counts.state),
            gist: ending(&counts, !record.details.memory.is_empty(), || {
                Failures::of_record(record)
            }),
            succeeded: record.succeeded,
            completions: record.completions,
            created_at: record.created_at,
            finished_at: Some(record.finished_at),
            duration: Some(record.duration()),
            is_deleted: true,
            is_held_up: false,
        }
    }

    /// Its labels, without those that only repeat its name and its UID.
    pub fn chosen_labels(&self) -> impl Iterator<Item = (&SmolStr, &SmolStr)> {
        self.labels.iter().filter(|(key, _)| !is_generated_label(key))
    }

    /// The CronJob that made it.
    pub fn cron_job(&self) -> Option<&str> {
        self.owner.as_ref().filter(|it| it.kind == "CronJob").map(|it| it.name.as_str())
    }

    /// What its earlier and later runs have in common with it. A JobSet's Jobs are not runs of one another.
    fn series(&self) -> (&str, bool, &str) {
        let cron_job = self.cron_job();
        (&self.job.namespace, cron_job.is_some(), cron_job.unwrap_or(&self.job.name))
    }
}

/// Tells of each Job whether it needs attention: it has been held up for a minute, or it has failed
/// within a day and been neither retried nor followed by a success.
pub fn need_attention(all: &[&Entry], now: Timestamp) -> Vec<bool> {
    let mut successes = HashMap::new();
    for entry in all.iter().filter(|it| it.standing == Standing::Succeeded) {
        let last = successes.entry(entry.series()).or_insert(entry.created_at);
        *last = entry.created_at.max(*last);
    }
    let retried: HashSet<_> = all
        .iter()
        .filter_map(|it| Some((&it.job.namespace, it.labels.get(RETRY_OF_UID)?)))
        .collect();
    let is_open_failure = |it: &Entry| {
        it.standing == Standing::Failed
            && it.finished_at.is_some_and(|end| now.duration_since(end) < FAILURE_IS_NEWS_FOR)
            && !retried.contains(&(&it.job.namespace, &it.job.uid))
            && successes.get(&it.series()).is_none_or(|last| *last < it.created_at)
    };
    all.iter().map(|it| it.is_held_up || is_open_failure(it)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{NOW, at, record};

    #[test]
    fn a_failure_needs_attention_until_it_is_old_retried_or_followed_by_a_success() {
        let nightly = json!({"kind": "CronJob", "name": "nightly", "uid": "c"});
        let run = |name: &str, outcome: &str, age: i64, owner: &Value| {
            let job = json!({"name": name, "uid": format!("{name}-{age}")});
            let (created, finished) = (at(-age - 5), at(-age));
            let patch = json!({"job": job, "outcome": outcome, "createdAt": created, "finishedAt": finished, "owner": owner});
            Entry::of_record(&record(patch))
        };
        let mut retry = run("b-retry", "failed", 10, &Value::Null);
        retry.labels.insert(RETRY_OF_UID.into(), "b-50".into());
        let cases = [
            (run("a", "failed", 50, &Value::Null), true),
            (run("old", "failed", 90_000, &Value::Null), false),
            (run("b", "failed", 50, &Value::Null), false),
            (retry, true),
            (run("nightly-1", "failed", 300, &nightly), false),
            (run("nightly-2", "succeeded", 200, &nightly), false),
            (run("nightly-3", "failed", 100, &nightly), true),
        ];
        let (entries, expected): (Vec<_>, Vec<_>) = cases.iter().map(|(it, is)| (it, *is)).unzip();
        assert_eq!(need_attention(&entries, NOW), expected);
        assert_eq!(
            Obstacle::STUCK_AFTER.parse(),
            Ok(jobwright_model::Span(Obstacle::USUALLY_STUCK_AFTER))
        );
    }
}
