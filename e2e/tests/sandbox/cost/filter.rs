//! The tracker watches only the pods of Jobs. `parity::ownership` shows that it misses none.

use std::sync::{Arc, Mutex};

use jobwright_e2e::*;

use crate::{faults::support::*, parity::support::create_pod};

const WHOLE: &str = "jobwright_tracker_namespaces_watched_whole";

fn manual(name: &str) -> JobBuilder {
    let labels = json!({"app": name, "batch.kubernetes.io/job-name": name});
    job(name).spec(json!({
        "manualSelector": true,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": labels}},
    }))
}

#[tokio::test]
async fn pods_of_no_job_reach_neither_the_list_nor_the_watch() {
    let lane = trackers(1).stopped().start().await;
    let shown = Arc::new(Mutex::new(Vec::new()));
    let noted = shown.clone();
    lane.proxy
        .rewrite("pods", move |pod| noted.lock().unwrap().push(pod["metadata"]["name"].clone()));
    create_pod(&lane, json!({"name": "before", "labels": {"app": "web"}})).await;
    lane.services().start().await.unwrap();
    create_pod(&lane, json!({"name": "after"})).await;

    lane.create(job("a")).await;
    let own = lane.wait_pod("a").await;
    lane.succeed(&own).await;
    lane.wait_complete("a").await;
    let sweeps = Match::new(Verb::List, "pods").path_contains("labelSelector=%21");
    eventually("a sweep", async || {
        equal(lane.proxy.log(&sweeps).iter().any(Exchange::accepted), true)
    })
    .await;

    let shown = shown.lock().unwrap().clone();
    assert!(!shown.is_empty() && shown.iter().all(|name| *name == own.name_any()), "{shown:?}");
    wait_gauge(&lane.tracker(), "jobwright_tracker_cached_pods", 1).await;
    wait_gauge(&lane.tracker(), WHOLE, 0).await;
}

#[tokio::test]
async fn a_manual_selector_has_its_namespace_watched_whole_until_that_is_no_longer_needed() {
    let lane = trackers(1).env("JOBWRIGHT_RESYNC_INTERVAL", "2s").start().await;
    lane.create(job("plain")).await;
    lane.create(manual("a")).await;
    let (plain, pod) = (lane.wait_pod("plain").await, lane.wait_pod("a").await);
    wait_gauge(&lane.tracker(), WHOLE, 1).await;
    let unfiltered = Match::new(Verb::Watch, "pods").when(|it| !it.path.contains("labelSelector"));
    lane.succeed(&pod).await;
    assert_eq!(lane.wait_complete("a").await.succeeded(), 1);
    let watches = lane.proxy.log(&unfiltered);
    assert!(!watches.is_empty());
    assert!(watches.iter().all(|it| it.request.namespace.as_ref() == Some(&lane.namespace)));

    wait_gauge(&lane.tracker(), WHOLE, 0).await;
    lane.succeed(&plain).await;
    assert_eq!(lane.wait_complete("plain").await.succeeded(), 1);
    assert_eq!(lane.pods("plain").await.len(), 1);
}
