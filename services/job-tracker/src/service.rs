//! The loop that feeds the tracker and sends what it asks for.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::bail;
use jiff::Timestamp;
use jobwright_bus::{Bus, Ledger};
use jobwright_cluster::{Api, Call, Membership, Recorder, Resource, Stated, Ticket, Watch, Window};
use jobwright_core::{Config, Notice, Pod, Reply, RequestId, Tracker};
use jobwright_events::{RetryDue, RetryScheduled};
use jobwright_model::{Change, Severity};
use jobwright_runtime::Context;
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval, sleep, timeout},
};
use tracing::{Instrument, info};

use crate::{
    SERVICE, Settings,
    metrics::Metrics,
    requests::{api_kind, perform},
    traces::Traces,
};

/// The source of our Events: the built-in controller's, so that filters on it keep working.
const EVENT_SOURCE: &str = "job-controller";
/// How often gauges are sampled. It also bounds the delay that a step of the clock can cause.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// How long a stop waits for requests in flight. Nothing but a metric depends on their replies.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

struct Answer {
    id: RequestId,
    ticket: Option<Ticket>,
    reply: Reply,
}

struct Shell {
    tracker: Tracker,
    api: Api,
    bus: Bus,
    ledger: Ledger,
    membership: Membership,
    recorder: Recorder,
    metrics: Metrics,
    traces: Traces,
    window: Window,
    in_flight: JoinSet<Answer>,
    /// Started when the tracker asks for it.
    pods: Option<Watch<Pod>>,
}

/// Runs the service until it is told to stop.
pub async fn serve(settings: Settings, context: Context) -> anyhow::Result<()> {
    let api = Api::connect(SERVICE.name, &settings.cluster).await?;
    let bus = Bus::connect(SERVICE.name, &settings.bus).await?;
    let writer = format!("{:016x}", rand::random::<u64>());
    info!(scope = %settings.cluster.scope, writer, "tracking Jobs");
    let mut shell = Shell {
        tracker: Tracker::new(Config {
            scope: settings.cluster.scope,
            defaults: settings.defaults(),
            writer: writer.into(),
        }),
        ledger: Ledger::start(&bus, &settings.ledger),
        membership: Membership::join(
            &api,
            SERVICE.name,
            context.http_addr.port(),
            &settings.cluster,
            &Stated { defaults: settings.defaults(), dry_run: false },
        ),
        recorder: Recorder::start(&api, EVENT_SOURCE),
        metrics: Metrics::new(&context.meter),
        traces: Traces::default(),
        window: Window::default(),
        in_flight: JoinSet::new(),
        pods: None,
        api,
        bus,
    };
    let outcome = shell.run(&context).await;
    shell.stop().await;
    outcome
}

impl Shell {
    async fn run(&mut self, context: &Context) -> anyhow::Result<()> {
        let mut scheduled = self.bus.subscribe::<RetryScheduled>(None).await?;
        let mut due = self.bus.subscribe::<RetryDue>(None).await?;
        let mut link = self.bus.link();
        link.mark_changed();
        let mut namespaces =
            Watch::start(&self.api, Call::list(&Resource::NAMESPACES, "").metadata_only());
        let mut sampling = interval(SAMPLE_INTERVAL);
        sampling.set_missed_tick_behavior(MissedTickBehavior::Delay);

        let synced = Arc::new(AtomicBool::new(false));
        let (is_synced, bus) = (synced.clone(), self.bus.clone());
        context.readiness.check("cache", "still listing Jobs, pods and Namespaces", move || {
            is_synced.load(Ordering::Relaxed)
        });
        context.readiness.check("lease", "not held", self.membership.probe());
        context.readiness.check("nats", "not connected", move || bus.connected());

        tokio::select! {
            () = context.shutdown.cancelled() => return Ok(()),
            assignment = self.membership.changed() => self.tracker.on_assignment(assignment),
        }
        let mut jobs = Watch::start(&self.api, Call::list(&Resource::JOBS, ""));
        loop {
            let pause = self.dispatch();
            self.pass_on_notices()?;
            tokio::select! {
                () = context.shutdown.cancelled() => return Ok(()),
                change = jobs.next() => self.tracker.on_job(change, Timestamp::now()),
                change = next_pod(self.pods.as_mut()) => self.tracker.on_pod(change, Timestamp::now()),
                change = namespaces.next() => self.tracker.on_namespace(change),
                Some(answer) = self.in_flight.join_next() => self.take(answer?),
                assignment = self.membership.changed() => self.tracker.on_assignment(assignment),
                heard = scheduled.next() => self.tracker.on_scheduled(&heard.message, Timestamp::now()),
                heard = due.next() => {
                    self.traces.granted(&heard.message.retry, heard.traceparent);
                    self.tracker.on_due(&heard.message, Timestamp::now());
                }
                Ok(()) = link.changed() => self.tracker.on_bus(link.borrow_and_update().connected, Timestamp::now()),
                _ = sampling.tick() => self.metrics.sample(&self.tracker.gauges(), self.window.limit()),
                () = sleep(pause) => {}
            }

            // Take in all that has arrived before deciding. The watches fill their queues only
            // while this task is idle, so each of these loops ends.
            while let Some(change) = jobs.try_next() {
                self.tracker.on_job(change, Timestamp::now());
            }
            while let Some(change) = namespaces.try_next() {
                self.tracker.on_namespace(change);
            }
            // A request for a new list of pods voids the changes that are queued.
            self.pass_on_notices()?;
            while let Some(change) = self.pods.as_mut().and_then(Watch::try_next) {
                self.tracker.on_pod(change, Timestamp::now());
            }
            while let Some(answer) = self.in_flight.try_join_next() {
                self.take(answer?);
            }
            synced.store(self.tracker.is_synced(), Ordering::Relaxed);
        }
    }

