//! The lines that an API server's watches would send about one Job and its pods.

use jiff::Timestamp;
use jobwright_core::{StatusWrite, state};
use jobwright_model::{Version, stable_hash};
use serde_json::{Map, Value, json};

use crate::manifests;

/// As long as a CronJob's, so that pod names do not fit a short string.
const JOB: &str = "nightly-report-29384756";
const JOB_UID: &str = "5f0c1d52-8a47-4b1e-9c3d-6e2f7a8b9c0d";
const TIME: &str = "2026-01-01T00:00:00Z";

/// How far a pod has come.
#[derive(Clone, Copy)]
pub enum Stage {
    Created,
    Ended,
    Released,
}

pub struct Wire {
    job: Value,
    /// By [`Stage`], with placeholders for what differs from pod to pod.
    pods: [String; 3],
}

impl Wire {
    pub fn new(parallelism: u32, completions: u32) -> Self {
        let mut job = manifests::indexed_job(JOB, completions, parallelism);
        job["metadata"] = json!({
            "name": JOB, "namespace": "default", "uid": JOB_UID, "resourceVersion": "2",
            "generation": 1, "creationTimestamp": TIME,
        });
        job["spec"]["backoffLimit"] = json!(6);
        job["spec"]["selector"] =
            json!({"matchLabels": {"batch.kubernetes.io/controller-uid": JOB_UID}});
        for prefix in ["", "batch.kubernetes.io/"] {
            let labels = &mut job["spec"]["template"]["metadata"]["labels"];
            labels[format!("{prefix}controller-uid")] = json!(JOB_UID);
            labels[format!("{prefix}job-name")] = json!(JOB);
        }
        let pods = [Stage::Created, Stage::Ended, Stage::Released].map(|stage| pod(&job, stage));
        Self { job, pods }
    }

    pub fn start_time() -> Timestamp {
        TIME.parse().unwrap_or_default()
    }

    pub fn job(&self) -> String {
        line(&self.job)
    }

    pub fn apply(&mut self, write: &StatusWrite, version: Version) {
        self.job["status"] = json!(write.status);
        self.job["metadata"]["annotations"] = json!({ state::ANNOTATION: write.state });
        self.job["metadata"]["resourceVersion"] = json!(version);
    }

    pub fn status(&self) -> &Value {
        &self.job["status"]
    }

    pub fn pod(&self, stage: Stage, index: u32, suffix: &str, version: Version) -> String {
        self.pods[stage as usize]
            .replace("$INDEX", &index.to_string())
            .replace("$SUFFIX", suffix)
            .replace("$UID", &pod_uid(index))
            .replace("$VERSION", &version.to_string())
    }

    /// The Job as an item of a list, with `$JOB` for what tells it from its copies.
    pub fn numbered_job(&self, status: Value) -> String {
        let mut job = self.job.clone();
        job["metadata"]["managedFields"] =
            json!([{"manager": "kubectl", "fieldsV1": fields(&job)}]);
        job["status"] = status;
        numbered(&job)
    }

    /// Likewise one of its pods.
    pub fn numbered_pod(&self, stage: Stage, index: u32) -> String {
        let line = self.pod(stage, index, "abcde", Version(3));
        let mut pod = serde_json::from_str::<Value>(&line).unwrap_or_default()["object"].take();
        pod["metadata"]["uid"] = json!(format!("{}-$JOB", &pod_uid(index)[..27]));
        numbered(&pod)
    }
}

/// Scattered like real ones, but with the index at the end.
pub fn pod_uid(index: u32) -> String {
    format!("{:08x}-0000-4000-8000-{index:012}", stable_hash(&[&index.to_le_bytes()]) >> 32)
}

pub fn index_of(uid: &str) -> Option<u32> {
    uid.rsplit('-').next()?.parse().ok()
}

fn numbered(object: &Value) -> String {
    let ends = [JOB, JOB_UID].map(|text| &text[text.len() - 8..]);
    ends.into_iter().fold(object.to_string(), |text, end| text.replace(end, "$JOB"))
}

fn line(object: &Value) -> String {
    json!({"type": "MODIFIED", "object": object}).to_string()
}

fn pod(job: &Value, stage: Stage) -> String {
    let mut pod = manifests::pod(&format!("{JOB}-$INDEX-$SUFFIX"), job);
    let metadata = &mut pod["metadata"];
    metadata["labels"] = job["spec"]["template"]["metadata"]["labels"].clone();
    for map in ["labels", "annotations"] {
        metadata[map][jobwright_core::pod::INDEX] = json!("$INDEX");
    }
    if !matches!(stage, Stage::Released) {
        metadata["finalizers"] = json!(["batch.kubernetes.io/job-tracking"]);
    }
    pod["status"] = match stage {
        Stage::Created => json!({"phase": "Pending", "qosClass": "Burstable"}),
        Stage::Ended | Stage::Released => json!({
            "phase": "Succeeded",
            "qosClass": "Burstable",
            "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": TIME}],
            "containerStatuses": [{
                "name": "main", "ready": false, "restartCount": 0,
                "state": {"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": TIME, "finishedAt": TIME}},
            }],
        }),
    };
    let managed = json!([{"manager": "job-tracker", "time": TIME, "fieldsV1": fields(&pod)}]);
    for (key, value) in [
        ("managedFields", managed),
        ("namespace", json!("default")),
        ("uid", json!("$UID")),
        ("resourceVersion", json!("$VERSION")),
        ("generation", json!(1)),
        ("creationTimestamp", json!(TIME)),
    ] {
        pod["metadata"][key] = value;
    }
    line(&pod)
}

/// The outline of an object that `managedFields` holds, which about doubles its size.
fn fields(value: &Value) -> Value {
    let entries: Map<_, _> = match value {
        Value::Object(map) => {
            map.iter().map(|(key, value)| (format!("f:{key}"), fields(value))).collect()
        }
        Value::Array(items) => items
            .iter()
            .map(|item| (format!("k:{}", json!({"name": item["name"]})), fields(item)))
            .collect(),
        _ => Map::new(),
    };
    entries.into()
}
