//! Starting, freezing and killing processes, and the Leases that divide their work.

use std::collections::BTreeMap;

use backoff_scheduler::Scheduler;
use jobwright_cluster::FairWindow;
use jobwright_core::{Config, Request, Tracker};
use jobwright_model::{Assignment, Change, policy::Policy};
use smol_str::{SmolStr, format_smolstr};
use ttl_cleaner::{Cleaner, Rules};

use super::{Bug, Input, Logic, Pid, Process, Replica, Resource, Service};
use crate::{
    time::{Millis, SECOND, instant},
    trace::log,
    world::{Event, World},
};

/// How long after its last renewal a replica stops writing, and its peers give it up.
const HELD_FOR: Millis = 12 * SECOND;
const LEASE_DURATION: Millis = 15 * SECOND;

impl Replica {
    fn lease_name(self) -> SmolStr {
        format_smolstr!("replica-{}", self.number)
    }
}

impl World {
    pub(crate) fn start(&mut self, replica: Replica) {
        if self.live().any(|pid| self.processes[pid].replica == replica) {
            return;
        }
        let (pid, skew) = (self.processes.len(), self.draw_skew());
        let logic = match replica.service {
            Service::Tracker => {
                let mut tracker = Tracker::new(Config {
                    scope: self.scenario.scope,
                    defaults: Policy::default(),
                    writer: format_smolstr!("w{pid}"),
                })
                .with_retry_fallback(
                    self.scenario.retry_fallback.filter(|_| !self.has(Bug::NoRetryFallback)),
                );
                if let Some(most) = self.scenario.own_watches {
                    tracker = tracker.with_pod_filter_up_to(most);
                }
                tracker.on_kubernetes_version(Some(self.scenario.kubernetes));
                Logic::Tracker(Box::new(tracker))
            }
            Service::Scheduler => Logic::Scheduler(Box::new(Scheduler::new(None))),
            Service::Cleaner => Logic::Cleaner(Box::new(Cleaner::new(Rules::default()))),
        };
        self.processes.push(Process {
            pid,
            replica,
            logic,
            skew,
            frozen_since: None,
            backlog: Vec::new(),
            holds_lease: false,
            assignment: Assignment::default(),
            watches: Default::default(),
            sweep_is_due: false,
            next_wake: None,
            in_flight: 0,
            window: FairWindow::without_rate_limit(Request::POD_WRITES, instant(self.now)),
            permits: BTreeMap::new(),
        });
        self.oracle.process_started();
        log!(self, self.processes[pid], "starts, with its clock off by {skew} ms");
        if replica.service != Service::Scheduler {
            self.begin_cached_list(pid, Resource::Jobs);
            for input in [Input::Namespaces, Input::Link, Input::LeaseHeld] {
                let delay = self.dice.delay(300);
                self.send(pid, delay, input);
            }
        }
    }

    pub(crate) fn kill(&mut self, pid: Pid) {
        log!(self, self.processes[pid], "dies");
        self.processes[pid].logic = Logic::Dead;
        self.after(LEASE_DURATION, Event::LeaseExpires(pid));
    }

    /// A service that starts over with empty caches and a new id is as good as a new process.
    pub(super) fn start_over(&mut self, pid: Pid) {
        let replica = self.processes[pid].replica;
        if replica.service != Service::Scheduler {
            self.kill(pid);
            self.start(replica);
        }
    }

    pub(super) fn resync(&mut self, pid: Pid) {
        let began = match &mut self.processes[pid].logic {
            Logic::Tracker(tracker) => tracker.resync(),
            Logic::Cleaner(cleaner) => {
                cleaner.resync();
                true
            }
            Logic::Scheduler(_) | Logic::Dead => false,
        };
        // As if a gap had been found in every watch.
        if began {
            self.begin_list(pid, Resource::Jobs);
            if self.processes[pid].replica.service == Service::Tracker {
                for pods in Resource::OF_PODS {
                    self.expire_watch(pid, pods);
                }
            }
            self.list_namespaces(pid);
        }
    }

