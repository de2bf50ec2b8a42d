//! Stand-ins for the services' shells: all that lies between their logic and the world.

mod bugs;
mod bus;
mod cleaner;
mod lifecycle;
mod network;
mod outbox;
mod serve;
mod sweep;
mod tracker;
mod watch;

use std::{collections::BTreeMap, fmt};

use backoff_scheduler::Scheduler;
pub use bugs::Bug;
pub(crate) use bugs::Planted;
pub(crate) use bus::{Bus, Message};
use jiff::Timestamp;
use jobwright_cluster::{FairWindow, Permit};
use jobwright_core::{Reply, RequestId, Tracker};
use jobwright_model::Assignment;
pub(crate) use network::{Ask, Call, Purpose};
use ttl_cleaner::Cleaner;
pub(crate) use watch::Resource;
use watch::Watch;

use crate::{
    report::Check,
    time::{Millis, millis, stamp},
    trace::{self, log},
    world::{Event, World},
};

/// Processes are numbered in the order of their start.
pub(crate) type Pid = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Service {
    Tracker,
    Scheduler,
    Cleaner,
}

/// What a Lease is named after. A restart keeps it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Replica {
    pub(crate) service: Service,
    pub(crate) number: u32,
}

impl Replica {
    /// The tracker that may never list pods.
    pub(crate) const BLIND: Self = Self { service: Service::Tracker, number: 9 };
}

pub(crate) enum Logic {
    Tracker(Box<Tracker>),
    Scheduler(Box<Scheduler>),
    Cleaner(Box<Cleaner>),
    Dead,
}

pub(crate) struct Process {
    pid: Pid,
    pub(crate) replica: Replica,
    pub(crate) logic: Logic,
    pub(crate) skew: Millis,
    frozen_since: Option<Millis>,
    /// What arrived while it was frozen.
    backlog: Vec<Input>,
    holds_lease: bool,
    assignment: Assignment,
    watches: [Watch; 4],
    sweep_is_due: bool,
    next_wake: Option<Millis>,
    in_flight: usize,
    /// A tracker's real limits on its requests, and the places that those in flight have.
    window: FairWindow,
    permits: BTreeMap<RequestId, Permit>,
}

/// What reaches a process other than through a watch.
pub(crate) enum Input {
    Reply(Purpose, Reply),
    Message(Message),
    Namespaces,
    /// The connection to NATS has come or gone.
    Link,
    /// Its Lease has been taken or renewed after a lapse.
    LeaseHeld,
    /// It sees the live Leases.
    Roster,
    /// It sees none but its own.
    Alone,
    Resync,
    /// It goes over the pods that its watch leaves out.
    Sweep,
    /// It finds out that etcd has been restored.
    Rewound,
}

impl Process {
    pub(crate) fn is_alive(&self) -> bool {
        !matches!(self.logic, Logic::Dead)
    }

    fn is_running(&self) -> bool {
        self.is_alive() && self.frozen_since.is_none()
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}{}.{}", self.replica.service, self.replica.number, self.pid)
    }
}

impl World {
    pub(crate) fn live(&self) -> impl Iterator<Item = Pid> {
        self.processes.iter().filter(|process| process.is_alive()).map(|process| process.pid)
    }

    pub(crate) fn replicas(&self, service: Service) -> impl Iterator<Item = Pid> {
        self.live().filter(move |pid| self.processes[*pid].replica.service == service)
    }

    /// The time as a process believes it.
    fn clock(&self, pid: Pid) -> Timestamp {
        stamp(self.now + self.processes[pid].skew)
    }

    pub(crate) fn send(&mut self, pid: Pid, delay: Millis, input: Input) {
        self.after(delay, Event::Arrive(pid, Box::new(input)));
    }

    /// Wakes a process after this delay, unless it wakes before.
    pub(crate) fn wake(&mut self, pid: Pid, delay: Millis) {
        let (process, time) = (&mut self.processes[pid], self.now + delay);
        if process.next_wake.is_none_or(|next| time < next) {
            process.next_wake = Some(time);
            self.after(delay, Event::Wake(pid));
        }
    }

    /// Sometimes more arrives before a process gets to decide.
    fn wake_soon(&mut self, pid: Pid) {
        let delay = self.dice.pick(&[0, 0, 1, 5]);
        self.wake(pid, delay);
    }

    pub(crate) fn arrive(&mut self, pid: Pid, input: Input) -> Check {
        let process = &mut self.processes[pid];
        if !process.is_running() {
            process.backlog.extend(process.is_alive().then_some(input));
            return Ok(());
        }
        self.wake_soon(pid);
        match input {
            Input::Reply(purpose, reply) => {
                log!(self, self.processes[pid], "<- {purpose}: {}", trace::reply(&reply));
                self.processes[pid].in_flight -= 1;
                match purpose {
                    Purpose::Ledger(id, record) if matches!(reply, Reply::Failed(_)) => {
                        return self.call(pid, Purpose::Tracker(id), Ask::Outbox(record));
                    }
                    Purpose::Tracker(id) | Purpose::Ledger(id, _) => {
                        self.bug_hears(pid, id, &reply);
                        return self.tracker_hears(pid, id, reply);
                    }
                    Purpose::Expiry(deletion) => self.cleaner_hears(pid, Some(&deletion), &reply),
                    Purpose::Prompt => self.cleaner_hears(pid, None, &reply),
                }
            }
            Input::Message(message) => self.hear(pid, &message),
            Input::Namespaces => self.list_namespaces(pid),
            Input::Link => {
                let (up, now) = (!self.bus.down, self.clock(pid));
                if let Logic::Tracker(tracker) = &mut self.processes[pid].logic {
                    tracker.on_bus(up, now);
                }
            }
            Input::LeaseHeld => self.take_lease(pid),
            Input::Roster => self.read_roster(pid, false),
            Input::Alone => self.read_roster(pid, true),
            Input::Resync => self.resync(pid),
            Input::Sweep => self.sweep(pid),
            Input::Rewound if self.has(Bug::IgnoresRestore) => {}
            Input::Rewound => self.start_over(pid),
        }
        self.pass_on_notices(pid)
    }

    pub(crate) fn on_wake(&mut self, pid: Pid) -> Check {
        let (now, process) = (self.now, &mut self.processes[pid]);
        if process.next_wake.take_if(|time| *time == now).is_none() || !process.is_running() {
            return Ok(());
        }
        if let Some(pause) = self.bug_pause(pid) {
            self.wake(pid, pause);
            return Ok(());
        }
        let wake = match self.processes[pid].replica.service {
            Service::Tracker => self.poll_tracker(pid)?,
            Service::Scheduler => self.poll_scheduler(pid),
            Service::Cleaner => self.poll_cleaner(pid)?,
        };
        if let Some(wake) = wake {
            self.wake(pid, (millis(wake) - millis(self.clock(pid))).max(1));
        }
        Ok(())
    }

    /// If not, the reply or the Lease that changes this wakes it again.
    fn may_send(&self, pid: Pid) -> bool {
        let process = &self.processes[pid];
        process.holds_lease && process.in_flight < self.scenario.window
    }
}
