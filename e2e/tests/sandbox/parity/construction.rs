//! What a Job's pods are made of.

use jobwright_e2e::*;
use kube::api::ListParams;

use super::support::*;

on_both!(
    a_pod_comes_from_the_template_alone,
    only_the_tracking_finalizer_is_added_once_and_removed,
    an_indexed_pod_is_told_its_index,
    a_long_name_is_cut_but_keeps_the_index,
    a_pod_without_labels_is_never_created,
);

const INDEX: &str = "batch.kubernetes.io/job-completion-index";

async fn a_pod_comes_from_the_template_alone(lane: &Lane) {
    let metadata = json!({
        "name": "unused",
        "labels": {"team": "blue"},
        "annotations": {"note": "kept"},
        "finalizers": ["example.com/mine"],
    });
    let manifest = job("a").label("of", "the-job").annotation("of", "the-job");
    let created = lane
        .create(manifest.spec(json!({"template": {"metadata": metadata}})).pod_spec(
            json!({"nodeSelector": {"disk": "fast"}, "terminationGracePeriodSeconds": 7}),
        ))
        .await;

    let pod = lane.wait_pod("a").await;
    let template = created.spec.clone().unwrap().template;
    assert_eq!(pod.metadata.generate_name.as_deref(), Some("a-"));
    assert_eq!(pod.name_any().strip_prefix("a-").map(str::len), Some(5));
    assert_eq!(pod.metadata.labels, template.metadata.unwrap().labels);
    assert_eq!(json!(pod.annotations()), json!({"note": "kept"}));
    assert_eq!(pod.finalizers(), ["example.com/mine", lane.finalizer()]);
    assert_eq!(
        json!(pod.owner_references()),
        json!([{
            "apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": created.uid(),
            "controller": true, "blockOwnerDeletion": true,
        }])
    );
    let (spec, wanted) = (pod.spec.unwrap(), template.spec.unwrap());
    assert_eq!(spec.containers, wanted.containers);
    assert_eq!(spec.node_selector, wanted.node_selector);
    assert_eq!((spec.termination_grace_period_seconds, spec.hostname), (Some(7), None));
}

async fn only_the_tracking_finalizer_is_added_once_and_removed(lane: &Lane) {
    let finalizers = [lane.finalizer(), "example.com/mine"];
    lane.create(job("a").spec(json!({"template": {"metadata": {"finalizers": finalizers}}}))).await;
    let pod = lane.wait_pod("a").await;
    assert_eq!(pod.finalizers(), finalizers);

    lane.succeed(&pod).await;
    assert_eq!(wait_released(lane, "a").await[0].finalizers(), ["example.com/mine"]);
}

async fn an_indexed_pod_is_told_its_index(lane: &Lane) {
    let own = json!({"name": "JOB_COMPLETION_INDEX", "value": "mine"});
    let other = json!({"name": "OTHER", "value": "1"});
    let containers = json!([
        {"name": "main", "image": "busybox", "env": [other]},
        {"name": "knows-better", "image": "busybox", "env": [own]},
    ]);
    let spec = json!({"containers": containers, "hostname": "unused", "subdomain": "peers"});
    lane.create(job("a").indexed(2).parallelism(2).init_container().pod_spec(spec)).await;

    let field = json!({"apiVersion": "v1", "fieldPath": format!("metadata.labels['{INDEX}']")});
    let added = json!({"name": "JOB_COMPLETION_INDEX", "valueFrom": {"fieldRef": field}});
    for (index, pod) in wait_indexes(lane, "a", &[0, 1]).await.iter().enumerate() {
        assert_eq!(pod.metadata.generate_name, Some(format!("a-{index}-")));
        assert_eq!(json!(pod.annotations()), json!({INDEX: index.to_string()}));
        assert_eq!(pod.labels()[INDEX], index.to_string());
        let spec = json!(pod.spec);
        assert_eq!(spec["hostname"], format!("a-{index}"));
        assert_eq!(spec["subdomain"], "peers");
        assert_eq!(spec["initContainers"][0]["env"], json!([added]));
        assert_eq!(spec["containers"][0]["env"], json!([other, added]));
        assert_eq!(spec["containers"][1]["env"], json!([own]));
    }
}

async fn a_long_name_is_cut_but_keeps_the_index(lane: &Lane) {
    let (plain, indexed) = ("p".repeat(63), "i".repeat(60));
    lane.create(job(&plain)).await;
    lane.create(job(&indexed).indexed(11).parallelism(11)).await;

    let pod = lane.wait_pod(&plain).await;
    assert_eq!(pod.metadata.generate_name, Some(format!("{plain}-")));
    assert_eq!(pod.name_any().strip_prefix(&plain[..58]).map(str::len), Some(5));

    let pods = lane.wait_active(&indexed, 11).await;
    for (index, kept) in [(0, 55), (10, 54)] {
        let (pod, prefix) = (&pods[index], format!("{}-{index}-", &indexed[..kept]));
        assert_eq!(pod.name_any().strip_prefix(&prefix).map(str::len), Some(5));
        assert_eq!(pod.metadata.generate_name, Some(prefix));
        assert_eq!(json!(pod.spec)["hostname"], format!("{indexed}-{index}"));
    }
}

async fn a_pod_without_labels_is_never_created(lane: &Lane) {
    let selector = json!({"matchExpressions": [{"key": "absent", "operator": "DoesNotExist"}]});
    lane.create(job("a").spec(json!({"manualSelector": true, "selector": selector}))).await;

    lane.wait_job("a", "started", |job| job.state().start_time.is_some()).await;
    expect_undecided(lane, "a", "").await;
    assert_eq!(lane.api::<Pod>().list(&ListParams::default()).await.unwrap().items, []);
}
