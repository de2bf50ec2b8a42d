//! How quickly job-console renders its largest pages, and what open pages cost the API server.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use http::Request;
use jiff::Timestamp;
use jobwright_model::IndexSet;
use jobwright_sandbox::{ApiAccess, Jobwright, Nats, NatsOptions, Optional};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    cluster::{Cluster, NAMESPACE},
    controller::Settings,
    figure::{self, Figure, MIB, Measured, float},
    manifests,
    statistics::Spread,
};

const INDEXES: u32 = 100_000;
const PODS: u32 = 500;
const SAMPLES: usize = 9;
const PAGES: u32 = 50;
/// A page's own pace. The list of live Jobs is not remembered for this long.
const BETWEEN_UPDATES: Duration = Duration::from_secs(2);
const UPDATES: u32 = 15;

pub async fn pages(settings: Settings<'_>, jobs: u32) -> Result<Measured> {
    let (cluster, nats) = (Cluster::start().await?, Nats::start(NatsOptions::default()).await?);
    cluster.load.create_jobs("finished", jobs, &json!({})).await?;
    cluster.load.finish_jobs("finished", jobs, Timestamp::now()).await?;
    let binaries = settings.binaries.context("the services were not built")?.clone();
    let access = ApiAccess::Direct(cluster.plane.kubeconfig().to_owned());
    let services = Jobwright::new(binaries, access, &nats.url()).env("JOBWRIGHT_SCOPE", "all");
    let services = services.with_one_of_each().await?;
    // Nine in ten count as succeeded at once, so its list of indexes is as ragged as a real one.
    let mut huge = manifests::job(
        "huge",
        json!({"completionMode": "Indexed", "completions": INDEXES, "parallelism": PODS}),
    );
    let left: IndexSet = (0..INDEXES).step_by(10).collect();
    huge["metadata"]["annotations"] = json!({"jobwright.dev/only-indexes": left.to_string()});
    cluster.load.create_job(&huge).await?;
    cluster.observer.active(PODS).await?;
    let (archive, console) =
        (services.add_optional(Optional::Archive)?, services.add_optional(Optional::Console)?);
    archive.start().await?;
    console.env("JOBWRIGHT_ARCHIVE_URL", archive.url());
    console.start().await?;
    cluster.settle().await?;

    let mut config = kube::Config::new(console.url().parse()?);
    config.auth_info.token = Some(cluster.plane.token().into());
    let browser = kube::Client::try_from(config)?;
    let load = async |path: &str| {
        let began = Instant::now();
        let page = browser.request_text(Request::get(path).body(Vec::new())?).await?;
        ensure!(page.contains("huge"), "{path} lacks the Job: {page}");
        Ok(began.elapsed().as_secs_f64() * 1000.0)
    };
    let paths = ["/".to_owned(), format!("/namespaces/{NAMESPACE}/jobs/huge")];
    let mut figures = vec![Figure::new("a visitor's first page", load(&paths[0]).await?, "ms")];
    for (name, path) in [figure::LIST_PAGE, figure::JOB_PAGE].into_iter().zip(&paths) {
        let mut samples = Vec::new();
        for _ in 0..SAMPLES {
            sleep(BETWEEN_UPDATES).await;
            samples.push(load(path).await?);
        }
        figures.push(Figure::new(name, Spread::of(samples).context("no samples")?.median, "ms"));
    }

    // By its own count, since the API server's includes job-tracker's sweeps.
    let lists = async || {
        let metrics = console.metrics().await?;
        let of = |resource| {
            let labels = [("verb", "list"), ("resource", resource)];
            metrics.count("jobwright_api_requests_total", &labels)
        };
        anyhow::Ok(of("jobs") + of("pods"))
    };
    let (lists_before, cpu_before, began) = (lists().await?, console.usage()?.cpu, Instant::now());
    ensure!(lists_before > 0, "job-console has not counted its first lists");
    let keep_open = async |number: u32| {
        sleep(BETWEEN_UPDATES * number / PAGES).await;
        for _ in 0..UPDATES {
            load(&paths[number as usize % paths.len()]).await?;
            sleep(BETWEEN_UPDATES).await;
        }
        anyhow::Ok(())
    };
    try_join_all((0..PAGES).map(keep_open)).await?;
    let (usage, elapsed) = (console.usage()?, began.elapsed());
    figures.extend([
        Figure::new(figure::RELISTS, float(lists().await? - lists_before), "lists"),
        Figure::new(
            "CPU for them",
            usage.cpu.saturating_sub(cpu_before).div_duration_f64(elapsed),
            "cores",
        ),
        Figure::new(figure::MEMORY, float(usage.peak_rss_bytes) / MIB, "MiB"),
    ]);
    Ok(Measured {
        description: format!("pages among {jobs} Jobs, and one of {INDEXES} indexes"),
        figures,
    })
}
