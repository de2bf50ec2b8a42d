//! The real services, started against a made-up API server, at sizes that a real one on a small
//! machine could not hold.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use axum::{Router, body::Body, extract::State};
use futures::{StreamExt, stream};
use http::{Method, Uri};
use jobwright_model::Version;
use jobwright_sandbox::Service;
use serde_json::json;
use tokio::{net::TcpListener, time::sleep};

use super::footprint::mebibytes;
use crate::{
    controller::{Controller, Settings},
    core_alone::wire::{Stage, Wire},
    figure::{Figure, Measured},
    manifests,
    plan::Scale,
};

/// For the tracker to look at each Job once.
const AFTERMATH: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
struct Size {
    finished: u32,
    running: u32,
    /// The pods of each running Job.
    width: u32,
}

struct Feed {
    size: Size,
    /// As JSON, with `$JOB` for the Job's number.
    finished_job: String,
    running_job: String,
    pods: Vec<String>,
    version: AtomicU64,
}

pub async fn growth(settings: Settings<'_>, scale: Scale) -> Result<Measured> {
    let (finished, running) = (scale.of(20_000), scale.of(150));
    let pods = 100 * running;
    let mut figures = Vec::new();
    for (kind, size) in [
        ("wide Jobs", Size { finished, running, width: 100 }),
        ("one-pod Jobs", Size { finished, running: pods, width: 1 }),
    ] {
        let usual = start(settings, size).await?;
        let tenfold = Size { finished: 10 * finished, running: 10 * size.running, ..size };
        for (usual, tenfold) in usual.into_iter().zip(start(settings, tenfold).await?) {
            let name = format!("{kind}: {}", usual.name);
            let growth = Figure::new(format!("{name}, growth"), tenfold.value / usual.value, "×");
            let tenfold = Figure { name: format!("{name}, tenfold"), ..tenfold };
            figures.extend([Figure { name, ..usual }, tenfold, growth]);
        }
    }
    let description = format!("{finished} finished Jobs and {pods} live pods, and ten times that");
    Ok(Measured { description, figures })
}

async fn start(settings: Settings<'_>, size: Size) -> Result<Vec<Figure>> {
    let Size { finished, running, width } = size;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let kubeconfig = tempfile::NamedTempFile::new()?;
    let server = format!("http://{}", listener.local_addr()?);
    let config = json!({
        "clusters": [{"name": "feed", "cluster": {"server": server}}],
        "contexts": [{"name": "feed", "context": {"cluster": "feed"}}],
        "current-context": "feed",
    });
    serde_json::to_writer(&kubeconfig, &config)?;
    let routes = Router::new().fallback(answer).with_state(Arc::new(Feed::new(size)));
    let serving = tokio::spawn(axum::serve(listener, routes).into_future());

    let controller = Controller::jobwright(kubeconfig.path(), settings).await?;
    let took = jiff::Timestamp::now().duration_since(controller.started_at);
    sleep(AFTERMATH).await;
    let mut figures = vec![Figure::new("start → ready", took.as_secs_f64(), "s")];
    for (name, usage) in controller.parts()? {
        if [Service::Tracker.name(), Service::Cleaner.name()].contains(&name) {
            figures.push(Figure::new(format!("{name} CPU"), usage.cpu.as_secs_f64(), "s"));
            figures.push(mebibytes(&format!("{name} peak memory"), usage.peak_rss_bytes));
        }
    }
    let metrics = controller.metrics().await?;
    for (gauge, expected) in [("jobs", finished + running), ("pods", running * width)] {
        let cached = metrics.count(&format!("jobwright_tracker_cached_{gauge}"), &[]);
        ensure!(cached == u64::from(expected), "{cached} {gauge} are cached, not {expected}");
    }
    serving.abort();
    Ok(figures)
}

impl Feed {
    fn new(size: Size) -> Self {
        let wire = Wire::new(size.width, size.width);
        let start = Wire::start_time();
        let job = |status| wire.numbered_job(status);
        let pod = |index| wire.numbered_pod(Stage::Created, index);
        Self {
            size,
            finished_job: job(manifests::completed(start)["status"].take()),
            running_job: job(json!({"startTime": start, "active": size.width})),
            pods: (0..size.width).map(pod).collect(),
            version: AtomicU64::new(10),
        }
    }
}

/// Lists are as long as the feed says, watches show nothing, and every write succeeds.
async fn answer(State(feed): State<Arc<Feed>>, method: Method, uri: Uri) -> Body {
    let query = uri.query().unwrap_or_default();
    let numbered = |text: &str, job: u32| text.replace("$JOB", &format!("{job:08}"));
    let (running, all) = (feed.size.running, feed.size.running + feed.size.finished);
    if method != Method::GET {
        let version = Version(feed.version.fetch_add(1, Relaxed));
        return json!({"metadata": {"uid": "any", "resourceVersion": version}}).to_string().into();
    }
    match uri.path() {
        _ if query.contains("watch=true") => {
            Body::from_stream(stream::pending::<Result<String, Infallible>>())
        }
        "/apis/batch/v1/jobs" if query.contains("successful%3D0") => {
            list((0..running).map(move |job| numbered(&feed.running_job, job)))
        }
        "/apis/batch/v1/jobs" if query.contains("successful") => {
            list((running..all).map(move |job| numbered(&feed.finished_job, job)))
        }
        "/api/v1/pods" if !query.contains("%21") => {
            let pods = feed.pods.join(",");
            list((0..running).map(move |job| numbered(&pods, job)))
        }
        _ => list(std::iter::empty()),
    }
}

fn list(items: impl Iterator<Item = String> + Send + 'static) -> Body {
    let head = r#"{"metadata": {"resourceVersion": "9"}, "items": ["#.to_owned();
    let items = items.enumerate().map(|(at, item)| if at == 0 { item } else { format!(",{item}") });
    let pieces = [head].into_iter().chain(items).chain(["]}".to_owned()]);
    Body::from_stream(stream::iter(pieces).map(Ok::<_, Infallible>))
}
