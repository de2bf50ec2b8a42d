//! What a test does to the Jobs and pods of its lane, and waits for. Jobs go by name.

use jobwright_sandbox::{Life, Outcome, PodRecord};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Event, Namespace, Pod},
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, PropagationPolicy},
};
use serde_json::Value;

use crate::{
    JobBuilder, JobExt, Lane, Must, PodExt, eventually,
    inspect::{describe_job, describe_pods},
};

impl Lane {
    /// The API of any namespaced kind, in the lane's namespace.
    pub fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Creates a Job, with the lane's `managedBy` unless it has its own.
    pub async fn create(&self, job: JobBuilder) -> Job {
        self.try_create(job).await.must("create the Job")
    }

    /// [`Self::create`] for a Job that may be refused.
    pub async fn try_create(&self, job: JobBuilder) -> kube::Result<Job> {
        let manifest = job.managed_by_default(self.managed_by()).build().to_string();
        let request = kube::core::Request::new(self.api::<Job>().resource_url())
            .create(&PostParams::default(), manifest.into_bytes())
            .map_err(kube::Error::BuildRequest)?;
        self.client.request(request).await
    }

    /// The Job as it is now.
    pub async fn job(&self, name: &str) -> Job {
        self.api().get(name).await.must("get the Job")
    }

    /// The Job, if it exists.
    pub async fn job_opt(&self, name: &str) -> Option<Job> {
        self.api().get_opt(name).await.must("get the Job")
    }

    /// Applies a JSON merge patch to the Job.
    pub async fn patch(&self, name: &str, patch: Value) -> Job {
        self.api()
            .patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await
            .must("patch the Job")
    }

    /// Applies a JSON merge patch to the Job's `/status`, as another controller would.
    pub async fn patch_status(&self, name: &str, patch: Value) -> Job {
        self.api()
            .patch_status(name, &PatchParams::default(), &Patch::Merge(patch))
            .await
            .must("patch the status")
    }

    /// Sets or removes an annotation of the lane's Namespace.
    pub async fn annotate_namespace(&self, key: &str, value: Option<&str>) {
        let patch = Patch::Merge(serde_json::json!({"metadata": {"annotations": {key: value}}}));
        Api::<Namespace>::all(self.client.clone())
            .patch(&self.namespace, &PatchParams::default(), &patch)
            .await
            .must("annotate the Namespace");
    }

    /// Deletes the Job, without waiting for it to go.
    pub async fn delete(&self, name: &str, propagation: PropagationPolicy) {
        let params =
            DeleteParams { propagation_policy: Some(propagation), ..DeleteParams::default() };
        self.api::<Job>().delete(name, &params).await.must("delete the Job");
    }

    /// The pods labelled with this Job's name, by index and then age.
    pub async fn pods(&self, job: &str) -> Vec<Pod> {
        let params = ListParams::default().labels(&format!("batch.kubernetes.io/job-name={job}"));
        let mut pods = self.api::<Pod>().list(&params).await.must("list pods").items;
        pods.sort_by_key(|pod| (pod.index(), pod.creation_timestamp()));
        pods
    }

    /// The node's records of every pod that Jobs of this name ever had.
    pub fn journal(&self, job: &str) -> Vec<PodRecord> {
        self.node.journal().into_iter().filter(|record| record.pod.job == job).collect()
    }

    /// The Events about the objects of this name, oldest first.
    pub async fn events(&self, name: &str) -> Vec<Event> {
        let params = ListParams::default().fields(&format!("involvedObject.name={name}"));
        let mut events = self.api::<Event>().list(&params).await.must("list Events").items;
        events.sort_by_key(|event| {
            event.resource_version().and_then(|version| version.parse::<u64>().ok())
        });
        events
    }

    /// Has the node take these steps with a pod that must exist.
    pub async fn play(&self, pod: &Pod, life: Life) {
        assert!(
            self.node.play(pod, life).await.must("play the node"),
            "pod {} is gone",
            pod.name_any()
        );
    }

