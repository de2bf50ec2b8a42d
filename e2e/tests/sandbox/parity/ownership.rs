//! Which pods are a Job's, and what becomes of them when it goes.

use jobwright_e2e::*;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, api::PostParams};
use serde_json::Value;

use super::support::*;

on_both!(
    a_manual_selector_s_pods_get_only_the_template_s_labels,
    a_matching_pod_without_a_controller_is_adopted,
    pods_that_are_controlled_deleted_or_unlike_are_not_adopted,
    a_pod_that_stops_matching_is_released_and_replaced,
    a_pod_that_loses_its_job_s_generated_labels_is_released_and_replaced,
    background_deletion_leaves_no_pod,
    foreground_deletion_frees_the_pods_and_creates_none,
    orphaning_leaves_the_pods_running_and_free,
    a_late_pod_of_a_finished_job_is_freed_uncounted,
    a_job_that_names_another_controller_is_left_alone,
    another_controller_s_pods_are_freed_only_once_its_job_is_gone,
    a_stray_finalizer_is_removed_unless_another_kind_controls_the_pod,
);

on_both!(solo =>
    an_ended_pod_is_counted_when_adopted,
    a_job_being_deleted_still_counts_but_adopts_nothing,
    a_pod_that_loses_its_labels_while_no_controller_runs_is_released,
    unlabelled_pods_are_freed_if_their_jobs_went_while_no_controller_ran,
);

/// The harness finds a Job's pods by its name label, which a manual selector must supply itself.
fn labels() -> Value {
    json!({"app": "mine", "batch.kubernetes.io/job-name": "a"})
}

fn selecting_job() -> JobBuilder {
    job("a").spec(json!({
        "manualSelector": true,
        "selector": {"matchExpressions": [{"key": "app", "operator": "In", "values": ["mine"]}]},
        "template": {"metadata": {"labels": labels()}},
    }))
}

async fn wait_pod_named(lane: &Lane, name: &str, what: &str, test: impl Fn(&Pod) -> bool) -> Pod {
    eventually(&format!("pod {name} to be {what}"), async || {
        let pod = lane.api::<Pod>().get(name).await.must("get the pod");
        if test(&pod) { Ok(pod) } else { Err(json!(pod.metadata).to_string()) }
    })
    .await
}

/// Demands that the pod keeps its tracking finalizer while a controller could react.
async fn expect_still_tracked(lane: &Lane, name: &str) {
    throughout(REACTION, &format!("pod {name} to keep its finalizer"), async || {
        let pod = lane.api::<Pod>().get(name).await.map_err(|error| error.to_string())?;
        pod.is_tracked().then_some(()).ok_or_else(|| json!(pod.metadata).to_string())
    })
    .await;
}

/// Returns once the controllers have seen every Job made so far.
async fn let_jobs_be_seen(lane: &Lane) {
    // With no `managedBy` it goes to the controller that handles the standard finalizer.
    lane.create(job("later").completions(0).managed_by(None)).await;
    lane.wait_complete("later").await;
}

async fn start_running(lane: &Lane, job: JobBuilder) -> Pod {
    lane.create(job).await;
    let pod = lane.wait_pod("a").await;
    lane.run(&pod).await;
    wait_counts(lane, "a", "active=1 ready=1").await;
    pod
}

async fn a_manual_selector_s_pods_get_only_the_template_s_labels(lane: &Lane) {
    let pod = start_running(lane, selecting_job()).await;
    assert_eq!(json!(pod.labels()), labels());
    lane.succeed(&pod).await;
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=1").await;
}

async fn a_matching_pod_without_a_controller_is_adopted(lane: &Lane) {
    let created = lane.create(selecting_job().completions(2).parallelism(2)).await;
    let own = lane.wait_active("a", 2).await;
    lane.run(&own[0]).await;
    lane.succeed(&own[1]).await;
    wait_counts(lane, "a", "active=1 ready=1 succeeded=1").await;

    let stray = create_pod(lane, json!({"name": "stray"})).await;
    lane.play(&stray, running_since(true, ago(LONG_AGO))).await;
    patch_pod(lane, &stray, json!({"metadata": {"labels": labels()}})).await;

    // It is now one pod too many, and has been ready for longer than the Job's own.
    let adopted = wait_pod_named(lane, "stray", "adopted", PodExt::is_tracked).await;
    assert_eq!(adopted.finalizers(), [lane.finalizer()]);
    assert_eq!(adopted.owner_references(), own[0].owner_references());
    assert_eq!(adopted.owner_references()[0].uid, created.uid().unwrap());
    assert_eq!(lane.wait_pod("a").await.name_any(), "stray");
    lane.succeed(&stray).await;
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=2").await;
}

