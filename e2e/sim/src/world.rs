//! Everything that exists in a run, and the loop that moves it on.

use std::collections::BTreeMap;

use crate::{
    Options, Report, Violation,
    cluster::{Api, JobId, PodId, PodStep, Snapshot},
    dice::Dice,
    oracle::Oracle,
    report::{Check, ensure},
    scenario::Scenario,
    services::{Bus, Call, Input, Pid, Planted, Process, Replica, Resource, Service},
    time::{Millis, SECOND},
    trace::log,
};

/// Far more than any run needs. One that gets this far is in a loop.
const MAX_STEPS: u64 = 200_000;

pub(crate) enum Event {
    /// Something reaches a process.
    Arrive(Pid, Box<Input>),
    /// A process decides what to send.
    Wake(Pid),
    /// A watch moves on.
    Pump(Pid, Resource),
    /// A request reaches the API server or the ledger.
    Land(Box<Call>),
    Node(PodId, PodStep),
    /// The garbage collector looks at a deleted Job.
    Collect(JobId),
    CreateJob,
    UserActs,
    Fault,
    Start(Replica),
    Thaw(Pid),
    /// This process's Lease runs out, unless it has been renewed or taken over.
    LeaseExpires(Pid),
    BusReturns,
    /// NATS stops, and stays away until all is quiet.
    BusLeaves,
    /// Some tracker carries the outbox to the ledger.
    DeliverOutbox,
    /// A cleaner reads a Job again only when it changes, or at a resync.
    ResyncCleaners,
    TakeSnapshot,
    Restore(Box<Snapshot>),
    StormEnds,
}

pub(crate) struct World {
    pub(crate) options: Options,
    pub(crate) dice: Dice,
    pub(crate) scenario: Scenario,
    pub(crate) now: Millis,
    /// By time, then in the order of scheduling.
    agenda: BTreeMap<(Millis, u64), Event>,
    scheduled: u64,
    pub(crate) api: Api,
    /// Whether a list from the watch cache may be out of date.
    pub(crate) caches_lag: bool,
    pub(crate) bus: Bus,
    /// Every process that ever ran, dead ones included.
    pub(crate) processes: Vec<Process>,
    /// The live Leases, and who took each last.
    pub(crate) leases: BTreeMap<Replica, Pid>,
    /// Until when each of these objects cannot be decoded.
    pub(crate) garbled: BTreeMap<(Resource, usize), Millis>,
    pub(crate) planted: Planted,
    pub(crate) oracle: Oracle,
    pub(crate) trace: Vec<String>,
}

impl World {
    pub(crate) fn new(seed: u64, options: Options) -> Self {
        let mut dice = Dice::new(seed);
        let scenario = Scenario::draw(&mut dice);
        Self {
            options,
            dice,
            now: 0,
            agenda: BTreeMap::new(),
            scheduled: 0,
            api: Api::default(),
            caches_lag: !scenario.calm,
            bus: Bus::default(),
            processes: Vec::new(),
            leases: BTreeMap::new(),
            garbled: BTreeMap::new(),
            planted: Planted::default(),
            oracle: Oracle::new(&scenario),
            trace: Vec::new(),
            scenario,
        }
    }

    pub(crate) fn run(&mut self) -> Check {
        log!(self, "world", "{:?}", self.scenario);
        self.begin();
        self.run_until_quiet()?;
        if std::mem::take(&mut self.bus.away) {
            self.check_the_cluster_at_rest()?;
            self.set_bus(true);
            self.run_until_quiet()?;
        }
        self.check_the_end()?;

        log!(self, "world", "all is quiet; every service resyncs");
        let writes = self.oracle.writes_sent;
        for pid in self.live().collect::<Vec<_>>() {
            self.send(pid, 1, Input::Resync);
        }
        self.run_until_quiet()?;
        ensure!(Converges, self.oracle.writes_sent == writes, "a resync caused new writes");

        log!(self, "world", "the ledger lets every record go, and all restarts");
        self.bus.ledger.clear();
        self.caches_lag = false;
        self.restart_all()?;
        ensure!(Converges, self.oracle.writes_sent == writes, "a restart caused new writes");

        log!(self, "world", "all restarts from a watch cache that is out of date");
        let revision = self.api.revision;
        self.caches_lag = true;
        self.restart_all()?;
        ensure!(Converges, self.api.revision == revision, "an old list caused a change");
        Ok(())
    }

