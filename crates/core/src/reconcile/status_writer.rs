//! When status is written, and whether a write was accepted.
//!
//! A write is conditional on the version that it was worked out from, and one is in flight at a
//! time. Nothing that follows from it happens until a reply or the watch shows that it applied.

use std::time::Duration;

use jiff::Timestamp;
use jobwright_events::Outcome;
use jobwright_model::{ApiError, Event, Version, after};

use super::{
    context::{Context, Pause, Timer},
    stale::{Stale, Urgency},
    step::{Purpose, Step},
};
use crate::{
    decide::update::StatusUpdate,
    job::{ConditionType, Job, UNRECORDED},
    notice::Notice,
    request::{Request, RequestId, StatusWrite},
    state,
};

/// After a write, the next waits this long per active pod, so that a large Job's changes share
/// writes while a small Job's never wait.
const SPACING_PER_POD: Duration = Duration::from_millis(2);
const LONGEST_SPACING: Duration = Duration::from_secs(1);
/// After a write, one that would only refresh counters waits this long for a better reason.
const COUNTER_SPACING: Duration = Duration::from_millis(100);
/// How long a busy tracker puts off a Job's first write, if that only says that its pods have started.
/// A pod that ends meanwhile saves a fifth of its Job's requests.
const FIRST_WRITE_WHILE_BUSY: Duration = Duration::from_millis(1500);
/// The same in a Namespace with a [`BURST`] of running Jobs, whose pods' ends are seen late. No other
/// Namespace waits longer for it.
const FIRST_WRITE_IN_A_BURST: Duration = Duration::from_secs(5);
const BURST: usize = 50;
/// How long a change waits for requests in flight, whose effects it would rather include.
const PATIENCE: Duration = Duration::from_millis(200);
/// A write goes ahead of waiting pod requests only after this many of them, and a second.
const POD_REQUESTS_PER_WRITE: u32 = 32;
/// Conflicts in a row that are retried at once.
const QUICK_CONFLICTS: u32 = 3;
/// Writes with no clear answer that are remembered. At most one of them can apply.
const REMEMBERED: usize = 16;

/// What stands between a change and its write.
#[derive(Debug, Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct Load {
    pub(super) active_pods: u32,
    pub(super) only_counters: bool,
    /// Whether nothing has been stored yet, and no deadline runs from when it is.
    pub(super) is_first: bool,
    pub(super) pod_requests_in_flight: bool,
    /// Whether a pod request may be waiting to be sent instead.
    pub(super) competing: bool,
}

#[derive(Debug)]
pub(super) struct Sent {
    pub(super) id: RequestId,
    pub(super) base: Version,
    pub(super) state_text: Option<String>,
    pub(super) update: StatusUpdate,
    changes_status: bool,
    in_flight: bool,
}

#[derive(Debug, Default)]
pub(super) struct StatusWriter {
    /// The write in flight, and earlier ones that may have been applied or may yet be.
    sent: Vec<Sent>,
    pub(super) pause: Pause,
    conflicts: u32,
    /// Whether the API server has shown the rules of Kubernetes before 1.34.2: `startTime` stays
    /// as it is on resume, and no Job may finish without one.
    pub(super) strict_start_time: bool,
    last_at: Option<Timestamp>,
    pod_requests: u32,
}

impl StatusWriter {
    pub(super) fn note_pod_request(&mut self) {
        self.pod_requests = self.pod_requests.saturating_add(1);
    }

    /// Whether a write may be sent at all.
    pub(super) fn is_free(&self, cx: &mut Context<'_>) -> bool {
        !self.sent.iter().any(|sent| sent.in_flight) && cx.allows(&self.pause)
    }

    /// Whether the time has come to look for something to write.
    pub(super) fn is_due(&self, stale: &mut Stale, at: Load, cx: &mut Context<'_>) -> bool {
        if stale.status != Urgency::Soon {
            return stale.status == Urgency::Now;
        }
        let since = *stale.status_since.get_or_insert(cx.now);
        let is_idle_news = at.is_first && at.only_counters && cx.is_busy && cx.has_company;
        let wait = match cx.running_in_namespace {
            BURST.. => FIRST_WRITE_IN_A_BURST,
            _ => FIRST_WRITE_WHILE_BUSY,
        };
        if is_idle_news && since <= cx.now && !cx.reached(Timer::Coalescing, after(since, wait)) {
            return false;
        }
        let least = if at.only_counters { COUNTER_SPACING } else { Duration::ZERO };
        let spacing = SPACING_PER_POD.saturating_mul(at.active_pods).clamp(least, LONGEST_SPACING);
        if at.competing && self.pod_requests < POD_REQUESTS_PER_WRITE {
            return false;
        }
        // A clock that stepped back must not hold up status.
        let spaced = self.last_at.is_none_or(|last| {
            spacing.is_zero()
                || last > cx.now
                || cx.reached(Timer::Coalescing, after(last, spacing))
        });
        let patience = if at.competing { LONGEST_SPACING } else { PATIENCE };
        spaced
            && (!(at.competing || at.pod_requests_in_flight)
                || since > cx.now
                || cx.reached(Timer::Coalescing, after(since, patience)))
    }