    /// Sends requests while there is room, and tells how long there is then nothing to do.
    fn dispatch(&mut self) -> Duration {
        while self.membership.is_held() {
            let wait = self.window.wait(Instant::now()).max(self.api.pace());
            if !wait.is_zero() {
                self.recorder.set_busy(true);
                return wait;
            }
            let now = Timestamp::now();
            let Some((id, request)) = self.tracker.poll(now) else {
                self.recorder.set_busy(false);
                let until = |wake| now.duration_until(wake).try_into().unwrap_or_default();
                return self
                    .tracker
                    .next_wake()
                    .map_or(SAMPLE_INTERVAL, until)
                    .min(SAMPLE_INTERVAL);
            };
            let ticket = api_kind(&request).map(|kind| self.window.begin(kind, Instant::now()));
            let span = self.traces.span(&request);
            let reply = perform(request, &self.api, &self.ledger).instrument(span);
            self.in_flight.spawn(async move { Answer { id, ticket, reply: reply.await } });
        }
        SAMPLE_INTERVAL
    }

    fn take(&mut self, Answer { id, ticket, reply }: Answer) {
        if let Some(ticket) = ticket {
            let error = if let Reply::Failed(error) = &reply { Some(error) } else { None };
            self.window.end(ticket, error, Instant::now());
        }
        self.tracker.on_reply(id, reply, Timestamp::now());
    }

    fn pass_on_notices(&mut self) -> anyhow::Result<()> {
        for notice in self.tracker.take_notices() {
            match notice {
                Notice::Event(event) => {
                    if matches!(event.reason.as_str(), "Completed" | "Suspended" | "Resumed")
                        || event.severity == Severity::Warning
                    {
                        let object = &event.object;
                        info!(namespace = %object.namespace, name = %object.name, reason = %event.reason, note = event.message, "event");
                    }
                    self.recorder.record(event);
                }
                Notice::Count(count) => self.metrics.count(count),
                Notice::RetryWanted(wanted) => {
                    self.bus.publish(&wanted, self.traces.asking(&wanted).as_deref());
                }
                Notice::RelistPods => {
                    self.pods = Some(Watch::start(&self.api, Call::list(&Resource::PODS, "")));
                }
                Notice::Rewound => bail!(
                    "the cluster's resourceVersions went back, as after a restore; start again with empty caches"
                ),
            }
        }
        Ok(())
    }

    async fn stop(mut self) {
        let _drained = timeout(DRAIN_TIMEOUT, async {
            while let Some(Ok(answer)) = self.in_flight.join_next().await {
                self.take(answer);
            }
        })
        .await;
        self.in_flight.abort_all();
        let _stopping_anyway = self.pass_on_notices();
        tokio::join!(self.membership.leave(), self.recorder.flush(), self.bus.flush());
    }
}

async fn next_pod(watch: Option<&mut Watch<Pod>>) -> Change<Pod> {
    match watch {
        Some(watch) => watch.next().await,
        None => std::future::pending().await,
    }
}
