//! The bus, the ledger and backoff-scheduler, against real NATS and without Kubernetes.

mod history;
mod ledger;
mod scheduler;
mod security;
mod tracker;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use jobwright_bus::{Bus, BusSettings, Ledger, Recorded};
use jobwright_e2e::{Binaries, NatsOptions, Profile, Replica, Service, eventually, secs};
use jobwright_events::{JobFinished, JobRef, Outcome};
use jobwright_sandbox::{ApiAccess, Jobwright, Nats};

/// A Job that has just succeeded. Its UID is made of its namespace and name.
pub fn record(namespace: &str, name: &str) -> JobFinished {
    JobFinished {
        job: JobRef {
            namespace: namespace.into(),
            name: name.into(),
            uid: format!("{namespace}-{name}").into(),
        },
        labels: BTreeMap::new(),
        outcome: Outcome::Succeeded,
        reason: "CompletionsReached".into(),
        message: String::new(),
        created_at: Timestamp::now(),
        started_at: None,
        finished_at: Timestamp::now(),
        completions: Some(1),
        succeeded: 1,
        failed: 0,
        completed_indexes: None,
        failed_indexes: None,
        failures: Vec::new(),
        truncated: false,
    }
}

/// A backoff-scheduler that has not been started. It is the service that needs only NATS.
pub async fn scheduler(nats_url: &str) -> Arc<Replica> {
    let binaries = Binaries::get(Profile::Test).await.unwrap();
    let no_cluster = ApiAccess::Direct("no-kubeconfig".into());
    Jobwright::new(binaries, no_cluster, nats_url).add(Service::Scheduler).unwrap()
}

/// Waits until the process has logged `text`.
pub async fn wait_log(replica: &Replica, text: &str) {
    eventually(&format!("{text:?} in the log"), async || {
        if replica.log().contains(text) { Ok(()) } else { Err(replica.log_tail(5)) }
    })
    .await;
}

async fn nats() -> Nats {
    Nats::start(NatsOptions::default()).await.unwrap()
}

async fn connect(nats: &Nats) -> Bus {
    let settings = BusSettings { nats_url: nats.url().parse().unwrap(), ..BusSettings::default() };
    Bus::connect("test", &settings).await.unwrap()
}

async fn wait_connected(bus: &Bus, connected: bool) {
    eventually(&format!("connected to be {connected}"), async || {
        if bus.connected() == connected { Ok(()) } else { Err("it is not".into()) }
    })
    .await;
}

/// Records the Job, trying again after errors as a tracker does.
async fn store(ledger: &Ledger, job: &JobFinished) -> Recorded {
    eventually("the ledger to take a record", async || {
        ledger.record(job, secs(5)).await.map_err(|error| error.to_string())
    })
    .await
}

async fn wait_total(ledger: &Ledger, outcome: Outcome, expected: Option<u64>) {
    eventually(&format!("a total of {expected:?}"), async || {
        let total = ledger.total(outcome);
        if total == expected { Ok(()) } else { Err(format!("{total:?}")) }
    })
    .await;
}
