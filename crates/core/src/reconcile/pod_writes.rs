//! Patches and deletions of single pods.

use std::collections::{BTreeMap, BTreeSet};

use jobwright_events::JobRef;
use jobwright_model::{ApiError, Event, ObjectRef, Uid};

use super::{
    context::{Context, Pause, is_worth_telling},
    step::{Purpose, SentPodWrite, Step},
};
use crate::{
    cache::JobPods,
    decide::pod_write::{Kind, PodWrite, lost_words},
    decision::Decision,
    notice::Count,
    pod::Finalizers,
    request::{PodChange, PodPatch, Reply, Request},
};

/// After this many pauses, some six seconds, "gone" counts as a refusal that the user should see.
const FAILURES_BEFORE_DISBELIEF: u32 = 5;

/// The writes that one Job's pods need. A pod whose write failed steps aside, so that it holds up no other.
#[derive(Debug, Default)]
pub(crate) struct PodWrites {
    ready: BTreeMap<Uid, PodWrite>,
    stuck: BTreeMap<Uid, PodWrite>,
    in_flight: BTreeSet<Uid>,
    /// The stuck pod that was tried last. They are tried in rotation, one at a time.
    probe: Uid,
    probe_pause: Pause,
    /// Holds back all writes while the server itself is in trouble.
    server_pause: Pause,
}

