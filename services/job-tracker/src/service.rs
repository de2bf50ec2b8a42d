//! Connects the [`Tracker`] to its watches, the bus and the API server.

use std::time::Duration;

use jiff::Timestamp;
use jobwright_bus::{Bus, Ledger, Link, Subscription};
use jobwright_cluster::{
    Api, Caches, Call, Recorder, RequestQueue, Resource, Rewind, Watch,
    manager::{Controller, Dispatcher, Manager},
};
use jobwright_core::{Config, Job, Notice, Reply, Request, RequestId, Tracker, decide::suspects};
use jobwright_events::{RetryDue, RetryTurn};
use jobwright_model::{
    ApiError, Assignment, KubernetesVersion, Severity, Version, meta::MetadataOnly, policy::Policy,
};
use jobwright_runtime::{Context, Service};
use tokio::{
    sync::watch,
    time::{Instant, Interval, MissedTickBehavior, interval, sleep, timeout},
};
use tracing::{Instrument, info, warn};

use crate::{
    SERVICE, Settings, metrics::Metrics, outbox::Outbox, pods::PodWatches, requests::perform,
    suspects::SuspectStore, traces::Traces, version, webhook,
};

/// How often gauges are sampled. It also bounds the delay that a step of the clock can cause.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// Without that version, the first new Job only costs one more write.
const VERSION_TIMEOUT: Duration = Duration::from_secs(1);
/// A replica that cannot use these has no share. History and Events are not among them.
const NEEDS: &[Resource] = &[Resource::JOBS, Resource::PODS, Resource::NAMESPACES];

struct JobController<'a> {
    settings: &'a Settings,
    tracker: Tracker,
    /// For reporting that the cluster has gone back in time during the life of `tracker`.
    rewind: Rewind,
    api: Api,
    bus: Bus,
    outbox: Outbox,
    suspects: SuspectStore,
    /// Whether it falls to this replica to store those.
    stores_suspects: bool,
    recorder: Recorder,
    metrics: Metrics,
    traces: Traces,
    jobs: Watch<Job>,
    pods: PodWatches,
    namespaces: Watch<MetadataOnly>,
    scheduled: Subscription<RetryTurn>,
    due: Subscription<RetryDue>,
    link: watch::Receiver<Link>,
    kubernetes: watch::Receiver<Option<KubernetesVersion>>,
    sampling: Interval,
    concurrency_limit: usize,
}

/// Runs the service until it is told to stop.
pub async fn serve(settings: Settings, context: Context) -> anyhow::Result<()> {
    let mut stated = settings.defaults.policies.annotations();
    stated.insert(jobwright_cluster::HEALS_ANNOTATION.into(), "true".into());
    let mut manager =
        Manager::connect(&context, &settings.cluster, &settings.bus, stated, NEEDS).await?;
    let outcome = run(&mut manager, &settings, &context).await;
    manager.stop().await;
    outcome
}

