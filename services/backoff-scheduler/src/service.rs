//! Connects the [`Scheduler`] to NATS and the clock.

use std::time::Duration;

use jiff::Timestamp;
use jobwright_bus::{Bus, NatsSettings, Received};
use jobwright_events::{JobFinished, RetryDue, RetryId, RetryWanted};
use jobwright_runtime::{
    Context, Service,
    settings::{PolicyDefaults, ServiceSettings},
    trace,
};
use tracing::{Span, debug, info_span};

use crate::{Answer, Scheduler, metrics::Metrics};

/// The service's name and defaults.
pub const SERVICE: Service = Service {
    name: "backoff-scheduler",
    about: env!("CARGO_PKG_DESCRIPTION"),
    http_addr: "127.0.0.1:9462",
};

/// Timers follow the wall clock and sleeps do not, so a step of the clock is noticed this soon.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// The service's settings.
#[derive(Debug, clap::Args)]
pub struct Settings {
    #[command(flatten)]
    defaults: PolicyDefaults<Self>,
    #[command(flatten)]
    bus: NatsSettings,
}

impl ServiceSettings for Settings {
    const SERVICE: &str = SERVICE.name;
}

/// Answers trackers until shutdown.
pub async fn serve(settings: Settings, context: Context) -> anyhow::Result<()> {
    let bus = Bus::connect_with(SERVICE.name, &settings.bus).await?;
    let mut requests = bus.subscribe::<RetryWanted>(Some(SERVICE.name)).await?;
    let mut releases = bus.subscribe::<RetryDue>(None).await?;
    let mut finishes = bus.subscribe::<JobFinished>(None).await?;
    let mut link = bus.link();
    let probed = bus.clone();
    context.readiness.check("nats", "not connected", move || probed.connected());

    let metrics = Metrics::new(&context.meter);
    let mut scheduler = Scheduler::new(settings.defaults.policies.retry_rate);
    loop {
        let answers = tokio::select! {
            () = context.shutdown.cancelled() => break,
            request = requests.next() => schedule(&mut scheduler, &request),
            release = releases.next() => {
                scheduler.handle_due(Timestamp::now(), &release.message);
                Vec::new()
            }
            finish = finishes.next() => {
                scheduler.handle_finished(&finish.message.job);
                Vec::new()
            }
            // Timers rest while nobody could hear them, and fire when the connection is back.
            () = sleep_until(scheduler.next_wake()), if bus.connected() => scheduler.poll(Timestamp::now()),
            Ok(()) = link.changed() => Vec::new(),
        };
        for answer in answers {
            send(&bus, &metrics, &scheduler, answer);
        }
        metrics.show(scheduler.stats());
    }
    bus.flush().await;
    Ok(())
}

fn schedule(scheduler: &mut Scheduler, request: &Received<RetryWanted>) -> Vec<Answer> {
    let wanted = &request.message;
    let span = retry_span("schedule retry", &wanted.retry, request.traceparent.as_deref());
    // A replica that exports no spans still passes the trace on.
    let traceparent = trace::traceparent(&span).or_else(|| request.traceparent.clone());
    scheduler.handle_wanted(Timestamp::now(), wanted, traceparent)
}

fn send(bus: &Bus, metrics: &Metrics, timers: &Scheduler, answer: Answer) {
    match answer {
        Answer::Scheduled(scheduled, traceparent) => {
            let (job, not_before) = (&scheduled.retry.job, scheduled.not_before);
            debug!(namespace = %job.namespace, job = %job.name, %not_before, "retry scheduled");
            bus.publish(&timers.with_turn(scheduled), traceparent.as_deref());
        }
        Answer::Due(due, traceparent) => {
            let span = retry_span("release retry", &due.retry, traceparent.as_deref());
            debug!(namespace = %due.retry.job.namespace, job = %due.retry.job.name, "retry due");
            if bus.publish(&due, trace::traceparent(&span).or(traceparent).as_deref()) {
                metrics.released(&due, Timestamp::now());
            }
        }
    }
}

fn retry_span(name: &str, retry: &RetryId, parent: Option<&str>) -> Span {
    let span = info_span!(
        "retry",
        otel.name = name,
        k8s.namespace.name = %retry.job.namespace,
        k8s.job.name = %retry.job.name,
        k8s.job.uid = %retry.job.uid,
        index = retry.index,
    );
    trace::continue_from(span, parent)
}

async fn sleep_until(wake: Option<Timestamp>) {
    let Some(wake) = wake else {
        return std::future::pending().await;
    };
    let left = Duration::try_from(Timestamp::now().duration_until(wake)).unwrap_or_default();
    if !left.is_zero() {
        tokio::time::sleep(left.min(LONGEST_SLEEP)).await;
    }
}
