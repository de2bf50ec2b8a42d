//! job-tracker's shell.

use std::rc::Rc;

use jiff::Timestamp;
use jobwright_core::{Job, Notice, Pod, Reply, RequestId, Tracker};
use jobwright_model::Change;

use super::{Ask, Logic, Message, Pid, Purpose, Resource, watch::map};
use crate::{
    Violation,
    report::{Check, ensure},
    trace::{self, log},
    world::World,
};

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
            self.oracle.check_cache(pid, tracker)?;
        }
        self.pass_on_notices(pid)
    }

    pub(super) fn tracker_sees_job(&mut self, pid: Pid, change: &Change<Rc<Job>>) -> Check {
        let name = |job: &Rc<Job>| format!("{} v{}", job.id.uid, job.version);
        log!(self, self.processes[pid], "sees of Jobs: {}", trace::change(change, name));
        self.oracle.job_watched(pid, change);
        self.feed(pid, |tracker, now| tracker.on_job(map(change, |job| Job::clone(job)), now))
    }

    pub(super) fn tracker_sees_pod(&mut self, pid: Pid, change: &Change<Rc<Pod>>) -> Check {
        let name = |pod: &Rc<Pod>| format!("{} v{}", pod.uid, pod.version);
        log!(self, self.processes[pid], "sees of pods: {}", trace::change(change, name));
        self.oracle.pod_watched(pid, change);
        self.feed(pid, |tracker, now| tracker.on_pod(map(change, |pod| Pod::clone(pod)), now))
    }

    pub(super) fn tracker_hears(&mut self, pid: Pid, id: RequestId, reply: Reply) -> Check {
        self.oracle.replied(pid, id, &reply);
        self.feed(pid, |tracker, now| tracker.on_reply(id, reply, now))
    }

    pub(super) fn tracker_turn(&mut self, pid: Pid) -> Result<Option<Timestamp>, Violation> {
        let now = self.clock(pid);
        while self.may_send(pid) {
            let next = self.tracker(pid).and_then(|tracker| tracker.poll(now));
            self.pass_on_notices(pid)?;
            let Some((id, request)) = next else {
                return Ok(self.tracker(pid).and_then(|tracker| tracker.next_wake()));
            };
            self.call(pid, Purpose::Tracker(id), Ask::Request(request))?;
        }
        Ok(None)
    }

    pub(super) fn pass_on_notices(&mut self, pid: Pid) -> Check {
        let Some(notices) = self.tracker(pid).map(Tracker::take_notices) else { return Ok(()) };
        for notice in notices {
            ensure!(CacheMovesForward, notice != Notice::Rewound, "took the cluster for restored");
            match notice {
                Notice::Count(count) => self.oracle.counted(pid, &count),
                Notice::RetryWanted(wanted) => self.publish(&Message::Wanted(wanted)),
                Notice::RelistPods => self.begin_list(pid, Resource::Pods),
                Notice::Event(event) => {
                    log!(self, self.processes[pid], "Event {}: {}", event.reason, event.message);
                }
                Notice::Rewound => {}
            }
        }
        self.oracle.check_metrics(pid)
    }
}