    pub(crate) fn freeze(&mut self, pid: Pid, lasting: Millis) {
        if self.processes[pid].is_running() {
            self.processes[pid].frozen_since = Some(self.now);
            self.after(lasting, Event::Thaw(pid));
            self.after(LEASE_DURATION, Event::LeaseExpires(pid));
        }
    }

    pub(crate) fn thaw(&mut self, pid: Pid) {
        let Some(since) = self.processes[pid].frozen_since.take() else { return };
        log!(self, self.processes[pid], "thaws");
        if self.now - since >= HELD_FOR {
            self.oracle.tally.note("fault", "thaw after the Lease lapsed");
            self.processes[pid].holds_lease = false;
            self.assign(pid, Assignment::default());
            let delay = self.dice.delay(SECOND);
            self.send(pid, delay, Input::LeaseHeld);
        }
        let mut backlog = std::mem::take(&mut self.processes[pid].backlog);
        self.dice.shuffle(&mut backlog);
        for input in backlog {
            self.send(pid, 1, input);
        }
        self.wake_soon(pid);
        self.wake_watches();
    }

    pub(crate) fn expire_lease(&mut self, pid: Pid) {
        let process = &self.processes[pid];
        let silent = !process.is_alive()
            || process.frozen_since.is_some_and(|since| self.now - since >= LEASE_DURATION);
        if silent && self.leases.get(&process.replica) == Some(&pid) {
            self.drop_lease(process.replica);
        }
    }

    pub(crate) fn drop_lease(&mut self, replica: Replica) {
        self.leases.remove(&replica);
        self.announce_roster(replica.service);
    }

    pub(super) fn take_lease(&mut self, pid: Pid) {
        let replica = self.processes[pid].replica;
        if replica == Replica::BLIND && !self.has(Bug::UnsyncedTakesShare) {
            return self.oracle.tally.note("fault", "replica never syncs");
        }
        self.processes[pid].holds_lease = true;
        self.leases.insert(replica, pid);
        self.read_roster(pid, false);
        self.announce_roster(replica.service);
    }

    /// Each replica hears in its own time, so for a while two may own one Job.
    fn announce_roster(&mut self, service: Service) {
        for pid in self.replicas(service).collect::<Vec<_>>() {
            let slow = self.mishap(self.scenario.percent.watch_events_held_up);
            let delay = self.dice.delay(if slow { 10 * SECOND } else { 100 });
            self.send(pid, delay, Input::Roster);
        }
    }

    pub(super) fn read_roster(&mut self, pid: Pid, alone: bool) {
        let Process { replica: me, holds_lease, .. } = self.processes[pid];
        let peers = self.leases.keys().filter(|peer| peer.service == me.service && !alone);
        let members = peers.chain([&me]).map(|member| member.lease_name());
        let assignment = Assignment::new(me.lease_name(), members);
        if holds_lease && assignment != self.processes[pid].assignment {
            self.assign(pid, assignment);
        }
    }

    fn assign(&mut self, pid: Pid, assignment: Assignment) {
        log!(self, self.processes[pid], "shares the work among {:?}", assignment.members());
        self.oracle.assigned(pid, &assignment);
        let process = &mut self.processes[pid];
        process.assignment = assignment.clone();
        match &mut process.logic {
            Logic::Tracker(tracker) => tracker.on_assignment(assignment),
            Logic::Cleaner(cleaner) => cleaner.assign(assignment),
            Logic::Scheduler(_) | Logic::Dead => {}
        }
    }

    pub(super) fn list_namespaces(&mut self, pid: Pid) {
        let listed = self.scenario.namespaces().map(Change::Listed);
        let end = Change::ListEnded(self.api.revision);
        for change in [Change::ListBegan].into_iter().chain(listed).chain([end]) {
            match &mut self.processes[pid].logic {
                Logic::Tracker(tracker) => tracker.on_namespace(change),
                Logic::Cleaner(cleaner) => cleaner.handle_namespace(change),
                Logic::Scheduler(_) | Logic::Dead => {}
            }
        }
    }
}
