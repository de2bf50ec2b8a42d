//! Builds Job manifests, so that a test shows only what matters to it.

use serde_json::{Value, json};

/// A Job manifest in the making. It stays JSON, so it can hold fields that our types lack.
#[derive(Clone, Debug)]
#[must_use]
pub struct JobBuilder {
    manifest: Value,
    names_its_controller: bool,
}

/// A Job with one container, `main`, and `restartPolicy: Never`.
pub fn job(name: &str) -> JobBuilder {
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]});
    JobBuilder {
        manifest: json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": {"spec": pod}}}),
        names_its_controller: false,
    }
}

impl JobBuilder {
    /// Applies a JSON merge patch to the whole manifest.
    #[expect(clippy::needless_pass_by_value, reason = "callers write the patch in place")]
    pub fn merge(mut self, patch: Value) -> Self {
        merge(&mut self.manifest, &patch);
        self
    }

    /// Applies a JSON merge patch to `spec`.
    pub fn spec(self, patch: Value) -> Self {
        self.merge(Value::from_iter([("spec", patch)]))
    }

    /// Applies a JSON merge patch to `spec.template.spec`.
    pub fn pod_spec(self, patch: Value) -> Self {
        self.spec(json!({"template": Value::from_iter([("spec", patch)])}))
    }

    /// Sets `completions`.
    pub fn completions(self, count: i32) -> Self {
        self.spec(json!({"completions": count}))
    }

    /// Sets `parallelism`.
    pub fn parallelism(self, count: i32) -> Self {
        self.spec(json!({"parallelism": count}))
    }

    /// Makes it Indexed, with so many completions.
    pub fn indexed(self, completions: i32) -> Self {
        self.spec(json!({"completionMode": "Indexed", "completions": completions}))
    }

    /// Sets `backoffLimit`.
    pub fn backoff_limit(self, limit: i32) -> Self {
        self.spec(json!({"backoffLimit": limit}))
    }

    /// Sets `ttlSecondsAfterFinished`.
    pub fn ttl(self, seconds: i32) -> Self {
        self.spec(json!({"ttlSecondsAfterFinished": seconds}))
    }

    /// Sets `suspend`.
    pub fn suspended(self) -> Self {
        self.spec(json!({"suspend": true}))
    }

    /// Sets `restartPolicy: OnFailure`.
    pub fn restart_on_failure(self) -> Self {
        self.pod_spec(json!({"restartPolicy": "OnFailure"}))
    }

    /// Adds an init container, `init`.
    pub fn init_container(self) -> Self {
        self.pod_spec(json!({"initContainers": [{"name": "init", "image": "busybox"}]}))
    }

    /// Adds an annotation to the Job.
    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Adds a label to the Job.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Sets or omits `managedBy`, which the lane would otherwise choose.
    pub fn managed_by(mut self, controller: Option<&str>) -> Self {
        self.names_its_controller = true;
        self.spec(json!({"managedBy": controller}))
    }

    pub(crate) fn managed_by_default(self, controller: Option<&str>) -> Self {
        if self.names_its_controller || self.manifest["spec"]["managedBy"].is_string() {
            self
        } else {
            self.managed_by(controller)
        }
    }

    /// The manifest.
    pub fn build(self) -> Value {
        self.manifest
    }
}

fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else {
        *target = patch.clone();
        return;
    };
    let mut merged = target.as_object_mut().map(std::mem::take).unwrap_or_default();
    for (key, value) in fields {
        if value.is_null() {
            merged.remove(key);
        } else {
            merge(merged.entry(key).or_insert(Value::Null), value);
        }
    }
    *target = merged.into();
}
