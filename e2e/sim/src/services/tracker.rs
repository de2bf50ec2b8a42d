//! job-tracker's shell.

use std::{rc::Rc, time::Duration};

use jiff::Timestamp;
use jobwright_cluster::{Polled, RequestQueue};
use jobwright_core::{Decision, Incident, Job, Notice, Pod, Reply, Request, RequestId, Tracker};
use jobwright_model::{Change, Decoded, after};

use super::{Ask, Logic, Message, Pid, Process, Purpose, Replica, Resource, watch::is_labelled};
use crate::{
    Violation,
    cluster::number_of,
    report::{Check, ensure},
    time::instant,
    trace::{self, log},
    world::World,
};

/// A tracker, and what its clock reads.
struct Requests<'a>(&'a mut Tracker, Timestamp);

impl RequestQueue for Requests<'_> {
    type Request = (RequestId, Request);

    fn next_request(&mut self, admits: &dyn Fn(&str) -> bool) -> Option<Self::Request> {
        self.0.poll_where(self.1, admits)
    }

    fn set_aside(&mut self, namespace: &str) {
        self.0.set_aside(namespace);
    }

    fn take_back(&mut self, namespace: &str) {
        self.0.take_back(namespace);
    }
}

impl World {
    fn tracker(&mut self, pid: Pid) -> Option<&mut Tracker> {
        match &mut self.processes[pid].logic {
            Logic::Tracker(tracker) => Some(tracker),
            _ => None,
        }
    }

    /// Gives the tracker one input, and checks its cache straight after.
    fn feed(&mut self, pid: Pid, input: impl FnOnce(&mut Tracker, Timestamp)) -> Check {
        let now = self.clock(pid);
        if let Logic::Tracker(tracker) = &mut self.processes[pid].logic {
            input(tracker, now);
            self.oracle.judge(|oracle| oracle.check_cache(pid, tracker))?;
        }
        self.pass_on_notices(pid)
    }

    pub(super) fn tracker_sees_job(&mut self, pid: Pid, change: Change<Decoded<Rc<Job>>>) -> Check {
        let name = |job: &Rc<Job>| format!("{} v{}", job.id.uid, job.version);
        log!(self, self.processes[pid], "sees of Jobs: {}", trace::change(&change, name));
        if let Ok(change) = change.clone().transpose() {
            self.oracle.job_watched(pid, &change);
        }
        let change = change.map(|job| job.map(Rc::unwrap_or_clone));
        if !self.bug_sees_job(pid, &change) {
            return Ok(());
        }
        self.expect_sweep(pid);
        self.feed(pid, |tracker, now| tracker.on_decoded_job(change, now))
    }

    pub(super) fn tracker_sees_pod(
        &mut self,
        pid: Pid,
        from: Resource,
        change: Change<Decoded<Rc<Pod>>>,
    ) -> Check {
        let name = |pod: &Rc<Pod>| format!("{} v{}", pod.uid, pod.version);
        log!(self, self.processes[pid], "sees of {from:?}: {}", trace::change(&change, name));
        let heeded = change.clone().transpose().ok().filter(|change| match change {
            Change::Listed(pod) | Change::Applied(pod) | Change::Deleted(pod) => {
                self.source_of(pid, &pod.namespace) == from
            }
            Change::ListBegan | Change::ListEnded(_) => false,
        });
        if let Some(change) = &heeded {
            self.oracle.pod_watched(pid, change);
        }
        let was_filtered = self.is_filtered(pid);
        let mut change = change.map(|pod| pod.map(Rc::unwrap_or_clone));
        self.bug_sees_pod(pid, &mut change)?;
        self.feed(pid, |tracker, now| match from.namespace() {
            Some(namespace) => tracker.on_pod_in(&namespace.into(), change, now),
            None => tracker.on_decoded_pod(change, now),
        })?;
        let Some(Change::Deleted(pod)) = heeded else { return Ok(()) };
        let last = self.api.pods.last(number_of(&pod.uid));
        let is_real =
            last.version == pod.version && self.api.pods.get(number_of(&pod.uid)).is_none();
        let is_doubted =
            self.source_of(pid, &pod.namespace) != from || self.is_filtered(pid) != was_filtered;
        if !is_real {
            self.oracle.tally.note("watch", "pod only looks deleted");
        } else if !is_doubted {
            self.oracle.pod_deletion_shown(pid, number_of(&pod.uid));
        }
        self.feed(pid, |_, _| ())
    }