async fn run<'a>(
    manager: &mut Manager<JobController<'a>>,
    settings: &'a Settings,
    context: &Context,
) -> anyhow::Result<()> {
    let (api, bus) = (manager.api.clone(), manager.bus.clone());
    let (tracker, rewind) = (new_tracker(settings), Rewind::from_now(&api));
    let outbox =
        Outbox::start(&api, Ledger::start(&bus, &settings.ledger), settings, &context.meter);
    let suspects = SuspectStore::start(&api, settings.cluster.own_namespace(&api), &context.meter);
    let metrics = Metrics::new(&context.meter);
    let (scheduled, due) = (bus.subscribe(None).await?, bus.subscribe(None).await?);
    let namespaces = Watch::namespaces(&api);
    let kubernetes = version::follow(&api);
    webhook::start(settings, &api, manager.membership.ability_probe(), context)?;
    let is_synced = manager.membership.caches_probe();
    context.readiness.check("cache", "still listing Jobs, pods and Namespaces", is_synced);
    manager.check_readiness();

    let Some(assignment) = manager.first_assignment().await else { return Ok(()) };
    let jobs = Call::list(&Resource::JOBS, "").starting_in_outline();
    let present = context.shutdown.run_until_cancelled(present_version(&api, &jobs)).await;
    let mut controller = JobController {
        jobs: Watch::start_checked(&api, jobs, |job| &job.id.uid),
        pods: PodWatches::new(&api),
        link: bus.link(),
        kubernetes,
        recorder: manager.recorder.clone(),
        traces: Traces::default(),
        sampling: interval(SAMPLE_INTERVAL),
        concurrency_limit: 0,
        stores_suspects: false,
        suspects,
        settings,
        tracker,
        rewind,
        api,
        bus,
        outbox,
        metrics,
        namespaces,
        scheduled,
        due,
    };
    controller.link.mark_changed();
    controller.sampling.set_missed_tick_behavior(MissedTickBehavior::Delay);
    controller.assign(assignment);
    controller.tracker.on_cached_start(present.flatten());
    manager.run(&mut controller, &settings.resync).await;
    let unrecorded = controller.tracker.gauges().unrecorded;
    if unrecorded > 0 {
        warn!(unrecorded, "stopping before the records of some finished Jobs were stored");
    }
    Ok(())
}

/// Tries once, since the start must not hang on it.
async fn present_version(api: &Api, list: &Call) -> Option<Version> {
    let answer = timeout(VERSION_TIMEOUT, api.present_version(list)).await.ok()?;
    if let Err(ApiError { retry_after: Some(pause), .. }) = answer {
        sleep(pause).await;
    }
    answer.ok()
}

/// Each tracker has a writer id of its own, so it takes no other's status for one that it wrote.
fn new_tracker(settings: &Settings) -> Tracker {
    let (scope, writer) = (settings.cluster.scope, format!("{:016x}", rand::random::<u64>()));
    info!(%scope, writer, "tracking Jobs");
    Tracker::new(Config { scope, defaults: Policy::default(), writer: writer.into() })
        .with_defaults(settings.defaults.policies.clone())
        .with_pod_filter()
        .with_retry_fallback(settings.retry_fallback.0.duration())
}

impl RequestQueue for JobController<'_> {
    type Request = (RequestId, Request);

    fn next_request(&mut self, admits: &dyn Fn(&str) -> bool) -> Option<Self::Request> {
        self.tracker.on_kubernetes_version(*self.kubernetes.borrow());
        self.tracker.poll_where(Timestamp::now(), admits)
    }

    fn set_aside(&mut self, namespace: &str) {
        self.tracker.set_aside(namespace);
    }

    fn take_back(&mut self, namespace: &str) {
        self.tracker.take_back(namespace);
    }
}

