//! Makes the real API server refuse things in a lane's namespace.

use jobwright_e2e::*;
use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    core::v1::{Namespace, ResourceQuota},
};
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

/// What the admission rule of [`refuse`] answers.
pub const REFUSAL: &str = "the admission rule says no";

async fn apply<K>(api: Api<K>, mut manifest: Value)
where
    K: kube::Resource<DynamicType = ()> + Clone + Serialize + DeserializeOwned + std::fmt::Debug,
{
    manifest["apiVersion"] = K::api_version(&()).into();
    manifest["kind"] = K::kind(&()).into();
    let name = manifest["metadata"]["name"].as_str().unwrap();
    api.patch(name, &PatchParams::apply("test"), &Patch::Apply(&manifest)).await.must("apply");
}

/// Limits the pods that have not ended, and waits until the limit is in force.
pub async fn set_pod_quota(lane: &Lane, pods: u32) {
    let (api, hard) = (lane.api::<ResourceQuota>(), json!({"pods": pods.to_string()}));
    apply(api.clone(), json!({"metadata": {"name": "pods"}, "spec": {"hard": hard}})).await;
    eventually("the quota to be in force", async || {
        let status = json!(api.get("pods").await.must("get the quota").status);
        (status["hard"] == hard && status["used"].is_object())
            .then_some(())
            .ok_or_else(|| status.to_string())
    })
    .await;
}

/// Has an admission rule refuse `operation` (`CREATE`, `UPDATE` or `DELETE`) on a Job's pods, with
/// this reason (`Invalid` is a 422, `Forbidden` a 403), and waits until it does.
pub async fn refuse(lane: &Lane, job: &str, operation: &str, reason: &str) {
    let metadata = json!({"name": format!("{}-{job}", lane.namespace)});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["pods"]});
    // The rule also covers the probe below, which would disturb the Job if it were a pod.
    let probe = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    let policy = json!({
        "matchConstraints": {
            "resourceRules": [rule, probe],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": lane.namespace}},
            "objectSelector": {"matchLabels": {"batch.kubernetes.io/job-name": job}},
        },
        "validations": [{"expression": "false", "message": REFUSAL, "reason": reason}],
    });
    let binding = json!({"policyName": metadata["name"], "validationActions": ["Deny"]});
    let policies = Api::<ValidatingAdmissionPolicy>::all(lane.client.clone());
    apply(policies, json!({"metadata": metadata, "spec": policy})).await;
    apply(bindings(lane), json!({"metadata": metadata, "spec": binding})).await;
    wait_until_refused(lane, job, REFUSAL).await;
}

/// Undoes [`refuse`].
pub async fn stop_refusing(lane: &Lane, job: &str) {
    let name = format!("{}-{job}", lane.namespace);
    bindings(lane).delete(&name, &DeleteParams::default()).await.must("lift the admission rule");
}

fn bindings(lane: &Lane) -> Api<ValidatingAdmissionPolicyBinding> {
    Api::all(lane.client.clone())
}

async fn wait_until_refused(lane: &Lane, job: &str, words: &str) {
    let metadata = json!({"name": "probe", "labels": {"batch.kubernetes.io/job-name": job}});
    let probe: k8s_openapi::api::core::v1::ConfigMap =
        serde_json::from_value(json!({"metadata": metadata})).unwrap();
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    eventually("the API server to refuse", async || {
        match lane.api().create(&dry_run, &probe).await {
            Err(error) if error.to_string().contains(words) => Ok(()),
            other => Err(format!("{other:?}")),
        }
    })
    .await;
}

/// Restarts Jobwright with its Leases outside the lane's namespace, which may then be deleted.
pub async fn move_leases_away(lane: &Lane) {
    if lane.driver == Driver::Builtin {
        return;
    }
    let name = format!("{}-leases", lane.namespace);
    apply(namespaces(lane), json!({"metadata": {"name": name}})).await;
    lane.services().kill();
    for replica in lane.services().all() {
        replica.env("JOBWRIGHT_LEASE_NAMESPACE", &name);
    }
    lane.services().start().await.must("start the services");
}

/// Deletes the lane's namespace, and waits until it takes no new object.
pub async fn delete_namespace(lane: &Lane) {
    namespaces(lane).delete(&lane.namespace, &DeleteParams::default()).await.must("delete");
    wait_until_refused(lane, "none", &lane.namespace).await;
}

/// Waits until the lane's namespace is no more, which takes every pod's release.
pub async fn wait_namespace_gone(lane: &Lane) {
    // The namespace controller goes through every kind of resource, one request after another.
    eventually_within(PATIENCE * 4, "the namespace to go", async || {
        let left = namespaces(lane).get_opt(&lane.namespace).await.must("get the namespace");
        left.map_or(Ok(()), |namespace| Err(json!(namespace.status).to_string()))
    })
    .await;
}

fn namespaces(lane: &Lane) -> Api<Namespace> {
    Api::all(lane.client.clone())
}
