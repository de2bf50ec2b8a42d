//! Connects the [`Cleaner`] to the API server, NATS and the clock.

mod metrics;
mod requests;
mod settings;
mod sources;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::FutureExt;
use jiff::Timestamp;
use jobwright_bus::Bus;
use jobwright_cluster::{Api, Call, Membership, Recorder, Resource, Ticket, Watch, Window};
use jobwright_events::JobFinished;
use jobwright_model::{ApiError, Change, ObjectRef, Scope, meta::MetadataOnly};
use jobwright_runtime::{Context, Readiness, Service};
use metrics::Metrics;
use requests::Reply;
pub use settings::Settings;
use sources::Sources;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

use crate::{Candidate, Cleaner, Deletion, Kind, Task};

/// The service's name and defaults.
pub const SERVICE: Service = Service {
    name: "ttl-cleaner",
    about: env!("CARGO_PKG_DESCRIPTION"),
    http_addr: "127.0.0.1:9463",
};

/// Timers follow the wall clock and sleeps do not, so a step of the clock is noticed this soon.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// How long a stop waits for deletions in flight, so that they are announced.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

/// Deletes what has expired, until shutdown.
pub async fn serve(settings: Settings, context: Context) -> anyhow::Result<()> {
    let bus = Bus::connect(SERVICE.name, &settings.bus).await?;
    let api = Api::connect(SERVICE.name, &settings.cluster).await?;
    let mut finishes = bus.subscribe::<JobFinished>(None).await?;
    let mut membership = Membership::join(
        &api,
        SERVICE.name,
        context.http_addr.port(),
        &settings.cluster,
        &settings.stated(),
    );
    let mut sources = Sources::start(&api, &settings);
    let mut namespaces =
        Watch::<MetadataOnly>::start(&api, Call::list(&Resource::NAMESPACES, "").metadata_only());
    let recorder = Recorder::start(&api, SERVICE.name);

    // Custom kinds are left out: one that is not installed must not hold up a rollout.
    let readiness = &context.readiness;
    let jobs_listed = cache_check(readiness, "jobs");
    let namespaces_listed = cache_check(readiness, "namespaces");
    let pods_listed = settings.ttl_pods.then(|| cache_check(readiness, "pods"));
    readiness.check("lease", "not held", membership.probe());
    let probed = bus.clone();
    readiness.check("nats", "not connected", move || probed.connected());

    let mut shell = Shell {
        cleaner: Cleaner::new(settings.rules()),
        scope: settings.cluster.scope,
        window: Window::default(),
        in_flight: JoinSet::new(),
        metrics: Metrics::new(&context.meter),
        api,
        bus,
    };
    loop {
        let pause = shell.dispatch(&membership);
        let load = shell.cleaner.load();
        shell.metrics.show(load, shell.window.limit());
        recorder.set_busy(load.queued > 0);
        for event in shell.cleaner.take_events() {
            recorder.record(event);
        }
        tokio::select! {
            () = context.shutdown.cancelled() => break,
            Some((kind, change)) = sources.steps.recv() => {
                if matches!(change, Change::ListEnded(_)) {
                    let checks = [(Kind::JOB, Some(&jobs_listed)), (Kind::POD, pods_listed.as_ref())];
                    if let Some((_, Some(listed))) = checks.iter().find(|(of, _)| *of == *kind) {
                        listed.store(true, Ordering::Relaxed);
                    }
                }
                shell.cleaner.handle_change(Timestamp::now(), &kind, change);
            }
            change = namespaces.next() => {
                namespaces_listed.fetch_or(matches!(change, Change::ListEnded(_)), Ordering::Relaxed);
                shell.cleaner.handle_namespace(change);
            }
            assignment = membership.changed() => shell.cleaner.assign(assignment),
            finish = finishes.next() => shell.cleaner.handle_finished(Timestamp::now(), &finish.message.job),
            Some(Ok(ended)) = shell.in_flight.join_next() => shell.settle(ended),
            () = sleep(pause) => {}
        }
    }

    shell.drain().await;
    tokio::join!(membership.leave(), recorder.flush(), shell.bus.flush());
    Ok(())
}

