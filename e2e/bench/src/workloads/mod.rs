//! The workloads. Each is one function that does not know which controller it runs against.

mod archive;
mod claim;
mod console;
mod feed;
mod footprint;
mod idle;
mod latency;
mod notify;
mod throughput;

use std::time::Duration;

use anyhow::Result;
use jobwright_sandbox::Binaries;

use crate::{
    cluster::Cluster,
    controller::{Controller, Settings},
    core_alone,
    figure::Measured,
    plan::{Contender, Scale, Workload},
    report::Run,
};

/// Makes the runs of one workload.
pub struct Bench {
    binaries: Option<Binaries>,
    scale: Scale,
    /// Filling it takes minutes and a start changes nothing in it, so the runs share it.
    crowd: Option<Cluster>,
    /// For a run that has two parts, whose order alternates.
    reversed: bool,
}

impl Bench {
    pub fn new(binaries: Option<Binaries>, scale: Scale) -> Self {
        Self { binaries, scale, crowd: None, reversed: false }
    }

    pub async fn run(&mut self, workload: Workload, contender: Contender) -> Run {
        let outcome = Box::pin(self.measure(workload, contender)).await;
        let mut run = Run::new(workload, contender);
        match outcome {
            Ok(measured) => {
                (run.description, run.figures) = (measured.description, measured.figures);
            }
            Err(error) => run.error = Some(format!("{error:#}")),
        }
        run
    }

    async fn measure(&mut self, workload: Workload, contender: Contender) -> Result<Measured> {
        let scale = Scale(self.scale.0 * workload.share_for(contender));
        let binaries = self.binaries.as_ref();
        let settings = Settings { contender, binaries, qps: None, trackers: 1 };
        match workload {
            Workload::Latency => latency::idle(settings, scale).await,
            Workload::Serial => throughput::serial(settings, scale.of(30)).await,
            Workload::Burst => throughput::burst(settings, scale.of(1000), Duration::ZERO).await,
            Workload::Burst50Millis => {
                throughput::burst(settings, scale.of(1000), Duration::from_millis(50)).await
            }
            Workload::Burst1Second => {
                throughput::burst(settings, scale.of(1000), Duration::from_secs(1)).await
            }
            Workload::Indexed => throughput::indexed(settings, scale.of(3000)).await,
            Workload::Memory => footprint::live_pods(settings, scale.of(100)).await,
            Workload::Ready => throughput::ready(settings, scale.of(800)).await,
            Workload::Throttled => throughput::throttled(settings, scale.of(120)).await,
            Workload::Expiry => throughput::expiry(settings, scale.of(5000)).await,
            Workload::Neighbour => latency::beside_a_huge_job(settings, scale).await,
            Workload::Startup => {
                let count = scale.of(20_000);
                let crowd = match self.crowd.take() {
                    Some(crowd) => crowd,
                    None => footprint::crowd(count).await?,
                };
                footprint::startup(self.crowd.insert(crowd), settings, count).await
            }
            Workload::Replicas => {
                self.reversed = !self.reversed;
                throughput::replicas(settings, scale.of(600), self.reversed).await
            }
            Workload::Foreign => idle::among_foreign_pods(settings, scale.of(20_000)).await,
            Workload::Idle => idle::requests(settings).await,
            Workload::Feed => feed::growth(settings, scale).await,
            Workload::Churn => footprint::churn(settings, scale.of(250)).await,
            Workload::Claim => claim::added_delay(settings, scale.of(200)).await,
            Workload::Archive => archive::lookups(settings, scale.of(300_000)).await,
            Workload::Notify => notify::delay(settings, scale.of(41)).await,
            Workload::Console => console::pages(settings, scale.of(5000)).await,
            Workload::Core => core_alone::compare(scale).await,
        }
    }
}

/// A fresh cluster with a controller that has run one Job and gone quiet.
async fn warmed_up(settings: Settings<'_>) -> Result<(Cluster, Controller)> {
    let cluster = Cluster::start().await?;
    let controller = Controller::start(&cluster.plane, settings).await?;
    cluster.warm_up().await?;
    Ok((cluster, controller))
}