    fn restart_all(&mut self) -> Check {
        for pid in self.live().collect::<Vec<_>>() {
            self.kill(pid);
            self.after(1, Event::Start(self.processes[pid].replica));
        }
        self.run_until_quiet()
    }

    fn begin(&mut self) {
        for (service, replicas) in [
            (Service::Tracker, self.scenario.trackers),
            (Service::Scheduler, self.dice.number(1..=2)),
            (Service::Cleaner, self.dice.number(1..=2)),
        ] {
            for number in 0..replicas {
                self.within(300, Event::Start(Replica { service, number }));
            }
        }
        let storm = self.scenario.storm_ends;
        for (happens, event) in [
            (self.scenario.blind_replica, Event::Start(Replica::BLIND)),
            (self.scenario.bus_away, Event::BusLeaves),
            (self.scenario.restore, Event::TakeSnapshot),
        ] {
            if happens {
                self.within(storm / 2, event);
            }
        }
        // It takes several Jobs to meet 429s in a row.
        let throttled = self.scenario.broken_namespace && self.scenario.throttling;
        for _ in 0..self.dice.number(if throttled { 6..=8 } else { 1..=3 }) {
            self.within(self.scenario.storm_ends / 2, Event::CreateJob);
        }
        self.within(self.scenario.user_pause, Event::UserActs);
        self.within(self.scenario.fault_pause, Event::Fault);
        self.after(self.scenario.storm_ends, Event::StormEnds);
    }

    /// Nothing ticks by itself, so an empty agenda means that no service has a timer or a request.
    fn run_until_quiet(&mut self) -> Check {
        while let Some(((time, _), event)) = self.agenda.pop_first() {
            self.now = time;
            self.oracle.advance(time);
            ensure!(Converges, self.oracle.step < MAX_STEPS, "still busy at {} s", time / SECOND);
            self.handle(event)?;
            self.spread_changes();
        }
        Ok(())
    }

    fn handle(&mut self, event: Event) -> Check {
        match event {
            Event::Arrive(pid, input) => self.arrive(pid, *input)?,
            Event::Wake(pid) => self.on_wake(pid)?,
            Event::Pump(pid, resource) => self.pump(pid, resource)?,
            Event::Land(call) => self.land(*call)?,
            Event::Thaw(pid) => self.thaw(pid),
            Event::Node(pod, step) => {
                if matches!(step, PodStep::Revive) {
                    self.check_given_up(pod)?;
                }
                self.node_acts(pod, step);
            }
            Event::Collect(job) => self.collect(job),
            Event::CreateJob => self.create_job(),
            Event::UserActs => self.user_acts(),
            Event::Fault => self.strike(),
            Event::Start(replica) => self.start(replica),
            Event::LeaseExpires(pid) => self.expire_lease(pid),
            Event::BusReturns => self.set_bus(!self.bus.away),
            Event::BusLeaves => {
                self.oracle.tally.note("fault", "NATS stays away");
                self.bus.away = true;
                self.set_bus(false);
            }
            Event::DeliverOutbox => self.deliver_outbox()?,
            Event::ResyncCleaners => {
                for pid in self.replicas(Service::Cleaner).collect::<Vec<_>>() {
                    self.send(pid, 1, Input::Resync);
                }
            }
            Event::TakeSnapshot => self.take_snapshot(),
            Event::Restore(snapshot) => self.restore(&snapshot),
            Event::StormEnds => {
                log!(self, "world", "the storm ends");
                self.let_every_job_run();
            }
        }
        Ok(())
    }

    pub(crate) fn is_stormy(&self) -> bool {
        self.now < self.scenario.storm_ends
    }

    /// A chance that exists only during the storm.
    pub(crate) fn mishap(&mut self, percent: u32) -> bool {
        self.is_stormy() && self.dice.chance(percent)
    }

    pub(crate) fn after(&mut self, delay: Millis, event: Event) {
        self.scheduled += 1;
        self.agenda.insert((self.now + delay, self.scheduled), event);
    }

    pub(crate) fn within(&mut self, longest: Millis, event: Event) {
        let delay = self.dice.millis(1..=longest);
        self.after(delay, event);
    }

    pub(crate) fn into_report(mut self, seed: u64, violation: Option<Violation>) -> Report {
        self.oracle.tally.add("run", "steps", self.oracle.step);
        Report { seed, violation, tally: self.oracle.tally, trace: self.trace }
    }
}