fn cache_check(readiness: &Readiness, name: &'static str) -> Arc<AtomicBool> {
    let listed = Arc::new(AtomicBool::new(false));
    let probed = listed.clone();
    readiness.check(name, "not listed yet", move || probed.load(Ordering::Relaxed));
    listed
}

struct Ended {
    ticket: Ticket,
    began: Instant,
    reply: Reply,
}

struct Shell {
    cleaner: Cleaner,
    scope: Scope,
    api: Api,
    bus: Bus,
    window: Window,
    in_flight: JoinSet<Ended>,
    metrics: Metrics,
}

impl Shell {
    /// Starts all the work that may start, and says how long until more may.
    fn dispatch(&mut self, membership: &Membership) -> Duration {
        loop {
            let now = Timestamp::now();
            let has_work = self.cleaner.advance(now) && membership.is_held();
            let next_timer = self.cleaner.next_wake(now).map_or(LONGEST_SLEEP, |wake| {
                Duration::try_from(now.duration_until(wake)).unwrap_or_default().min(LONGEST_SLEEP)
            });
            if !has_work {
                return next_timer;
            }
            let blocked = self.window.wait(Instant::now()).max(self.api.pace());
            if !blocked.is_zero() {
                return blocked.min(next_timer);
            }
            match self.cleaner.next_task(now) {
                Some(Task::Delete(deletion)) => {
                    self.metrics.began(&deletion, now);
                    self.start("delete", requests::delete(self.api.clone(), deletion));
                }
                Some(Task::Read(job)) => self.start("read", requests::read(self.api.clone(), job)),
                Some(Task::Report(deletion)) => {
                    self.metrics.count(&deletion, "dry_run");
                    log(&deletion, "would delete, but this is a dry run");
                }
                None => return Duration::ZERO,
            }
        }
    }

    fn start(&mut self, kind: &'static str, request: impl Future<Output = Reply> + Send + 'static) {
        let began = Instant::now();
        let ticket = self.window.begin(kind, began);
        // The first poll takes the request's share of `api_qps`, which the next turn must see.
        let mut request = Box::pin(request);
        let early = request.as_mut().now_or_never();
        self.in_flight.spawn(async move {
            let reply = match early {
                Some(reply) => reply,
                None => request.await,
            };
            Ended { ticket, began, reply }
        });
    }

    fn settle(&mut self, Ended { ticket, began, reply }: Ended) {
        let now = Timestamp::now();
        self.window.end(ticket, reply.error(), Instant::now());
        self.metrics.worked(began.elapsed());
        match reply {
            Reply::Deletion(deletion, result) => {
                self.report(&deletion, result.as_ref().err(), now);
                self.cleaner.handle_deletion(now, &deletion, result.as_ref().err());
            }
            Reply::Read(Ok(job)) => {
                self.cleaner.handle_read(now, Candidate::from_job(job, self.scope));
            }
            // The watch will tell.
            Reply::Read(Err(_)) => {}
        }
    }

    fn report(&self, deletion: &Deletion, error: Option<&ApiError>, now: Timestamp) {
        match error {
            None => {
                self.metrics.deleted(deletion, now);
                log(deletion, "deleted");
                if let Some(announcement) = deletion.announcement(now) {
                    self.bus.publish(&announcement, None);
                }
            }
            Some(error) if error.is_conflict() || error.is_not_found() => {
                self.metrics.count(deletion, "stale");
            }
            Some(error) => {
                self.metrics.count(deletion, "error");
                let ObjectRef { namespace, name, .. } = &deletion.object;
                warn!(kind = deletion.kind.label(), %namespace, %name, %error, "cannot delete; trying again");
            }
        }
    }

    async fn drain(&mut self) {
        let all = async {
            while let Some(Ok(ended)) = self.in_flight.join_next().await {
                self.settle(ended);
            }
        };
        // A deletion that lands later is as safe as any: it has its preconditions.
        let _ = timeout(DRAIN_TIMEOUT, all).await;
        self.in_flight.abort_all();
    }
}

fn log(deletion: &Deletion, what: &str) {
    let ObjectRef { namespace, name, uid, .. } = &deletion.object;
    let (outcome, due) = (deletion.outcome.as_str(), deletion.due);
    info!(kind = deletion.kind.label(), %namespace, %name, %uid, outcome, %due, "{what}");
}
