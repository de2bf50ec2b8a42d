//! A test's own namespace, and the Jobs in it.

use anyhow::Result;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        batch::v1::{Job, JobCondition},
        core::v1::{Namespace, Pod, ServiceAccount},
    },
};
use kube::{
    Api, Client, Config, Resource,
    api::{ListParams, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{tools::from_runner, until};

pub const CONTROLLER: &str = "jobwright.dev/controller";

/// A Job for Jobwright whose one container runs `script`.
pub fn job(name: &str, script: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {
            "managedBy": CONTROLLER,
            "template": {"spec": {
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "containers": [{
                    "name": "main",
                    "image": "busybox:1.37",
                    "imagePullPolicy": "Never",
                    "command": ["sh", "-c", script],
                }],
            }},
        },
    })
}

/// The condition that ended the Job.
pub fn condition(job: &Job) -> Option<&JobCondition> {
    let mut conditions = job.status.as_ref()?.conditions.as_ref()?.iter();
    conditions.find(|it| it.status == "True" && matches!(it.type_.as_str(), "Complete" | "Failed"))
}

/// Succeeded and failed pods, by the Job's status.
pub fn counts(job: &Job) -> (i32, i32) {
    let status = job.status.clone().unwrap_or_default();
    (status.succeeded.unwrap_or(0), status.failed.unwrap_or(0))
}

pub fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

pub struct Space {
    pub name: &'static str,
    client: Client,
}

impl Space {
    pub async fn new(name: &'static str) -> Result<Self> {
        let file = Kubeconfig::read_from(from_runner("KUBECONFIG"))?;
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        let space = Self { name, client: config.try_into()? };
        let namespace: Namespace = serde_json::from_value(json!({"metadata": {"name": name}}))?;
        Api::all(space.client.clone()).create(&PostParams::default(), &namespace).await?;
        // Pods are refused until it exists.
        let accounts = space.api::<ServiceAccount>();
        until("the namespace has its account", async || Ok(accounts.get_opt("default").await?))
            .await?;
        Ok(space)
    }

    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), self.name)
    }

    pub async fn create<K>(&self, manifest: Value) -> Result<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
        K: Clone + std::fmt::Debug + Serialize + DeserializeOwned,
    {
        Ok(self.api().create(&PostParams::default(), &serde_json::from_value(manifest)?).await?)
    }

    /// Creates the Job and waits for its end.
    pub async fn run(&self, manifest: Value) -> Result<Job> {
        let job: Job = self.create(manifest).await?;
        self.finished(&job.metadata.name.unwrap_or_default()).await
    }

    pub async fn finished(&self, job: &str) -> Result<Job> {
        until(&format!("Job {}/{job} has finished", self.name), async || {
            Ok(Some(self.api::<Job>().get(job).await?).filter(|job| condition(job).is_some()))
        })
        .await
    }

    /// Waits until the Job and its pods are gone.
    pub async fn deleted(&self, job: &str) -> Result<()> {
        until(&format!("Job {}/{job} is deleted", self.name), async || {
            let gone =
                self.api::<Job>().get_opt(job).await?.is_none() && self.pods(job).await?.is_empty();
            Ok(gone.then_some(()))
        })
        .await
    }

    pub async fn running(&self, job: &str) -> Result<Pod> {
        until(&format!("a pod of {}/{job} runs", self.name), async || {
            Ok(self.pods(job).await?.into_iter().find(|pod| phase(pod) == "Running"))
        })
        .await
    }

    /// The Job's pods, oldest first.
    pub async fn pods(&self, job: &str) -> Result<Vec<Pod>> {
        let selector = ListParams::default().labels(&format!("batch.kubernetes.io/job-name={job}"));
        let mut pods = self.api::<Pod>().list(&selector).await?.items;
        pods.sort_by_key(|pod| pod.metadata.creation_timestamp.clone());
        Ok(pods)
    }

    /// Runs a Job that takes all three services and NATS: it fails, is retried, and expires.
    pub async fn exercise_every_service(&self, name: &str) -> Result<()> {
        let mut manifest = job(name, "exit 1");
        manifest["metadata"]["annotations"] = json!({"jobwright.dev/backoff-base": "200ms"});
        manifest["spec"]["backoffLimit"] = json!(1);
        assert_eq!(counts(&self.run(manifest).await?), (0, 2));
        self.expire(name).await
    }

    /// Gives a finished Job a time to live of 0, and waits for the cleaner.
    pub async fn expire(&self, job: &str) -> Result<()> {
        let patch = Patch::Merge(json!({"spec": {"ttlSecondsAfterFinished": 0}}));
        self.api::<Job>().patch(job, &PatchParams::default(), &patch).await?;
        self.deleted(job).await
    }
}