impl Controller for JobController<'_> {
    const SERVICE: Service = SERVICE;
    /// The built-in controller's, so that filters on it keep working.
    const EVENT_SOURCE: &'static str = "job-controller";
    const PAUSED_ALONE: &'static [&'static str] = Request::POD_WRITES;

    type Sent = RequestId;
    type Reply = Reply;

    async fn receive(&mut self) {
        let tracker = &mut self.tracker;
        tokio::select! {
            change = self.jobs.next_decoded() => tracker.on_decoded_job(change, Timestamp::now()),
            news = self.pods.next() => news.tell(tracker),
            change = self.namespaces.next_decoded() => tracker.on_decoded_namespace(change),
            heard = self.scheduled.next() => tracker.on_turn(&heard.message, Timestamp::now()),
            heard = self.due.next() => {
                self.traces.granted(&heard.message.retry, heard.traceparent);
                tracker.on_due(&heard.message, Timestamp::now());
            }
            Ok(()) = self.link.changed() => tracker.on_bus(self.link.borrow_and_update().connected, Timestamp::now()),
            Some(suspects) = self.suspects.restored.recv() => tracker.on_suspects(suspects),
            _ = self.sampling.tick() => {
                self.metrics.sample(&tracker.gauges(), self.concurrency_limit);
                self.metrics.show_width(self.pods.width());
                self.suspects.update(tracker.suspects(Timestamp::now()), self.stores_suspects);
            }
        }
    }

    /// The watches fill their queues only while this task is idle, so each of these loops ends.
    fn receive_waiting(&mut self) {
        while let Some(change) = self.jobs.try_next_decoded() {
            self.tracker.on_decoded_job(change, Timestamp::now());
        }
        while let Some(change) = self.namespaces.try_next_decoded() {
            self.tracker.on_decoded_namespace(change);
        }
        loop {
            // A request for a new list of pods voids the changes that are queued.
            self.pass_on_notices();
            let Some(news) = self.pods.try_next() else { break };
            news.tell(&mut self.tracker);
        }
    }

    fn assign(&mut self, assignment: Assignment) {
        self.stores_suspects = assignment.owns(suspects::CONFIG_MAP);
        self.outbox.assign(assignment.clone());
        self.tracker.on_assignment(assignment);
    }

    fn caches(&self) -> Caches {
        if self.tracker.is_synced() { Caches::Filled } else { Caches::Empty }
    }

    fn is_idle(&self) -> bool {
        self.tracker.is_idle()
    }

    fn next_wake(&self, _: Timestamp) -> Option<Timestamp> {
        self.tracker.next_wake()
    }

    fn send(&mut self, (id, request): Self::Request, dispatcher: &mut Dispatcher<Self>) {
        let (namespace, kind) = (request.namespace().clone(), request.kind());
        let refusal =
            kind.and_then(|kind| dispatcher.window.refusal(&namespace, kind, Instant::now()));
        if let Some(refusal) = refusal {
            return self.on_reply(id, Err(refusal));
        }
        let span = self.traces.span(&request);
        let (more, reporter) = (self.tracker.addendum(id), &self.pods.reporter);
        let reply = perform(request, more, &self.api, &self.outbox, reporter).instrument(span);
        dispatcher.start(namespace, kind, id, reply);
    }

    fn on_reply(&mut self, id: RequestId, reply: Result<Reply, ApiError>) {
        self.tracker.on_reply(id, reply.unwrap_or_else(Reply::Failed), Timestamp::now());
    }

    fn flush(&mut self, concurrency_limit: usize) {
        self.concurrency_limit = concurrency_limit;
        self.pass_on_notices();
    }

    fn resync(&mut self) -> bool {
        let begins = self.tracker.resync();
        if begins {
            self.jobs.audit();
            self.pods.audit();
            self.namespaces.audit();
        }
        begins
    }

    async fn restart(&mut self, pause: impl Future<Output = ()>) {
        self.pods = PodWatches::new(&self.api);
        pause.await;
        (self.tracker, self.rewind) = (new_tracker(self.settings), Rewind::from_now(&self.api));
        self.jobs.relist();
        self.namespaces.relist();
        self.link.mark_changed();
    }
}

impl JobController<'_> {
    fn pass_on_notices(&mut self) {
        self.metrics.note(self.tracker.take_incidents());
        self.tracker.take_watch_orders().into_iter().for_each(|order| self.pods.obey(order));
        for notice in self.tracker.take_notices() {
            match notice {
                Notice::Event(event) => {
                    if matches!(event.reason.as_str(), "Completed" | "Suspended" | "Resumed")
                        || event.severity == Severity::Warning
                    {
                        let object = &event.object;
                        info!(namespace = %object.namespace, name = %object.name, reason = %event.reason, note = event.message, "event");
                    }
                    self.metrics.decided(&event);
                    self.recorder.record(event);
                }
                Notice::Count(count) => self.metrics.count(count),
                Notice::RetryWanted(wanted) => {
                    self.bus.publish(&wanted, self.traces.asking(&wanted).as_deref());
                }
                Notice::RelistPods => self.pods.relist(self.tracker.shared_watch()),
                Notice::Rewound => self.rewind.report("a list is older than its watch had come"),
            }
        }
    }
}
