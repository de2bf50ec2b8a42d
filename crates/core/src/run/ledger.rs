//! Finishing a Job so that the ledger gets it exactly once.
//!
//! The record is published just before the terminal write, since afterwards anyone may delete the
//! Job at once. If the ledger does not answer, that write adds a finalizer instead. The verdict
//! is always stored first, so no two attempts can publish different outcomes.

use std::time::Duration;

use jobwright_events::JobFinished;
use jobwright_model::{IndexSet, text::clip};

use super::{Run, compose::whole_seconds, draft::Draft};
use crate::{
    Job, Reply, Request,
    job::{Status, UNRECORDED},
    pace::Fetch,
    state::State,
    turn::{Purpose, Step, Turn},
};

/// How long a finishing Job waits for the ledger before it finishes without.
const BRIEF_WAIT: Duration = Duration::from_millis(250);
/// Once it has finished there is no hurry, and a ledger that is always slow must still be heard.
const LONG_WAIT: Duration = Duration::from_secs(5);
const LABEL_BYTES: usize = 4096;
const INDEX_LIST_BYTES: usize = 8192;
const MESSAGE_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Publication {
    pub(super) fetch: Fetch,
    tried: bool,
    stored: bool,
    /// We finished the Job without a record, so we publish it even if the Job is deleted first.
    pub(super) owed: bool,
}

impl Publication {
    pub(super) fn has_begun(&self) -> bool {
        self.tried || self.fetch.is_in_flight()
    }

    pub(super) fn answered(&mut self, reply: &Reply, turn: &mut Turn<'_>) {
        self.fetch.end("record", reply, turn);
        self.tried = true;
        if matches!(reply, Reply::Done) {
            (self.stored, self.owed) = (true, false);
        }
    }
}

impl Run {
    /// Whether a Job that is not running has our finalizer to be taken off.
    pub(crate) fn has_ledger_work(job: &Job) -> bool {
        job.awaits_record() && (job.deleting || job.status.finished().is_some())
    }

    /// Takes a draft that lacks only the terminal condition.
    pub(super) fn finish(&mut self, mut draft: Draft, turn: &mut Turn<'_>) -> Option<Step> {
        draft.finish(&self.job, self.strict_start_time, whole_seconds(turn.now));
        if turn.bus_up && !self.publication.tried {
            let record = record(&self.job, &draft.status, &draft.state)?;
            return self.publish(record, BRIEF_WAIT, turn);
        }
        if self.publication.fetch.is_in_flight() {
            return None;
        }
        draft.state.recorded = self.publication.stored;
        // No finalizer can be added to an object that is being deleted.
        let hold = !self.publication.stored && (!self.job.deleting || self.job.awaits_record());
        draft.set_finalizer(&self.job, UNRECORDED, hold);
        Some(self.writer.send(draft, &self.job, turn))
    }

    fn publish(
        &mut self,
        record: JobFinished,
        wait: Duration,
        turn: &mut Turn<'_>,
    ) -> Option<Step> {
        self.publication.fetch.begin(turn).then(|| Step {
            request: Request::Record(Box::new(record), wait),
            purpose: Purpose::Record,
        })
    }

    /// The next step for a Job that is no longer running. `writable` says that it exists and is
    /// this replica's.
    pub(crate) fn plan_ledger(&mut self, writable: bool, turn: &mut Turn<'_>) -> Option<Step> {
        let holding = writable && Self::has_ledger_work(&self.job);
        // Without our state on it, only a Job in our scope can be one that we finished.
        let ours = !self.state.writer.is_empty()
            || turn.config.scope.runs(self.job.spec.managed_by.as_deref());
        let missing = ours
            && self.job.status.finished().is_some()
            && !self.state.recorded
            && !self.publication.stored;
        if missing && !turn.bus_up {
            return None;
        }
        // Another replica may have recorded it so long ago that the ledger has let it go.
        if missing && (self.publication.owed || (holding && self.unconfirmed_since.is_none())) {
            return self.publish(
                record(&self.job, &self.job.status, &self.state)?,
                LONG_WAIT,
                turn,
            );
        }
        if !holding {
            return None;
        }
        if self.outdated.is_some() {
            return self.read(turn);
        }
        if !self.writer.is_free(turn) {
            return None;
        }
        let mut draft = Draft::of(&self.job, &self.state);
        if !missing {
            draft.state.recorded |= self.publication.stored;
            draft.set_finalizer(&self.job, UNRECORDED, false);
        }
        Some(self.writer.send(draft, &self.job, turn))
    }
}

fn record(job: &Job, status: &Status, state: &State) -> Option<JobFinished> {
    let (outcome, condition) = status.finished()?;
    let mut truncated = false;
    let mut list = |indexes: &IndexSet| {
        let text = indexes.to_string();
        if text.len() <= INDEX_LIST_BYTES {
            return text;
        }
        truncated = true;
        clip(&text, INDEX_LIST_BYTES).rsplit_once(',').unwrap_or_default().0.to_owned()
    };
    let completed_indexes = job.spec.is_indexed().then(|| list(&status.completed_indexes));
    let failed_indexes = status.failed_indexes.as_ref().map(list);
    let mut bytes = 0;
    let fitting = job.labels.iter().take_while(|(key, value)| {
        bytes += key.len() + value.len();
        bytes <= LABEL_BYTES
    });
    Some(JobFinished {
        job: job.id.clone(),
        labels: fitting.map(|(key, value)| (key.clone(), value.clone())).collect(),
        outcome,
        reason: clip(&condition.reason, MESSAGE_BYTES).into(),
        message: clip(&condition.message, MESSAGE_BYTES).to_owned(),
        created_at: job.created_at,
        started_at: status.start_time,
        finished_at: condition.last_transition_time.unwrap_or(job.created_at),
        completions: job.spec.completions,
        succeeded: status.succeeded,
        failed: status.failed,
        completed_indexes,
        failed_indexes,
        failures: state.failures.clone(),
        truncated: truncated || bytes > LABEL_BYTES,
    })
}
