//! Reads the ledger, the Leases and who runs which Job.

use std::{collections::BTreeMap, fmt::Debug};

use futures::future::join_all;
use jobwright_bus::{Bus, BusSettings, History, Query};
use jobwright_e2e::*;
use jobwright_events::JobFinished;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Namespace};
use kube::{
    Api,
    api::{ListParams, PostParams},
};

pub const UNRECORDED: &str = "jobwright.dev/unrecorded";
pub const LEASE_DURATION: &str = "JOBWRIGHT_LEASE_DURATION";
/// A Lease that outlasts any test, so that nothing can be put down to its expiry.
pub const ENDLESS: &str = "1h";

/// A lane with so many trackers and no other service.
pub fn trackers(count: usize) -> LaneBuilder {
    Lane::claimed().without_builtin().only(&[]).replicas(Service::Tracker, count)
}

/// A tracker's lists of the pods of all Jobs.
pub fn lists_of_labelled_pods() -> Match {
    let path = "/api/v1/pods?labelSelector=batch.kubernetes.io";
    Match::new(Verb::List, "pods").from("job-tracker").path_contains(path)
}

/// An outcome for [`eventually`] and [`throughout`].
#[expect(clippy::needless_pass_by_value, reason = "callers write both values in place")]
pub fn equal<T: PartialEq + Debug>(seen: T, expected: T) -> Result<(), String> {
    if seen == expected { Ok(()) } else { Err(format!("{seen:?} instead of {expected:?}")) }
}

/// A failure so long ago that its backoff has passed.
pub fn old_failure() -> Outcome {
    Outcome::exit(1).ago(secs(3600))
}

pub async fn new_namespace(lane: &Lane) -> String {
    let mut namespace = Namespace::default();
    namespace.metadata.generate_name = Some("other-".into());
    let namespaces = Api::all(lane.client.clone());
    namespaces.create(&PostParams::default(), &namespace).await.unwrap().name_any()
}

pub async fn connect(lane: &Lane) -> Result<Bus, String> {
    let nats_url = lane.nats().url().parse().unwrap();
    let bus = Bus::connect_now("test", &BusSettings { nats_url, ..BusSettings::default() }).await;
    bus.map_err(|error| error.to_string())
}

pub async fn records(lane: &Lane) -> Result<Vec<JobFinished>, String> {
    let read = History::new(&connect(lane).await?).read(&Query::default(), |_| true).await;
    let records = read.map_err(|error| error.to_string())?;
    equal(records.undecodable, 0).map(|()| records.jobs)
}

/// Waits until the ledger holds one record for each of these Jobs, and no other.
pub async fn wait_records(lane: &Lane, names: &[impl AsRef<str>]) -> Vec<JobFinished> {
    let mut expected: Vec<_> = names.iter().map(AsRef::as_ref).collect();
    expected.sort_unstable();
    eventually("one record of each Job", async || {
        let mut records = records(lane).await?;
        records.sort_by_key(|record| record.job.name.clone());
        equal(&records.iter().map(|record| record.job.name.as_str()).collect(), &expected)?;
        Ok(records)
    })
    .await
}

/// Whether every tracker gives these totals of succeeded and failed Jobs.
pub async fn check_totals(lane: &Lane, expected: [u64; 2]) -> Result<(), String> {
    const TOTAL: &str = "jobwright_ledger_jobs_finished_total";
    for tracker in lane.services().replicas(Service::Tracker) {
        let metrics = tracker.metrics().await.map_err(|error| error.to_string())?;
        let totals = ["succeeded", "failed"].map(|result| {
            let label = [("result", result)];
            metrics.select(TOTAL, &label).next().map(|_| metrics.count(TOTAL, &label))
        });
        equal(totals, expected.map(Some))
            .map_err(|seen| format!("totals of {}: {seen}", tracker.name()))?;
    }
    Ok(())
}

pub async fn wait_totals(lane: &Lane, expected: [u64; 2]) {
    eventually("the ledger's totals", async || check_totals(lane, expected).await).await;
}

