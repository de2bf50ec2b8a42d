//! From a pod template to a pod.

use std::sync::Arc;

use jobwright_events::JobRef;
use jobwright_model::Uid;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json, value::RawValue};
use smol_str::SmolStr;

use crate::{
    naming,
    pod::{FAILURE_COUNT, Finalizers, IGNORED_COUNT, INDEX, IndexFailures},
};

const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";

/// A pod template, kept as JSON so that fields newer than this release reach the pod.
#[derive(Debug)]
pub struct Template {
    raw: Box<RawValue>,
    /// Whether a failed container is restarted in its pod.
    pub restarts_on_failure: bool,
    /// Whether it has labels.
    pub labelled: bool,
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Outline {
            metadata: Meta,
            spec: Spec,
        }
        #[derive(Default, Deserialize)]
        struct Meta {
            labels: Option<serde::de::IgnoredAny>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            restart_policy: SmolStr,
        }

        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let Outline { metadata, spec } =
            serde_json::from_str(raw.get()).map_err(serde::de::Error::custom)?;
        Ok(Self {
            raw,
            restarts_on_failure: spec.restart_policy == "OnFailure",
            labelled: metadata.labels.is_some(),
        })
    }
}

/// A pod to create.
#[derive(Debug, Clone)]
pub struct NewPod {
    /// Its owner.
    pub job: JobRef,
    /// Its name.
    pub name: SmolStr,
    /// Its completion index.
    pub index: Option<u32>,
    /// The failures of its index so far, if the Job has `backoffLimitPerIndex`.
    pub failures: Option<IndexFailures>,
    /// The failed pod whose backoff it had to wait for.
    pub follows: Option<Uid>,
    pub(crate) finalizer: Finalizers,
    pub(crate) template: Arc<Template>,
}

impl NewPod {
    /// The body of the create request.
    pub fn body(&self) -> Value {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Parts {
            metadata: Inherited,
            spec: Map<String, Value>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Inherited {
            labels: Map<String, Value>,
            annotations: Map<String, Value>,
            finalizers: Vec<String>,
        }

        // A template of another shape yields a pod that the API server refuses, saying why.
        let Parts { metadata: Inherited { mut labels, mut annotations, mut finalizers }, mut spec } =
            serde_json::from_str(self.template.raw.get()).unwrap_or_default();
        for finalizer in self.finalizer.names() {
            if !finalizers.iter().any(|present| present == finalizer) {
                finalizers.push(finalizer.to_owned());
            }
        }
        if let Some(index) = self.index {
            labels.insert(INDEX.into(), index.to_string().into());
            annotations.insert(INDEX.into(), index.to_string().into());
            spec.insert("hostname".into(), format!("{}-{index}", self.job.name).into());
            for list in ["initContainers", "containers"] {
                let containers =
                    spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
                containers.filter_map(Value::as_object_mut).for_each(add_index_variable);
            }
        }
        if let Some(IndexFailures { counted, ignored }) = self.failures {
            annotations.insert(FAILURE_COUNT.into(), counted.to_string().into());
            if ignored > 0 {
                annotations.insert(IGNORED_COUNT.into(), ignored.to_string().into());
            }
        }
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": self.name,
                "generateName": naming::generate_name(&self.job, self.index),
                "namespace": self.job.namespace,
                "labels": labels,
                "annotations": annotations,
                "finalizers": finalizers,
                "ownerReferences": [crate::effect::owner_reference(&self.job)],
            },
        });
        // Moved in, where the macro would copy it.
        pod["spec"] = spec.into();
        pod
    }
}

fn add_index_variable(container: &mut Map<String, Value>) {
    let Some(variables) = container.entry("env").or_insert_with(|| json!([])).as_array_mut() else {
        return;
    };
    if !variables.iter().any(|variable| variable["name"] == INDEX_VARIABLE) {
        let field = format!("metadata.labels['{INDEX}']");
        variables.push(
            json!({ "name": INDEX_VARIABLE, "valueFrom": { "fieldRef": { "fieldPath": field } } }),
        );
    }
}
