//! Pods and custom resources.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams},
};
use serde_json::Value;

use super::*;

const INSTALLED: &str = "jobwright_cleaner_kind_installed";

async fn create_pod(lane: &Lane, metadata: Value) -> Pod {
    let spec =
        json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]});
    let pod = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
    lane.api().create(&PostParams::default(), &pod).await.unwrap()
}

/// Waits until the objects that are not being deleted are exactly these.
async fn wait_left<K>(api: &Api<K>, expected: &[&str])
where
    K: kube::Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    eventually(&format!("only {expected:?} to be left"), async || {
        let objects = api.list(&kube::api::ListParams::default()).await.unwrap().items;
        let left = objects.iter().filter(|object| object.meta().deletion_timestamp.is_none());
        let names: Vec<_> = left.map(ResourceExt::name_any).collect();
        if names == expected { Ok(()) } else { Err(format!("{names:?}")) }
    })
    .await;
}

#[tokio::test]
async fn finished_pods_without_a_controller_expire_once_switched_on() {
    let lane = cleaner_alone().env("JOBWRIGHT_TTL_AFTER_SUCCEEDED", "30m").start().await;
    let parent = lane.create(job("parent")).await;
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "parent", "uid": parent.uid(), "controller": true});
    for (metadata, outcome) in [
        (json!({"name": "owned", "ownerReferences": [owner]}), Outcome::success().ago(HOUR)),
        (json!({"name": "recent"}), Outcome::success()),
        (json!({"name": "failed"}), Outcome::exit(1).ago(HOUR)),
        (json!({"name": "x-expired"}), Outcome::success().ago(HOUR)),
    ] {
        lane.end(&create_pod(&lane, metadata).await, outcome).await;
    }
    lane.run(&create_pod(&lane, json!({"name": "running"})).await).await;
    assert_kept(&lane, &[]).await;
    assert!(
        lane.proxy.log(&Match::resource("pods")).is_empty(),
        "pods are not even read by default"
    );

    let cleaner = lane.replica(Service::Cleaner);
    cleaner.env("JOBWRIGHT_TTL_PODS", "true");
    cleaner.restart().await.unwrap();
    let evicted =
        create_pod(&lane, json!({"name": "x-evicted", "annotations": {AFTER_FAILED: "1s"}})).await;
    lane.end(&evicted, Outcome::evicted()).await;
    wait_left(&lane.api::<Pod>(), &["failed", "owned", "recent", "running"]).await;
}

/// A kind `Run` in a group of the lane's own.
struct Runs {
    group: String,
    definitions: Api<CustomResourceDefinition>,
    objects: Api<DynamicObject>,
}

impl Runs {
    fn new(lane: &Lane) -> Self {
        let group = format!("{}.example.com", lane.namespace);
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(&group, "v1", "Run"));
        let objects = Api::namespaced_with(lane.client.clone(), &lane.namespace, &resource);
        Self { group, definitions: Api::all(lane.client.clone()), objects }
    }

    fn configure(&self, lane: &Lane) {
        let cleaner = lane.replica(Service::Cleaner);
        let path = cleaner.dir().join("settings.toml");
        let table = format!(
            "group = '{}'\nkind = 'Run'\nsucceeded = 'Done'\nfailed = ['Done=False', 'Lost']",
            self.group
        );
        std::fs::write(&path, format!("ttl_after_succeeded = '30m'\n[[ttl_resources]]\n{table}\n"))
            .unwrap();
        cleaner.env("JOBWRIGHT_CONFIG", path);
    }

    async fn install(&self) {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "metadata": {"name": format!("runs.{}", self.group)},
            "spec": {
                "group": self.group,
                "scope": "Namespaced",
                "names": {"kind": "Run", "plural": "runs"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        });
        let definition = serde_json::from_value(definition).unwrap();
        eventually("the definition to be accepted", async || {
            self.definitions
                .create(&PostParams::default(), &definition)
                .await
                .map_err(|error| error.to_string())
        })
        .await;
    }

    /// Creates a Run that has had this condition for an hour.
    async fn create(&self, name: &str, annotations: Value, condition: &str, status: &str) {
        let run = json!({
            "apiVersion": format!("{}/v1", self.group),
            "kind": "Run",
            "metadata": {"name": name, "annotations": annotations},
            "status": {"conditions": [{"type": condition, "status": status, "lastTransitionTime": now() - HOUR}]},
        });
        let run = serde_json::from_value(run).unwrap();
        eventually("the kind to be served", async || {
            self.objects
                .create(&PostParams::default(), &run)
                .await
                .map_err(|error| error.to_string())
        })
        .await;
    }
}

#[tokio::test]
async fn a_custom_resource_expires_by_its_configured_conditions() {
    let lane = cleaner_alone().stopped().start().await;
    let runs = Runs::new(&lane);
    runs.configure(&lane);
    runs.install().await;
    let when_failed = json!({AFTER_FAILED: "0s"});
    runs.create("failed", json!({}), "Done", "False").await;
    runs.create("opted-out", json!({AFTER_SUCCEEDED: "never"}), "Done", "True").await;
    runs.create("running", when_failed.clone(), "Done", "Unknown").await;
    runs.create("unreadable", json!({AFTER_SUCCEEDED: "5"}), "Done", "True").await;
    runs.create("x-done", json!({}), "Done", "True").await;

    lane.services().start().await.unwrap();
    assert_eq!(
        lane.wait_event("unreadable", "InvalidAnnotation").await.involved_object.kind.as_deref(),
        Some("Run")
    );
    runs.create("x-lost", when_failed, "Lost", "True").await;
    wait_left(&runs.objects, &["failed", "opted-out", "running", "unreadable"]).await;
}

#[tokio::test]
async fn a_custom_kind_may_be_installed_after_start_up_and_again_after_its_removal() {
    let lane = cleaner_alone().stopped().start().await;
    let runs = Runs::new(&lane);
    runs.configure(&lane);
    lane.services().start().await.unwrap();
    assert_kept(&lane, &[]).await;
    assert_eq!(lane.metrics(Service::Cleaner).await.count(INSTALLED, &[]), 0);

    runs.install().await;
    runs.create("first", json!({}), "Done", "True").await;
    wait_left(&runs.objects, &[]).await;
    wait_metric(&lane, INSTALLED, &[], |installed| installed == 1).await;
    eventually("the Run to be gone", async || {
        runs.objects
            .get_opt("first")
            .await
            .unwrap()
            .map_or(Ok(()), |run| Err(format!("{:?}", run.finalizers())))
    })
    .await;

    runs.definitions
        .delete(&format!("runs.{}", runs.group), &DeleteParams::default())
        .await
        .unwrap();
    runs.install().await;
    runs.create("second", json!({}), "Done", "True").await;
    wait_left(&runs.objects, &[]).await;
}
