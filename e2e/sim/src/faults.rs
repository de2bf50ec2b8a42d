//! The faults that strike at a moment of their own. Those of single requests, messages and watch
//! events are drawn where these travel.

use crate::{
    cluster::number_of,
    services::{Input, Pid, Replica, Resource, Service},
    time::{Millis, SECOND},
    trace::log,
    world::{Event, World},
};

/// The longest that anything hangs, lags or stays away.
pub(crate) const LONGEST_FAULT: Millis = 30 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Crash,
    CrashScheduler,
    Freeze,
    /// A replica joins, or stops cleanly for a while.
    Scale,
    /// A replica's view of the Leases is stale, so it takes its peers for dead.
    Overlap,
    StallWatch,
    /// 410 Gone.
    ExpireWatch,
    StepClock,
    StopBus,
    WipeBus,
    /// For a while no service can decode one Job or pod.
    Garble,
    /// No fault, but it may come at any moment.
    Resync,
}

impl Fault {
    pub(crate) const ALL: [Self; 12] = [
        Self::Crash,
        Self::CrashScheduler,
        Self::Freeze,
        Self::Scale,
        Self::Overlap,
        Self::StallWatch,
        Self::ExpireWatch,
        Self::StepClock,
        Self::StopBus,
        Self::WipeBus,
        Self::Garble,
        Self::Resync,
    ];

    pub(crate) fn spares_trackers(self) -> bool {
        matches!(self, Self::CrashScheduler | Self::StopBus | Self::WipeBus)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Crash => "crash",
            Self::CrashScheduler => "scheduler crash",
            Self::Freeze => "freeze",
            Self::Scale => "replica joins or leaves",
            Self::Overlap => "replicas overlap",
            Self::StallWatch => "watch stalls",
            Self::ExpireWatch => "watch expires",
            Self::StepClock => "clock steps",
            Self::StopBus => "NATS stops",
            Self::WipeBus => "NATS loses its disk",
            Self::Garble => "object unreadable",
            Self::Resync => "resync",
        }
    }
}

impl World {
    pub(crate) fn strike(&mut self) {
        if !self.is_stormy() || self.scenario.faults.is_empty() {
            return;
        }
        self.within(2 * self.scenario.fault_pause, Event::Fault);
        let fault = self.dice.pick(&self.scenario.faults);
        let service = match self.dice.number(0..=9) {
            _ if fault == Fault::CrashScheduler => Service::Scheduler,
            0 => Service::Scheduler,
            1 | 2 => Service::Cleaner,
            _ => Service::Tracker,
        };
        let Some(pid) = self.dice.any(self.replicas(service).collect::<Vec<_>>()) else { return };
        let lasting = self.dice.millis(1..=LONGEST_FAULT) / self.dice.pick(&[1, 1, 5, 30]) + 1;
        let own = self.dice.pick(&Resource::OF_PODS);
        let resource = self.dice.pick(&[Resource::Jobs, Resource::Jobs, Resource::Pods, own]);
        log!(
            self,
            "fault",
            "{}: {}, {resource:?}, {lasting} ms",
            fault.name(),
            self.processes[pid]
        );
        self.oracle.tally.note("fault", fault.name());
        match fault {
            Fault::Crash | Fault::CrashScheduler => self.crash(pid),
            Fault::Freeze => self.freeze(pid, lasting),
            Fault::Scale => self.scale(pid, lasting),
            Fault::Overlap => {
                self.send(pid, 1, Input::Alone);
                self.send(pid, lasting + 1, Input::Roster);
            }
            Fault::StallWatch => self.stall_watch(pid, resource, lasting),
            Fault::ExpireWatch => self.expire_watch(pid, resource),
            Fault::StepClock => {
                self.processes[pid].skew = self.draw_skew();
                self.wake(pid, 1);
            }
            Fault::StopBus => self.stop_bus(lasting),
            Fault::WipeBus => {
                self.bus.ledger.clear();
                self.stop_bus(lasting);
            }
            Fault::Garble => self.garble(resource, lasting),
            Fault::Resync => self.send(pid, 1, Input::Resync),
        }
    }

    pub(crate) fn draw_skew(&mut self) -> Millis {
        self.dice.millis(-self.scenario.skew..=self.scenario.skew)
    }

    /// Kills a process. Its replica comes back, at once or after its Lease has run out.
    pub(crate) fn crash(&mut self, pid: Pid) {
        if self.processes[pid].is_alive() {
            self.kill(pid);
            let pause = self.dice.delay(LONGEST_FAULT);
            self.after(pause, Event::Start(self.processes[pid].replica));
        }
    }

    fn scale(&mut self, pid: Pid, lasting: Millis) {
        let replica = self.processes[pid].replica;
        let joining = Replica { number: self.dice.number(0..=2), ..replica };
        if self.processes.iter().any(|process| process.replica == joining) {
            self.kill(pid);
            self.drop_lease(replica);
            self.after(lasting, Event::Start(replica));
        } else {
            self.start(joining);
        }
    }

    fn garble(&mut self, resource: Resource, lasting: Millis) {
        let (resource, id) = match resource {
            Resource::Jobs => (resource, self.dice.any(self.api.jobs.iter().map(|(id, _)| id))),
            _ => (Resource::Pods, self.dice.any(self.api.pods.iter().map(|(id, _)| id))),
        };
        self.garbled.extend(id.map(|id| ((resource, id), self.now + lasting)));
        if resource == Resource::Jobs {
            self.after(lasting, Event::ResyncCleaners);
        }
    }

    /// Whether the Job or pod with this UID cannot be decoded now.
    pub(crate) fn is_garbled(&self, uid: &str) -> bool {
        let resource = if uid.starts_with('j') { Resource::Jobs } else { Resource::Pods };
        self.garbled.get(&(resource, number_of(uid))).is_some_and(|until| self.now < *until)
    }

    fn stop_bus(&mut self, lasting: Millis) {
        if !self.bus.down {
            self.set_bus(false);
            self.after(lasting, Event::BusReturns);
        }
    }
}