async fn an_ended_pod_is_counted_when_adopted(lane: &Solo) {
    // A controller that saw the Job before the pod's end would delete the pod as one too many.
    lane.kill();
    lane.succeed(&create_pod(lane, json!({"name": "early", "labels": labels()})).await).await;
    lane.create(selecting_job().completions(2).parallelism(0)).await;

    lane.start().await;
    expect_undecided(lane, "a", "succeeded=1").await;
    wait_released(lane, "a").await;
}

async fn pods_that_are_controlled_deleted_or_unlike_are_not_adopted(lane: &Lane) {
    lane.node.on_termination(Termination::Hold);
    let other = lane.create(job("other").managed_by(Some("example.com/other"))).await;
    let owner = other.controller_owner_ref(&());
    create_pod(lane, json!({"name": "theirs", "labels": labels(), "ownerReferences": [owner]}))
        .await;
    create_pod(lane, json!({"name": "unlike", "labels": {"app": "other"}})).await;
    // It gets its labels last, so that no cache can show it as matching and not deleted.
    let leaving = create_pod(lane, json!({"name": "leaving"})).await;
    lane.play(&leaving, Life::new().ready().delete()).await;
    patch_pod(lane, &leaving, json!({"metadata": {"labels": labels()}})).await;

    lane.create(selecting_job().parallelism(0)).await;
    lane.wait_job("a", "started", |job| job.state().start_time.is_some()).await;
    expect_undecided(lane, "a", "").await;
    for name in ["theirs", "unlike", "leaving"] {
        let pod = lane.api::<Pod>().get(name).await.unwrap();
        assert!(!pod.is_tracked() && pod.owner_references().iter().all(|owner| owner.name != "a"));
    }
}

async fn a_pod_that_stops_matching_is_released_and_replaced(lane: &Lane) {
    let pod = start_running(lane, selecting_job().backoff_limit(0)).await;
    strip_labels(lane, &pod).await;
    expect_released_and_replaced(lane, &pod).await;
}

async fn a_pod_that_loses_its_job_s_generated_labels_is_released_and_replaced(lane: &Lane) {
    let pod = start_running(lane, job("a").backoff_limit(0)).await;
    strip_labels(lane, &pod).await;
    expect_released_and_replaced(lane, &pod).await;
}

async fn a_pod_that_loses_its_labels_while_no_controller_runs_is_released(lane: &Solo) {
    let pod = start_running(lane, job("a").backoff_limit(0)).await;
    lane.kill();
    strip_labels(lane, &pod).await;
    lane.start().await;
    expect_released_and_replaced(lane, &pod).await;
}

async fn unlabelled_pods_are_freed_if_their_jobs_went_while_no_controller_ran(lane: &Solo) {
    start_running(lane, selecting_job()).await;
    lane.create(job("b")).await;
    let pod = lane.wait_pod("b").await;
    lane.kill();
    strip_labels(lane, &pod).await;
    for name in ["a", "b"] {
        lane.delete(name, PropagationPolicy::Orphan).await;
        lane.wait_gone(name).await;
    }
    lane.start().await;
    wait_released(lane, "a").await;
    wait_pod_named(lane, &pod.name_any(), "freed", |pod| !pod.is_tracked()).await;
}

async fn strip_labels(lane: &Lane, pod: &Pod) {
    patch_pod(lane, pod, json!({"metadata": {"labels": null}})).await;
}

async fn expect_released_and_replaced(lane: &Lane, pod: &Pod) {
    let free = |pod: &Pod| pod.owner_references().is_empty() && pod.finalizers().is_empty();
    assert!(wait_pod_named(lane, &pod.name_any(), "released", free).await.is_active());
    lane.fail(pod, 1).await;
    expect_undecided(lane, "a", "active=1").await;
}

async fn background_deletion_leaves_no_pod(lane: &Lane) {
    start_running(lane, job("a")).await;
    lane.delete("a", PropagationPolicy::Background).await;
    lane.wait_pods("a", "gone", <[Pod]>::is_empty).await;
}

