//! How fast a controller gets through a pile of work, and at what cost.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use jobwright_sandbox::{Life, Outcome};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::warmed_up;
use crate::{
    cluster::Cluster,
    controller::{Controller, Settings},
    figure::{self, Figure, Measured},
    manifests,
    meter::Meter,
};

const PARALLELISM: u32 = 200;
const QPS: u32 = 50;

pub async fn serial(settings: Settings<'_>, pods: u32) -> Result<Measured> {
    let job = manifests::job("serial", json!({"completions": pods, "parallelism": 1}));
    let figures = one_job(settings, &job, pods, Life::succeeds()).await?;
    Ok(Measured { description: format!("{pods} completions, parallelism 1"), figures })
}

pub async fn indexed(settings: Settings<'_>, pods: u32) -> Result<Measured> {
    let job = manifests::indexed_job("indexed", pods, PARALLELISM);
    let figures = one_job(settings, &job, pods, Life::succeeds()).await?;
    let description = format!("one Indexed Job, {pods} pods, parallelism {PARALLELISM}");
    Ok(Measured { description, figures })
}

pub async fn ready(settings: Settings<'_>, pods: u32) -> Result<Measured> {
    let job = manifests::indexed_job("ready", pods, PARALLELISM);
    let second = Duration::from_secs(1);
    let life = Life::new().wait(second).ready().wait(2 * second).end(Outcome::success());
    let figures = one_job(settings, &job, pods, life).await?;
    let description =
        format!("{pods} pods, Pending for 1 s and Ready for 2 s, parallelism {PARALLELISM}");
    Ok(Measured { description, figures })
}

async fn one_job(
    settings: Settings<'_>,
    job: &Value,
    pods: u32,
    life: Life,
) -> Result<Vec<Figure>> {
    let (cluster, controller) = warmed_up(settings).await?;
    cluster.node.automate(move |_| life.clone());
    let meter = Meter::start(&cluster, &controller).await?;
    cluster.load.create_job(job).await?;
    let figures = meter.finish(cluster.observer.completed(1).await?, pods, "pod").await?;
    cluster.verify(pods, pods)?;
    Ok(figures)
}

pub async fn burst(settings: Settings<'_>, jobs: u32, pod_time: Duration) -> Result<Measured> {
    let (cluster, controller) = warmed_up(settings).await?;
    cluster.node.automate(move |_| Life::new().wait(pod_time).end(Outcome::success()));
    let meter = Meter::start(&cluster, &controller).await?;
    cluster.load.create_jobs("burst", jobs, &json!({})).await?;
    let figures = meter.finish(cluster.observer.completed(jobs).await?, jobs, "Job").await?;
    cluster.verify(jobs, jobs)?;
    let description = format!("{jobs} one-pod Jobs at once, pods of {} ms", pod_time.as_millis());
    Ok(Measured { description, figures })
}

pub async fn throttled(settings: Settings<'_>, jobs: u32) -> Result<Measured> {
    let Measured { description, figures } =
        burst(Settings { qps: Some(QPS), ..settings }, jobs, Duration::ZERO).await?;
    Ok(Measured { description: format!("{description}, at {QPS} requests a second"), figures })
}

pub async fn replicas(settings: Settings<'_>, jobs: u32, reversed: bool) -> Result<Measured> {
    let with = |trackers| Box::pin(burst(Settings { trackers, ..settings }, jobs, Duration::ZERO));
    let (one, three) = if reversed {
        let three = with(3).await?;
        (with(1).await?, three)
    } else {
        (with(1).await?, with(3).await?)
    };
    let gain = Figure::new(
        figure::THREE_OVER_ONE,
        three.value(figure::RATE)? / one.value(figure::RATE)?,
        "×",
    );
    let label = |figure: Figure, trackers| Figure {
        name: format!("{}, {trackers}", figure.name),
        ..figure
    };
    let pairs = one.figures.into_iter().zip(three.figures);
    let figures =
        pairs.flat_map(|(one, three)| [label(one, "1 tracker"), label(three, "3 trackers")]);
    Ok(Measured {
        description: one.description,
        figures: [gain].into_iter().chain(figures).collect(),
    })
}

/// Finished Jobs without pods, whose TTLs run out in the same second while the controller runs.
pub async fn expiry(settings: Settings<'_>, jobs: u32) -> Result<Measured> {
    const TTL: SignedDuration = SignedDuration::from_hours(1);
    const TIME_TO_START: SignedDuration = SignedDuration::from_secs(8);
    let cluster = Cluster::start().await?;
    let began = Timestamp::now();
    let spec = json!({"ttlSecondsAfterFinished": TTL.as_secs()});
    cluster.load.create_jobs("expiry", jobs, &spec).await?;
    // The moment must be chosen before the Jobs are finished, which takes longer than making them.
    let due = Timestamp::now() + Timestamp::now().duration_since(began) * 2 + TIME_TO_START;
    let due = Timestamp::from_second(due.as_second())?;
    cluster.load.finish_jobs("expiry", jobs, due - TTL).await?;
    let controller = Controller::start(&cluster.plane, settings).await?;

    let left = || Duration::try_from(Timestamp::now().duration_until(due)).unwrap_or_default();
    ensure!(left() > Duration::from_secs(2), "the Jobs expired before the controller was ready");
    sleep(left().saturating_sub(Duration::from_secs(1))).await;
    let meter = Meter::start(&cluster, &controller).await?.timed_from(due);
    let first = cluster.observer.deleted(1).await?;
    ensure!(first >= due, "a Job was deleted before its TTL");
    let mut figures = meter.finish(cluster.observer.deleted(jobs).await?, jobs, "Job").await?;
    figures.push(Figure::new("first Job gone", first.duration_since(due).as_millis_f64(), "ms"));
    cluster.verify(0, jobs)?;
    Ok(Measured { description: format!("{jobs} finished Jobs expire at once"), figures })
}
