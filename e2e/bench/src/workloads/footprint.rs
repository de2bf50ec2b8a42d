//! How much memory a controller needs, and how soon it starts.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jobwright_sandbox::Life;
use serde_json::json;
use tokio::time::sleep;

use super::warmed_up;
use crate::{
    cluster::Cluster,
    controller::{Controller, Settings},
    figure::{self, Figure, KIB, MIB, Measured, float},
    load::Load,
    manifests,
    meter::Meter,
};

const PODS_PER_JOB: u32 = 100;
const CROWD: &str = "crowd";
/// What a start puts off until its first Job has run, such as job-tracker's sweep, counts too.
pub(super) const AFTERMATH: Duration = Duration::from_secs(4);
const WAVES: u32 = 4;
/// The pause after the last wave, for timers to run out and memory to be given back.
const REST: Duration = Duration::from_secs(10);

pub async fn live_pods(settings: Settings<'_>, jobs: u32) -> Result<Measured> {
    let (cluster, controller) = warmed_up(settings).await?;
    let (pods, idle) = (jobs * PODS_PER_JOB, controller.usage()?);
    let meter = Meter::start(&cluster, &controller).await?;
    let spec = json!({"completions": PODS_PER_JOB, "parallelism": PODS_PER_JOB});
    cluster.load.create_jobs("live", jobs, &spec).await?;
    cluster.observer.active(pods).await?;
    let costs = meter.finish(Timestamp::now(), pods, "pod").await?;
    cluster.verify(pods, 0)?;

    let growth = float(controller.usage()?.rss_bytes) - float(idle.rss_bytes);
    let mut figures = memory(&controller)?;
    figures.push(mebibytes("idle memory", idle.rss_bytes));
    figures.push(Figure::new(
        figure::MEMORY_PER_POD,
        growth / KIB / f64::from(pods),
        "KiB per pod",
    ));
    figures.extend(costs);
    Ok(Measured { description: format!("{pods} live pods in {jobs} Jobs"), figures })
}

/// A cluster with `count` finished Jobs, and as many pods that belong to no Job.
pub async fn crowd(count: u32) -> Result<Cluster> {
    let cluster = Cluster::start().await?;
    let load = add_foreign_pods(&cluster, count).await?;
    load.create_jobs("finished", count, &json!({})).await?;
    load.finish_jobs("finished", count, Timestamp::now()).await?;
    cluster.node.automate(|_| Life::succeeds());
    Ok(cluster)
}

/// Makes a Namespace with pods that belong to no Job, and gives its load generator.
pub(super) async fn add_foreign_pods(cluster: &Cluster, count: u32) -> Result<Load> {
    let load = Load::new(cluster.plane.client()?, CROWD);
    load.create("/api/v1/namespaces", &json!({"metadata": {"name": CROWD}})).await?;
    let owners = format!("/apis/apps/v1/namespaces/{CROWD}/replicasets");
    let owner = load.create(&owners, &manifests::replica_set("web")).await?;
    load.create_pods("web", count, &owner).await?;
    Ok(load)
}

/// A controller has started once it has made the pod of a Job that was waiting for it.
pub async fn startup(cluster: &Cluster, settings: Settings<'_>, count: u32) -> Result<Measured> {
    let job = format!("waiting-{}", Timestamp::now().as_millisecond());
    cluster.load.create_job(&manifests::one_pod_job(&job)).await?;
    cluster.settle().await?;
    let server_cpu = || cluster.plane.api_server().usage().map(|usage| usage.cpu.as_secs_f64());
    let server_before = server_cpu()?;
    let controller = Controller::start(&cluster.plane, settings).await?;
    cluster.observer.wait(&job, |seen| seen.completed_at(&job)).await?;
    sleep(AFTERMATH).await;
    let server = server_cpu()? - server_before;
    cluster.settle().await?;

    let pod = cluster.node.journal().into_iter().find(|record| record.pod.job == job);
    let delay = pod.context("the node saw no pod")?.seen_at.duration_since(controller.started_at);
    let mut figures = vec![
        Figure::new(figure::START, delay.as_secs_f64(), "s"),
        Figure::new(figure::CPU, controller.usage()?.cpu.as_secs_f64(), "s"),
        Figure::new(figure::SERVER_CPU, server, "s"),
    ];
    figures.extend(memory(&controller)?);
    controller.stop().await?;
    let description = format!("a start among {count} finished Jobs and {count} other pods");
    Ok(Measured { description, figures })
}

/// Waves of Jobs that are deleted, with their pods, as they finish. A leak shows as a rise from
/// wave to wave; what stays after the first may be only the allocator's reserve.
pub async fn churn(settings: Settings<'_>, jobs: u32) -> Result<Measured> {
    let (cluster, controller) = warmed_up(settings).await?;
    cluster.node.automate(|_| Life::succeeds());
    let mut figures = Vec::new();
    let mut sample = |when: &str| -> Result<()> {
        figures.push(mebibytes(&format!("memory {when}"), controller.usage()?.rss_bytes));
        // NATS keeps a record of each Job, and its runtime frees memory in its own time.
        let nats = controller.parts()?.last().map_or(0, |(_, usage)| usage.rss_bytes);
        figures.push(mebibytes(&format!("memory {when}, of which NATS"), nats));
        Ok(())
    };
    sample("before")?;
    let spec = json!({"completions": 2, "parallelism": 2, "ttlSecondsAfterFinished": 0});
    for wave in 1..=WAVES {
        cluster.load.create_jobs(&format!("wave-{wave}"), jobs, &spec).await?;
        cluster.observer.deleted(jobs * wave).await?;
        cluster.settle().await?;
        sample(&format!("after wave {wave}"))?;
    }
    sleep(REST).await;
    sample(&format!("{} s later", REST.as_secs()))?;
    figures.push(mebibytes("peak memory", controller.usage()?.peak_rss_bytes));
    cluster.verify(WAVES * jobs * 2, WAVES * jobs * 2)?;
    let description = format!("{WAVES} waves of {jobs} two-pod Jobs with a TTL of 0");
    Ok(Measured { description, figures })
}

fn memory(controller: &Controller) -> Result<Vec<Figure>> {
    let usage = controller.usage()?;
    let mut figures = vec![mebibytes(figure::MEMORY, usage.rss_bytes)];
    for (name, part) in controller.parts()? {
        figures.push(mebibytes(&format!("of which {name}"), part.rss_bytes));
    }
    figures.push(mebibytes("peak memory", usage.peak_rss_bytes));
    Ok(figures)
}

pub(super) fn mebibytes(name: &str, bytes: u64) -> Figure {
    Figure::new(name, float(bytes) / MIB, "MiB")
}