    pub(super) fn send(&mut self, mut update: StatusUpdate, job: &Job, cx: &Context<'_>) -> Step {
        update.announce(job);
        update.state.uid = job.id.uid.clone();
        update.state.writer = cx.config.writer.clone();
        update.state.write = cx.next_id.0;
        // Tools that compare a Job with its manifest take anything of ours for a difference.
        let finalizers = update.finalizers.as_ref().unwrap_or(&job.finalizers);
        let stateless = update.status.holds(ConditionType::Finished(Outcome::Succeeded)).is_some()
            && !finalizers.iter().any(|finalizer| finalizer == UNRECORDED);
        // Lessons are stored only where they leave the state all the room that it may take.
        let stored =
            || state::join(update.state.encode(job.state_room), update.lessons.encode(&job.id.uid));
        let write = StatusWrite {
            job: job.id.clone(),
            version: job.version,
            status: update.status.clone(),
            state: if stateless { None } else { stored() },
            finalizers: update.finalizers.clone(),
        };
        let is_news = job.state_text.is_some() || self.last_at.is_none();
        if write.state.is_none() && !stateless && is_news {
            let message = "The Job's annotations leave no room for Jobwright's state, so a restart may shorten its backoff";
            let warning = Event::warning(job.object_ref(), "StateNotStored", message).once();
            update.notices.push(Notice::Event(warning));
        }
        if self.sent.len() >= REMEMBERED {
            self.sent.remove(0);
        }
        self.sent.push(Sent {
            id: cx.next_id,
            base: job.version,
            state_text: write.state.clone(),
            changes_status: update.status != job.status,
            update,
            in_flight: true,
        });
        (self.last_at, self.pod_requests) = (Some(cx.now), 0);
        Step { request: Request::WriteStatus(Box::new(write)), purpose: Purpose::WriteStatus }
    }

    /// The write of ours that a version of the Job shows, even if no reply has come or will.
    pub(super) fn recognise(&mut self, job: &Job) -> Option<Sent> {
        let shown = self.sent.iter().position(|sent| {
            sent.base < job.version
                && match &job.state_text {
                    Some(_) => job.state_text == sent.state_text,
                    // Another replica may have finished it in the same words. The reply will tell.
                    None if sent.in_flight && job.status.finished().is_some() => false,
                    None => sent.changes_status && job.status == sent.update.status,
                }
        });
        let shown = shown.map(|position| self.sent.remove(position));
        // The others can no longer apply. One in flight may have, and its reply will say.
        self.sent.retain(|sent| sent.base >= job.version || (sent.in_flight && shown.is_none()));
        shown.inspect(|_| self.succeeded())
    }

    /// The write that a reply accepts, unless the watch has shown it already.
    pub(super) fn accepted(&mut self, id: RequestId) -> Option<Sent> {
        let sent = self.take(id)?;
        self.sent.retain(|other| other.base > sent.base);
        self.succeeded();
        Some(sent)
    }

    fn succeeded(&mut self) {
        self.conflicts = 0;
        self.pause.succeeded();
    }

    /// Notes a failure, and returns the version that the write was for, unless the watch has shown it.
    pub(super) fn failed(
        &mut self,
        id: RequestId,
        error: &ApiError,
        cx: &mut Context<'_>,
    ) -> Option<Version> {
        let sent = self.take(id)?;
        let base = sent.base;
        if error.is_conflict() {
            self.conflicts += 1;
            if self.conflicts.is_multiple_of(QUICK_CONFLICTS) {
                // Whoever keeps changing the Job is no reason to wait ever longer.
                self.pause.succeeded();
                self.pause.failed(error, cx.now);
            }
        } else if error.is_not_found() && self.pause.failures() == 0 {
            self.pause.failed(error, cx.now);
        } else {
            cx.failed("write_status", error, &mut self.pause);
        }
        if error.is_unclear() {
            self.sent.push(Sent { in_flight: false, ..sent });
        }
        Some(base)
    }

    fn take(&mut self, id: RequestId) -> Option<Sent> {
        let position = self.sent.iter().position(|sent| sent.id == id)?;
        Some(self.sent.remove(position))
    }

    /// Whether the fate of every write is known, or if nothing more will be `seen`, ever can be.
    pub(super) fn is_settled(&self, seen: bool) -> bool {
        self.sent.iter().all(|sent| !sent.in_flight && !seen)
    }
}