pub async fn wait_gauge(replica: &Replica, name: &str, expected: u64) {
    eventually(&format!("{name} of {}", replica.name()), async || {
        let metrics = replica.metrics().await.map_err(|error| error.to_string())?;
        equal(metrics.has(name).then(|| metrics.count(name, &[])), Some(expected))
    })
    .await;
}

/// Waits until the first tracker sees so many records in the outbox.
pub async fn wait_outbox(lane: &Lane, records: u64) {
    wait_gauge(&lane.tracker(), "jobwright_tracker_outbox_records", records).await;
}

/// Waits until the running trackers all know of each other, and of no others.
pub async fn wait_agreement(lane: &Lane) {
    let mut running = lane.services().replicas(Service::Tracker);
    running.retain(|tracker| tracker.is_running());
    for tracker in &running {
        wait_gauge(tracker, "jobwright_replicas", running.len() as u64).await;
    }
}

pub async fn leases(lane: &Lane, namespace: &str) -> Vec<Lease> {
    let leases = Api::namespaced(lane.client.clone(), namespace);
    leases.list(&ListParams::default()).await.unwrap().items
}

pub async fn wait_leases(lane: &Lane, namespace: &str, count: usize) {
    eventually("the number of Leases", async || equal(leases(lane, namespace).await.len(), count))
        .await;
}

/// Jobs of two completions that run one pod at a time.
pub struct Fleet<'a> {
    lane: &'a Lane,
    pub names: Vec<String>,
    pods: Vec<Pod>,
    ready: bool,
}

impl<'a> Fleet<'a> {
    /// Enough that one of three replicas gets none only once in 60,000 runs.
    const JOBS: usize = 30;

    /// Returns once each has its first pod.
    pub async fn start(lane: &'a Lane) -> Self {
        let names: Vec<_> = (0..Self::JOBS).map(|number| format!("j{number}")).collect();
        for name in &names {
            lane.create(job(name).completions(2)).await;
        }
        let mut fleet = Self { lane, names, pods: Vec::new(), ready: false };
        fleet.wait_pods().await;
        fleet
    }

    /// Waits until each Job has exactly one active pod.
    pub async fn wait_pods(&mut self) {
        self.pods.clear();
        for name in &self.names {
            self.pods.push(self.lane.wait_pod(name).await);
        }
    }

    /// Gives every Job a reason for a status write, and tells which replica made it.
    pub async fn owners(&mut self) -> BTreeMap<String, String> {
        self.ready = !self.ready;
        let (lane, ready) = (self.lane, self.ready);
        join_all(self.pods.iter().map(|pod| lane.play(pod, Life::new().then(Step::Run { ready }))))
            .await;
        eventually("a status write for each Job", async || {
            let mut last = BTreeMap::new();
            for write in lane.proxy.log(&Match::job_status()).into_iter().filter(Exchange::accepted)
            {
                last.insert(write.request.name.clone().unwrap(), write.request);
            }
            last.retain(|_, write| (write.json()["status"]["ready"] == 1) == ready);
            equal(last.len(), Self::JOBS)?;
            Ok(last.into_iter().map(|(name, write)| (name, write.client.clone())).collect())
        })
        .await
    }

    /// Has each active pod succeed, and deletes it at once.
    pub async fn succeed(&self) {
        join_all(self.pods.iter().map(|pod| self.lane.play(pod, Life::succeeds().delete()))).await;
    }

    /// Has the first pods succeed, and waits until they are counted and followed by the second.
    pub async fn advance(&mut self) {
        self.succeed().await;
        self.wait_halfway().await;
    }

    pub async fn wait_halfway(&mut self) {
        for name in &self.names {
            self.lane.wait_job(name, "one success", |job| job.succeeded() == 1).await;
        }
        self.wait_pods().await;
    }

    /// Has the second pods succeed, and demands that no work was done or counted twice.
    pub async fn finish(self) {
        self.succeed().await;
        for name in &self.names {
            let job = self.lane.wait_complete(name).await;
            let seen = (job.succeeded(), job.failed(), self.lane.journal(name).len());
            assert_eq!(seen, (2, 0, 2), "succeeded, failed and pods of {name}");
        }
        wait_records(self.lane, &self.names).await;
    }
}