    /// Binds the pod and reports it Running and Ready.
    pub async fn run(&self, pod: &Pod) {
        self.play(pod, Life::new().ready()).await;
    }

    /// Ends the pod.
    pub async fn end(&self, pod: &Pod, outcome: Outcome) {
        self.play(pod, Life::ends(outcome)).await;
    }

    /// Ends the pod with success.
    pub async fn succeed(&self, pod: &Pod) {
        self.end(pod, Outcome::success()).await;
    }

    /// Ends the pod, now, with this exit code.
    pub async fn fail(&self, pod: &Pod, exit_code: i32) {
        self.end(pod, Outcome::exit(exit_code)).await;
    }

    /// Waits until the Job satisfies `test`.
    pub async fn wait_job(&self, name: &str, what: &str, test: impl Fn(&Job) -> bool) -> Job {
        eventually(&format!("Job {name}: {what}"), async || {
            match self.api::<Job>().get(name).await {
                Ok(job) if test(&job) => Ok(job),
                Ok(job) => Err(describe_job(&job)),
                Err(error) => Err(error.to_string()),
            }
        })
        .await
    }

    /// Waits for the Job to finish, and demands that it is Complete.
    pub async fn wait_complete(&self, name: &str) -> Job {
        self.wait_finished_as(name, "Complete").await
    }

    /// Waits for the Job to finish, and demands that it is Failed.
    pub async fn wait_failed(&self, name: &str) -> Job {
        self.wait_finished_as(name, "Failed").await
    }

    async fn wait_finished_as(&self, name: &str, condition: &str) -> Job {
        let job = self.wait_job(name, condition, JobExt::is_finished).await;
        assert!(
            job.is(condition),
            "Job {name} finished, but not as {condition}: {}",
            describe_job(&job)
        );
        job
    }

    /// Waits until there is no Job of this name.
    pub async fn wait_gone(&self, name: &str) {
        eventually(&format!("Job {name} to be gone"), async || {
            match self.api::<Job>().get_opt(name).await {
                Ok(None) => Ok(()),
                Ok(Some(job)) => Err(describe_job(&job)),
                Err(error) => Err(error.to_string()),
            }
        })
        .await;
    }

    /// Waits until the Job's pods satisfy `test`, and returns them all.
    pub async fn wait_pods(
        &self,
        job: &str,
        what: &str,
        test: impl Fn(&[Pod]) -> bool,
    ) -> Vec<Pod> {
        eventually(&format!("the pods of {job}: {what}"), async || {
            let pods = self.pods(job).await;
            if test(&pods) { Ok(pods) } else { Err(describe_pods(&pods)) }
        })
        .await
    }

    /// Waits until exactly `count` of the Job's pods are active, and returns those.
    pub async fn wait_active(&self, job: &str, count: usize) -> Vec<Pod> {
        let enough = |pods: &[Pod]| pods.iter().filter(|pod| pod.is_active()).count() == count;
        let pods = self.wait_pods(job, &format!("{count} active"), enough).await;
        pods.into_iter().filter(PodExt::is_active).collect()
    }

    /// Waits until exactly one of the Job's pods is active, and returns it.
    pub async fn wait_pod(&self, job: &str) -> Pod {
        self.wait_active(job, 1).await.remove(0)
    }

    /// Waits for an Event with this reason about the object of this name.
    pub async fn wait_event(&self, name: &str, reason: &str) -> Event {
        eventually(&format!("a {reason} Event about {name}"), async || {
            let events = self.events(name).await;
            let found =
                events.iter().find(|event| event.reason.as_deref() == Some(reason)).cloned();
            found.ok_or_else(|| {
                format!(
                    "{:?}",
                    events.iter().map(|event| (&event.reason, &event.message)).collect::<Vec<_>>()
                )
            })
        })
        .await
    }
}
