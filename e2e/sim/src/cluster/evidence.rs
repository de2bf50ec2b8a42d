//! The parts of a pod that only decoding can fill in: its grace period, its memory and its remedies.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jobwright_core::{Pod, job::NewPod, pod::WATCHED_LABEL};
use jobwright_model::Memory;
use serde_json::{Value, json};

use super::OWN_LABEL;

/// The body of the request that made a pod, or null.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Body(Value);

impl Body {
    pub(crate) fn of(new: &NewPod) -> Self {
        Self(json!(new.body()))
    }

    /// Its container's memory, of the kind `limits` or `requests`.
    pub(crate) fn memory(&self, kind: &str) -> Option<Memory> {
        self.0["spec"]["containers"][0]["resources"][kind]["memory"].as_str()?.parse().ok()
    }

    pub(crate) fn avoids_nodes(&self) -> bool {
        !self.0["spec"]["affinity"].is_null()
    }

    /// Brings those parts of a pod up to date with the rest of it.
    pub(crate) fn restate(&self, pod: &mut Pod, grace_ends_at: Option<Timestamp>) {
        let exit = pod.trouble.as_ref().and_then(|trouble| trouble.exits.first());
        let ends = exit.map(|exit| {
            json!({ "name": "main", "state": { "terminated": { "exitCode": exit.code, "reason": exit.reason } } })
        });
        let label = |key| Some((key, pod.labels.as_ref()?.get(key)?));
        let labels: BTreeMap<_, _> =
            [WATCHED_LABEL, OWN_LABEL].into_iter().filter_map(label).collect();
        let whole = json!({
            "metadata": {
                "name": "", "uid": "", "resourceVersion": "0", "deletionTimestamp": grace_ends_at,
                "labels": labels,
                "annotations": self.0["metadata"]["annotations"],
            },
            "spec": { "containers": self.0["spec"]["containers"] },
            "status": { "containerStatuses": Vec::from_iter(ends) },
        });
        pod.labels = serde_json::from_value::<Pod>(whole).expect("the pod is well formed").labels;
    }
}
