//! Carries this replica's share of the outbox to the ledger.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Context;
use jobwright_cluster::{Call, OUTBOX_LABEL, Watch};
use jobwright_events::{JobRecord, Message, Outcome};
use jobwright_model::{
    Assignment, Backoff,
    meta::{Metadata, MetadataOnly},
};
use serde::Deserialize;
use smol_str::SmolStr;
use tokio::{sync::watch, time::sleep};
use tracing::{debug, warn};

use super::{CONFIG_MAPS, KEY, Store};

/// The pause when nothing was delivered. It grows while deliveries only fail.
type Pause = Backoff<250, 5000>;
const LEDGER_WAIT: Duration = Duration::from_secs(5);
/// Records delivered at once. History is in no hurry, and running Jobs need the API server.
const BATCH: usize = 4;

pub(super) async fn run(store: Store, shares: watch::Receiver<Assignment>) {
    tokio::join!(store.follow(), store.deliver_all(shares));
}

impl Store {
    async fn follow(&self) {
        let list = Call::list(CONFIG_MAPS, &self.namespace).query("labelSelector", OUTBOX_LABEL);
        let mut records =
            Watch::<MetadataOnly>::start(&self.api, list.metadata_only().needed_only_for_work());
        loop {
            let change = records.next_decoded().await;
            let metadata =
                change.map(|object| object.map_or_else(|bad| *bad.metadata, |good| good.metadata));
            self.index.lock().apply(metadata);
        }
    }

    async fn deliver_all(&self, shares: watch::Receiver<Assignment>) {
        // Those that failed step aside until the others have had their try.
        let (mut set_aside, mut failures) = (BTreeSet::new(), 0_u32);
        loop {
            let batch = self.next_batch(&shares.borrow(), &set_aside);
            let outcomes =
                futures::future::join_all(batch.iter().map(|name| self.deliver(name))).await;
            let (is_idle, any_delivered) = (batch.is_empty(), outcomes.iter().any(Result::is_ok));
            for (name, outcome) in batch.into_iter().zip(outcomes) {
                if let Err(error) = outcome {
                    warn!(%name, error = format!("{error:#}"), "cannot deliver a record from the outbox; trying again");
                    set_aside.insert(name);
                }
            }
            if any_delivered {
                failures = 0;
            } else if is_idle {
                set_aside.clear();
                sleep(Pause::pause(0)).await;
            } else {
                sleep(Pause::pause(failures)).await;
                failures = failures.saturating_add(1);
            }
        }
    }

    fn next_batch(&self, share: &Assignment, set_aside: &BTreeSet<SmolStr>) -> Vec<SmolStr> {
        if Outcome::ALL.iter().all(|outcome| self.ledger.total(*outcome).is_none()) {
            return Vec::new();
        }
        let index = self.index.lock();
        let names = index.oldest_first();
        names
            .filter(|name| !set_aside.contains(*name) && share.owns(name))
            .take(BATCH)
            .cloned()
            .collect()
    }

    /// The ConfigMap is deleted only after the ledger has acknowledged its record.
    async fn deliver(&self, name: &SmolStr) -> anyhow::Result<()> {
        #[derive(Deserialize)]
        struct ConfigMap {
            metadata: Metadata,
            #[serde(default)]
            data: BTreeMap<String, String>,
        }

        if let Some(ConfigMap { metadata, data }) = self
            .api
            .find(CONFIG_MAPS, &self.namespace, name)
            .await
            .context("cannot read its ConfigMap")?
        {
            let text = data.get(KEY).ok_or_else(|| anyhow::anyhow!("it has no {KEY}"))?;
            let record = JobRecord::decode(text.as_bytes()).context("cannot decode it")?;
            self.ledger
                .store(&record, LEDGER_WAIT)
                .await
                .context("cannot store it in the ledger")?;
            self.api
                .run(Call::delete(CONFIG_MAPS, &self.namespace, name, &metadata.uid, None, None))
                .await
                .context("cannot delete its ConfigMap")?;
            debug!(namespace = %record.job.namespace, name = %record.job.name, "delivered a record from the outbox");
        }
        self.index.lock().remove(name);
        Ok(())
    }
}