    pub(super) fn tracker_hears(&mut self, pid: Pid, id: RequestId, reply: Reply) -> Check {
        self.oracle.replied(pid, id, &reply);
        let process = &mut self.processes[pid];
        if let Some(permit) = process.permits.remove(&id) {
            let error = if let Reply::Failed(error) = &reply { Some(error) } else { None };
            process.window.end(permit, error, instant(self.now));
        }
        // The reply to a create shows the pod's labels.
        let created = match &reply {
            Reply::Written(receipt) if receipt.uid.starts_with('p') => {
                let mut log = self.api.pods.log.iter().map(|entry| &entry.object);
                log.find(|pod| pod.uid == receipt.uid).filter(|pod| pod.version == receipt.version)
            }
            _ => None,
        };
        let unlabelled = created.filter(|pod| !is_labelled(pod)).map(|pod| pod.namespace.clone());
        self.feed(pid, |tracker, now| {
            unlabelled.inspect(|namespace| tracker.watch_whole(namespace));
            tracker.on_reply(id, reply, now);
        })
    }

    pub(super) fn poll_tracker(&mut self, pid: Pid) -> Result<Option<Timestamp>, Violation> {
        let (now, instant) = (self.clock(pid), instant(self.now));
        while self.may_send(pid) {
            let Process { logic: Logic::Tracker(tracker), window, .. } = &mut self.processes[pid]
            else {
                break;
            };
            let polled = window.poll(&mut Requests(tracker, now), Duration::ZERO, instant);
            let (id, request) = match polled {
                Polled::Ready(next) => next,
                Polled::Blocked(wait) => return Ok(Some(after(now, wait))),
                Polled::Idle(reopening) => {
                    let reopening = reopening.map(|wait| after(now, wait));
                    let wake = tracker.next_wake().into_iter().chain(reopening).min();
                    return self.pass_on_notices(pid).map(|()| wake);
                }
                other => unreachable!("{other:?}"),
            };
            let ask = if tracker.addendum(id).by_force { Ask::ByForce } else { Ask::Request };
            self.pass_on_notices(pid)?;
            if let Some(kind) = request.kind() {
                let Process { window, permits, .. } = &mut self.processes[pid];
                if let Some(refusal) = window.refusal(request.namespace(), kind, instant) {
                    self.oracle.tally.note("limit", "request held back after 429s");
                    self.tracker_hears(pid, id, Reply::Failed(refusal))?;
                    continue;
                }
                permits.insert(id, window.begin(request.namespace(), kind, instant));
            }
            let purpose = match &request {
                Request::Record(record, _) => Purpose::Ledger(id, record.clone()),
                _ => Purpose::Tracker(id),
            };
            self.call(pid, purpose, ask(request))?;
        }
        Ok(None)
    }

    pub(super) fn pass_on_notices(&mut self, pid: Pid) -> Check {
        let Some(notices) = self.tracker(pid).map(Tracker::take_notices) else { return Ok(()) };
        let blind = self.processes[pid].replica == Replica::BLIND;
        let orders = self.tracker(pid).map(Tracker::take_watch_orders).unwrap_or_default();
        orders.iter().filter(|_| !blind).for_each(|order| self.obey(pid, order));
        for notice in notices {
            match notice {
                Notice::Count(count) => self.oracle.counted(pid, &count),
                Notice::RetryWanted(wanted) => self.publish(&Message::Wanted(wanted)),
                Notice::RelistPods if blind => {}
                Notice::RelistPods => {
                    let how = self.tracker(pid).map(|it| it.shared_watch()).unwrap_or_default();
                    self.begin_shared_watch(pid, how);
                }
                Notice::Event(event) => {
                    let decision = Decision::ALL.iter().find(|(_, reason)| event.reason == *reason);
                    decision.inspect(|(_, reason)| self.oracle.tally.note("decision", reason));
                    log!(self, self.processes[pid], "Event {}: {}", event.reason, event.message);
                }
                Notice::Rewound => {
                    ensure!(
                        CacheMovesForward,
                        self.oracle.restored,
                        "took the cluster for restored"
                    );
                }
            }
        }
        for incident in self.tracker(pid).map(Tracker::take_incidents).unwrap_or_default() {
            log!(self, self.processes[pid], "{incident:?}");
            match incident {
                Incident::RecordLost(job) => {
                    self.oracle.judge(|oracle| oracle.check_record_lost(&job))?;
                }
                Incident::RetryFallback(_) => {
                    self.oracle.tally.note("pod", "retried without a scheduler");
                }
                other => ensure!(Converges, self.oracle.restored, "{other:?}"),
            }
        }
        self.oracle.judge(|oracle| oracle.check_metrics(pid))
    }
}
