//! What Jobwright costs while it has no Job to run.

use std::time::Duration;

use anyhow::{Context, Result};
use jobwright_sandbox::{Service, Usage};
use tokio::time::{Instant, sleep};

use super::{
    footprint::{AFTERMATH, add_foreign_pods, mebibytes},
    warmed_up,
};
use crate::{
    cluster::Cluster,
    controller::{Controller, Settings},
    figure::{Figure, Measured},
};

/// Long enough for the connections of the start to have ended.
const SETTLING: Duration = Duration::from_secs(30);
const MINUTES: u32 = 2;

/// A tracker that runs while the pods are made, and one that starts among them. Each is held
/// against one that does the same without them.
pub async fn among_foreign_pods(settings: Settings<'_>, pods: u32) -> Result<Measured> {
    let cluster = Cluster::start().await?;
    let start = async || -> Result<(Controller, Usage)> {
        let controller = Controller::start(&cluster.plane, settings).await?;
        sleep(AFTERMATH).await;
        let usage = tracker(&controller)?;
        Ok((controller, usage))
    };
    let (controller, alone) = start().await?;
    sleep(SETTLING).await;
    let (began, rested) = (Instant::now(), tracker(&controller)?);
    add_foreign_pods(&cluster, pods).await?;
    let (took, beside) = (began.elapsed(), tracker(&controller)?);
    controller.stop().await?;
    let (controller, among) = start().await?;
    controller.stop().await?;

    let rate = |name, from: Usage, to: Usage, time: Duration| {
        Figure::new(
            name,
            to.cpu.saturating_sub(from.cpu).div_duration_f64(time) * 1e3,
            "ms a second",
        )
    };
    let figures = vec![
        rate("CPU without them", alone, rested, SETTLING),
        rate("CPU while they are made", rested, beside, took),
        mebibytes("memory without them", rested.rss_bytes),
        mebibytes("memory once they are made", beside.rss_bytes),
        Figure::new("CPU for a start without them", alone.cpu.as_secs_f64(), "s"),
        Figure::new("CPU for a start among them", among.cpu.as_secs_f64(), "s"),
        mebibytes("peak memory of a start without them", alone.peak_rss_bytes),
        mebibytes("peak memory of a start among them", among.peak_rss_bytes),
    ];
    Ok(Measured { description: format!("job-tracker and {pods} pods of a ReplicaSet"), figures })
}

fn tracker(controller: &Controller) -> Result<Usage> {
    let part = controller.parts()?.into_iter().find(|(name, _)| *name == Service::Tracker.name());
    Ok(part.context("there is no tracker")?.1)
}

pub async fn requests(settings: Settings<'_>) -> Result<Measured> {
    let (_cluster, controller) = warmed_up(settings).await?;
    let count = async || -> Result<[f64; 3]> {
        let metrics = controller.metrics().await?;
        let kinds: [&[_]; 3] = [&[], &[("verb", "watch")], &[("verb", "update")]];
        Ok(kinds.map(|labels| {
            metrics.select("jobwright_api_requests_total", labels).map(|it| it.value).sum()
        }))
    };
    sleep(SETTLING).await;
    let before = count().await?;
    sleep(MINUTES * Duration::from_mins(1)).await;
    let counts = count().await?.into_iter().zip(before).map(|(after, before)| after - before);
    let figures =
        ["requests", "of which watches", "of which Lease renewals"].into_iter().zip(counts);
    let figures =
        figures.map(|(name, count)| Figure::new(name, count / f64::from(MINUTES), "a minute"));
    Ok(Measured { description: format!("{MINUTES} idle minutes"), figures: figures.collect() })
}
