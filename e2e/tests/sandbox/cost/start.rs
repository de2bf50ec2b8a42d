//! The first lists.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jobwright_e2e::*;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api,
    api::{Patch, PatchParams},
};

use crate::faults::support::*;

#[tokio::test]
async fn a_start_reads_the_watch_cache_and_consistently_only_what_a_running_job_needs() {
    let lane = trackers(1).start().await;
    for (name, completions) in [("done", 1), ("half", 2)] {
        lane.create(job(name).completions(completions)).await;
        lane.succeed(&lane.wait_pod(name).await).await;
        lane.wait_job(name, "a success", |job| job.succeeded() == 1).await;
    }
    lane.wait_complete("done").await;
    let second = lane.wait_active("half", 1).await.remove(0);
    lane.tracker().kill();
    lane.succeed(&second).await;

    let lists = |resource| {
        let all = lane.proxy.log(&Match::new(Verb::List, resource));
        all.into_iter().map(|it| it.request.path.clone()).collect::<Vec<_>>()
    };
    let [jobs_before, pods_before] = ["jobs", "pods"].map(|resource| lists(resource).len());
    lane.tracker().start().await.unwrap();
    let half = lane.wait_complete("half").await;
    assert_eq!((half.succeeded(), lane.pods("half").await.len()), (2, 2));

    let consistent = |resource, before: usize| {
        let mut paths = lists(resource).split_off(before);
        paths.retain(|path| !path.contains("resourceVersion="));
        paths
    };
    assert_eq!(consistent("jobs", jobs_before), ["/apis/batch/v1/jobs?limit=1"]);
    let of_pods = consistent("pods", pods_before);
    assert!(
        !of_pods.is_empty() && of_pods.iter().all(|path| path.contains(&half.uid().unwrap())),
        "{of_pods:?}"
    );
    assert!(lane.proxy.log(&Match::new(Verb::Get, "jobs").named("done")).is_empty());
}

/// Each of these is decided by another field of the outline.
#[tokio::test]
async fn a_job_that_is_listed_in_outline_expires_as_any_other() {
    let lane = trackers(1).start().await;
    let ttl = "jobwright.dev/ttl-after-succeeded";
    let launched = json!({"template": {"metadata": {"labels": {"airflow_version": "3"}}}});
    let expired = [job("by-default"), job("by-field").ttl(0).annotation(ttl, "never")];
    let kept = [
        job("field").ttl(3600),
        job("annotation").annotation(ttl, "1h"),
        job("label").label("kapp.k14s.io/app", "1"),
        job("template").spec(launched),
        job("manager"),
    ];
    lane.node.automate(|_| Life::succeeds());
    let mut names = Vec::new();
    for manifest in expired.into_iter().chain(kept) {
        names.push(lane.create(manifest).await.name_any());
        lane.wait_complete(names.last().unwrap()).await;
    }
    let by_terraform =
        PatchParams { field_manager: Some("Terraform".into()), ..Default::default() };
    let label = Patch::Merge(json!({"metadata": {"labels": {"any": "1"}}}));
    lane.api::<Job>().patch("manager", &by_terraform, &label).await.unwrap();
    let default = Patch::Merge(json!({"metadata": {"annotations": {ttl: "0s"}}}));
    let namespaces = Api::<Namespace>::all(lane.client.clone());
    namespaces.patch(&lane.namespace, &PatchParams::default(), &default).await.unwrap();

    lane.services().add(Service::Cleaner).unwrap().start().await.unwrap();
    for name in &names[..2] {
        lane.wait_gone(name).await;
    }
    throughout(secs(1), "the others to stay", async || {
        let jobs = lane.api::<Job>().list(&kube::api::ListParams::default()).await.unwrap();
        equal(jobs.iter().filter(|job| job.metadata.deletion_timestamp.is_none()).count(), 5)
    })
    .await;
    assert!(lane.proxy.log(&Match::new(Verb::Get, "jobs").from("ttl-cleaner")).is_empty());
}

#[tokio::test]
async fn a_list_that_outlasts_the_history_of_changes_is_followed_all_the_same() {
    let lane = trackers(1).stopped().start().await;
    // Whatever version a list has, it has expired by the time that a watch asks for it.
    let has_listed = AtomicBool::new(false);
    let after_a_list = Match::resource("jobs").when(move |request| {
        if request.verb == Verb::List {
            has_listed.store(!request.path.ends_with("limit=1"), Relaxed);
        }
        request.verb == Verb::Watch && has_listed.load(Relaxed)
    });
    let expiry = lane.proxy.on(after_a_list, Action::Fail(Failure::Status(410)));
    let whole = Match::new(Verb::List, "jobs").when(|list| list.path == "/apis/batch/v1/jobs");
    let slow = lane.proxy.on(whole, Action::HoldReply);
    lane.services().spawn().unwrap();
    slow.wait_for_hits(1).await.unwrap();

    lane.node.automate(|_| Life::succeeds());
    lane.create(job("meanwhile")).await;
    slow.release();
    lane.wait_complete("meanwhile").await;
    lane.create(job("afterwards")).await;
    lane.wait_complete("afterwards").await;
    assert!(expiry.hits() > 0);
}

#[tokio::test]
async fn a_template_that_is_too_large_to_keep_still_reaches_every_pod() {
    let lane = trackers(1).start().await;
    let containers = json!([{"name": "main", "image": "busybox", "args": ["x".repeat(200_000)]}]);
    lane.node.automate(|_| Life::succeeds());
    lane.create(job("a").completions(3).parallelism(2).pod_spec(json!({"containers": containers})))
        .await;
    lane.wait_complete("a").await;
    let lengths = lane
        .pods("a")
        .await
        .into_iter()
        .map(|pod| json!(pod.spec)["containers"][0]["args"][0].as_str().map(str::len));
    assert_eq!(lengths.collect::<Vec<_>>(), [Some(200_000); 3]);
}