async fn foreground_deletion_frees_the_pods_and_creates_none(lane: &Lane) {
    lane.node.on_termination(Termination::Hold);
    let pod = start_running(lane, job("a")).await;
    lane.play(&pod, long_unready()).await;
    lane.delete("a", PropagationPolicy::Foreground).await;

    wait_released(lane, "a").await;
    lane.wait_job("a", "its pod terminating", |job| job.terminating() == 1).await;
    expect_no_more_pods(lane, "a", 1).await;
    lane.play(&pod, Life::new().finish_terminating(Outcome::exit(143))).await;
    lane.wait_gone("a").await;
}

async fn orphaning_leaves_the_pods_running_and_free(lane: &Lane) {
    start_running(lane, job("a")).await;
    lane.delete("a", PropagationPolicy::Orphan).await;
    lane.wait_gone("a").await;

    let pods = wait_released(lane, "a").await;
    assert!(matches!(&pods[..], [pod] if pod.is_active() && pod.owner_references().is_empty()));
}

async fn a_late_pod_of_a_finished_job_is_freed_uncounted(lane: &Lane) {
    let pod = start_running(lane, job("a")).await;
    lane.succeed(&pod).await;
    let done = expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=1").await;

    let straggler = create_sibling(lane, &pod, "late", None).await;
    lane.play(&straggler, Life::ends(Outcome::exit(1)).delete()).await;
    lane.wait_pods("a", "the late one gone", |pods| pods.len() == 1).await;
    assert_eq!(lane.job("a").await.status, done.status);
}

async fn a_job_that_names_another_controller_is_left_alone(lane: &Lane) {
    let manifest = job("a").spec(json!({"activeDeadlineSeconds": 0}));
    let created = lane.create(manifest.managed_by(Some("example.com/other"))).await;
    let_jobs_be_seen(lane).await;

    expect_no_more_pods(lane, "a", 0).await;
    assert_eq!(lane.job("a").await, created);
    assert_eq!(lane.events("a").await, []);
}

async fn another_controller_s_pods_are_freed_only_once_its_job_is_gone(lane: &Lane) {
    let foreign = lane.create(selecting_job().managed_by(Some("example.com/other"))).await;
    let_jobs_be_seen(lane).await;
    let metadata = json!({
        "name": "theirs",
        "labels": labels(),
        "ownerReferences": [foreign.controller_owner_ref(&())],
        "finalizers": [STANDARD_FINALIZER],
    });
    lane.play(&create_pod(lane, metadata).await, Life::succeeds().delete()).await;
    expect_still_tracked(lane, "theirs").await;

    lane.delete("a", PropagationPolicy::Background).await;
    lane.wait_pods("a", "gone", <[Pod]>::is_empty).await;
}

async fn a_stray_finalizer_is_removed_unless_another_kind_controls_the_pod(lane: &Lane) {
    let owner: ConfigMap = serde_json::from_value(json!({"metadata": {"name": "owner"}})).unwrap();
    let owner = lane.api().create(&PostParams::default(), &owner).await.unwrap();
    let (owners, finalizers) = ([owner.controller_owner_ref(&())], [STANDARD_FINALIZER]);
    let theirs = json!({"name": "theirs", "ownerReferences": owners, "finalizers": finalizers});
    lane.play(&create_pod(lane, theirs).await, Life::succeeds().delete()).await;
    create_pod(lane, json!({"name": "stray", "finalizers": [lane.finalizer()]})).await;

    wait_pod_named(lane, "stray", "freed", |pod| !pod.is_tracked()).await;
    expect_still_tracked(lane, "theirs").await;
}

async fn a_job_being_deleted_still_counts_but_adopts_nothing(lane: &Solo) {
    let held = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    lane.create(selecting_job().merge(held).completions(4).parallelism(2)).await;
    wait_counts(lane, "a", "active=2").await;
    lane.kill();
    lane.succeed(&lane.wait_active("a", 2).await[0]).await;
    lane.delete("a", PropagationPolicy::Background).await;
    create_pod(lane, json!({"name": "stray", "labels": labels()})).await;

    lane.start().await;
    expect_undecided(lane, "a", "active=1 succeeded=1").await;
    assert_eq!(wait_released(lane, "a").await.len(), 3);
    assert_eq!(lane.api::<Pod>().get("stray").await.unwrap().owner_references(), []);
}