impl PodWrites {
    pub(crate) fn set(&mut self, uid: &Uid, write: Option<PodWrite>) {
        // The reply to a write in flight causes another look at its pod.
        match write.filter(|_| !self.in_flight.contains(uid)) {
            None => drop((self.ready.remove(uid), self.stuck.remove(uid))),
            Some(write) if self.stuck.get(uid) == Some(&write) => {}
            Some(write) => {
                self.stuck.remove(uid);
                self.ready.insert(uid.clone(), write);
            }
        }
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    pub(crate) fn is_in_flight(&self, uid: &Uid) -> bool {
        self.in_flight.contains(uid)
    }

    pub(crate) fn any_stuck(&self) -> bool {
        !self.stuck.is_empty()
    }

    fn pop(&mut self, cx: &mut Context<'_>) -> Option<(Uid, PodWrite)> {
        if (self.ready.is_empty() && self.stuck.is_empty()) || !cx.allows(&self.server_pause) {
            return None;
        }
        self.ready.pop_first().or_else(|| {
            if self.in_flight.contains(&self.probe) || !cx.allows(&self.probe_pause) {
                return None;
            }
            let later =
                self.stuck.range::<Uid, _>(&self.probe..).find(|(uid, _)| **uid != self.probe);
            self.probe = later.or(self.stuck.first_key_value())?.0.clone();
            self.stuck.remove_entry(&self.probe)
        })
    }

    fn succeeded(&mut self, uid: &Uid) {
        self.server_pause.succeeded();
        if *uid == self.probe {
            self.probe_pause.succeeded();
            self.ready.append(&mut self.stuck);
        }
    }

    pub(super) fn next(
        &mut self,
        job: &JobRef,
        pods: &mut JobPods,
        managed: Finalizers,
        cx: &mut Context<'_>,
    ) -> Option<Step> {
        let (uid, write) = self.pop(cx)?;
        let tracked = pods.get_mut(&uid)?;
        self.in_flight.insert(uid.clone());
        // Noted before sending, since the watch may show the effect before the reply comes.
        tracked.timed_out |= write.kind == Kind::TimeOut;
        tracked.giving_up |= write.kind == Kind::GiveUp;
        tracked.discarded |= write == Kind::Discard.always();

        let (namespace, name) = (job.namespace.clone(), tracked.pod.name.clone());
        let version = write.only_at;
        let change = match write.kind {
            Kind::Release | Kind::Discard => Some(PodChange::Release(tracked.held_by(managed))),
            Kind::Disown => Some(PodChange::Disown(tracked.held_by(managed), job.uid.clone())),
            Kind::Mark(mark) => Some(PodChange::Mark(mark)),
            Kind::Delete | Kind::TimeOut | Kind::Prune | Kind::GiveUp => None,
        };
        let sent = SentPodWrite {
            uid: uid.clone(),
            name: name.clone(),
            write,
            words: match write.kind {
                Kind::TimeOut => tracked.pod.waiting_reason(),
                Kind::GiveUp => lost_words(&tracked.pod),
                _ => String::new(),
            },
        };
        let request = match change {
            Some(change) => Request::PatchPod(PodPatch { namespace, name, uid, version, change }),
            None => Request::DeletePod { namespace, name, uid, version },
        };
        Some(Step { request, purpose: Purpose::WritePod(sent) })
    }

    /// `job` is where Events go, if there is a Job to show them.
    pub(super) fn answered(
        &mut self,
        sent: &SentPodWrite,
        reply: &Reply,
        pods: &mut JobPods,
        job: Option<ObjectRef>,
        cx: &mut Context<'_>,
    ) {
        self.in_flight.remove(&sent.uid);
        if let Reply::Failed(error) = reply {
            if pods.tracked.cached(&sent.uid).is_some() {
                self.stuck.insert(sent.uid.clone(), sent.write);
                pods.touch(&sent.uid);
            }
            return self.failed(sent, error, job, cx);
        }
        let version =
            if let Reply::Written(receipt) = reply { Some(receipt.version) } else { None };
        self.succeeded(&sent.uid);
        pods.edit(&sent.uid, |tracked| match sent.write.kind {
            Kind::Release | Kind::Discard => {
                tracked.released_through = version;
                tracked.discarded |= sent.write.kind == Kind::Discard;
            }
            Kind::Disown => tracked.gone_through = version,
            Kind::Mark(mark) => tracked.our_gate_mark = Some(mark),
            Kind::Delete | Kind::TimeOut | Kind::Prune => tracked.we_deleted_at = Some(cx.now),
            Kind::GiveUp => tracked.given_up = true,
        });
        report(sent, job, cx);
    }

    fn failed(
        &mut self,
        sent: &SentPodWrite,
        error: &ApiError,
        job: Option<ObjectRef>,
        cx: &mut Context<'_>,
    ) {
        let failures = self.probe_pause.failures();
        if error.is_conflict() || (says_gone(error) && failures < FAILURES_BEFORE_DISBELIEF) {
            // Most likely our view of the pod is behind, which the watch will mend.
            return self.probe_pause.failed(error, cx.now);
        }
        if error.is_throttled() || error.is_unclear() {
            self.server_pause.failed(error, cx.now);
        }
        let (step, reason, message) = if sent.write.kind.deletes() {
            ("delete_pod", "FailedDelete", format!("Error deleting: {error}"))
        } else {
            ("update_pod", "FailedUpdate", format!("Error updating pod {}: {error}", sent.name))
        };
        cx.failed(step, error, &mut self.probe_pause);
        if let Some(job) = job.filter(|_| is_worth_telling(&self.probe_pause, error)) {
            cx.event(Event::warning(job, reason, message));
        }
    }
}

/// A proxy or a webhook can say this of a pod that exists, so the write stays until the watch agrees.
fn says_gone(error: &ApiError) -> bool {
    error.is_not_found() || (error.is_invalid() && error.has_cause("metadata.uid"))
}

fn report(sent: &SentPodWrite, job: Option<ObjectRef>, cx: &mut Context<'_>) {
    let SentPodWrite { name, write, words, .. } = sent;
    match (write.kind, job) {
        (Kind::Prune, _) => cx.count(Count::PodPruned),
        (Kind::Delete, Some(job)) => {
            cx.event(Event::normal(job, "SuccessfulDelete", format!("Deleted pod: {name}")));
        }
        (Kind::TimeOut, Some(job)) => {
            let message = format!(
                "Deleted pod {name}, which was still Pending after its pending-timeout: {words}"
            );
            cx.event(Event::warning(job, "PendingTimeout", message));
            cx.count(Count::PendingTimeout);
        }
        (Kind::GiveUp, Some(job)) => cx.event(Decision::PodLost.event(job, words)),
        _ => {}
    }
}
