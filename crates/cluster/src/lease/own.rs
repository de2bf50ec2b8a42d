//! This replica's own Lease.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use jobwright_model::{ApiError, Receipt, meta::Annotations, stable_hash, text::clip};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use serde::Deserialize;
use smol_str::SmolStr;

use super::{RENEWALS_PER_DURATION, SCOPE_ANNOTATION, SERVICE_LABEL, TROUBLE_ANNOTATION};
use crate::{Api, Call, ClusterSettings, Resource, timeline::Epoch};

/// However long a Lease lasts, it is written this often, since that is what reveals a restore.
const LONGEST_PERIOD: Duration = Duration::from_secs(10);
/// Per `lease_duration`. A lapse holds nothing up then, and one renewal may still fail.
const RENEWALS_WHILE_IDLE: u32 = 3;
const LONGEST_TROUBLE: usize = 400;

#[cfg(unix)]
fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// No service runs on Windows, but the plugin does, and it shares this crate.
#[cfg(windows)]
fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

#[derive(Clone)]
pub(super) struct OwnLease {
    pub(super) api: Api,
    pub(super) namespace: String,
    pub(super) name: SmolStr,
    pub(super) duration: Duration,
    template: Lease,
    /// What the next renewal replaces. After a failure it has to look.
    held: Option<Receipt>,
    last_seen: Option<(Receipt, Epoch)>,
    /// Whether the last renewal got a higher version than any watch had reached.
    leads: bool,
}

impl OwnLease {
    /// The name follows from host and port, so that a restarted replica resumes its Lease.
    pub(super) fn new(
        api: &Api,
        service: &str,
        port: u16,
        settings: &ClusterSettings,
        mut annotations: Annotations,
    ) -> Self {
        let identity = format!("{}:{port}", clip(&host_name(), 200));
        let name = format!("jobwright-{service}-{:016x}", stable_hash(&[identity.as_bytes()]));
        let duration = settings.lease_duration.0;
        annotations.insert(SCOPE_ANNOTATION.into(), settings.scope.to_string());
        let template = Lease {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some(BTreeMap::from([(SERVICE_LABEL.to_owned(), service.to_owned())])),
                annotations: Some(
                    annotations.into_iter().map(|(key, value)| (key.into(), value)).collect(),
                ),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(identity),
                lease_duration_seconds: duration.as_millis().div_ceil(1000).try_into().ok(),
                acquire_time: Some(MicroTime(Timestamp::now())),
                ..LeaseSpec::default()
            }),
        };
        let namespace = settings.own_namespace(api).to_owned();
        Self {
            api: api.clone(),
            namespace,
            name: name.into(),
            duration,
            template,
            held: None,
            last_seen: None,
            leads: false,
        }
    }

    /// The time between renewals.
    pub(super) fn period(&self) -> Duration {
        let renewals = if self.api.is_idle() { RENEWALS_WHILE_IDLE } else { RENEWALS_PER_DURATION };
        (self.duration / renewals).min(LONGEST_PERIOD)
    }

    /// Creates, resumes or renews the Lease, by compare-and-swap.
    pub(super) async fn renew(&mut self, trouble: Option<&str>) -> Result<(), ApiError> {
        let current = match self.held.take() {
            Some(held) => Some(held),
            None => self.look().await?,
        };
        let mut lease = self.template.clone();
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
        lease.metadata.annotations.get_or_insert_default().extend(
            trouble
                .map(|trouble| (TROUBLE_ANNOTATION.into(), clip(trouble, LONGEST_TROUBLE).into())),
        );
        lease.metadata.resource_version =
            current.as_ref().map(|current| current.version.to_string());
        let call = match current {
            Some(_) => Call::replace(&Resource::LEASES, &self.namespace, &self.name, &lease),
            None => Call::create(&Resource::LEASES, &self.namespace, &lease),
        };
        let (epoch, furthest) = (self.api.timeline().epoch(), self.api.timeline().furthest());
        let receipt = self.api.write(call.without_rate_limit()).await?;
        self.check_for_rewind(&receipt, epoch);
        // A snapshot from after the last renewal leaves the Lease as it was. That the next falls
        // behind the watches is no proof, since resources may be kept in separate etcds.
        let leads = receipt.version > furthest;
        if std::mem::replace(&mut self.leads, leads) && !leads {
            self.api.timeline().relist_all();
        }
        self.held = Some(receipt);
        Ok(())
    }

    /// Deletes the Lease. A 404 is an error like any other, and the next call looks again.
    pub(super) async fn give_up(&mut self) -> Result<(), ApiError> {
        self.held = None;
        if let Some(Receipt { uid, .. }) = self.look().await? {
            let call =
                Call::delete(&Resource::LEASES, &self.namespace, &self.name, &uid, None, None);
            self.api.run(call.without_rate_limit()).await?;
        }
        self.last_seen = None;
        Ok(())
    }

    async fn look(&mut self) -> Result<Option<Receipt>, ApiError> {
        #[derive(Deserialize)]
        struct Found {
            metadata: Receipt,
        }
        let epoch = self.api.timeline().epoch();
        let list = Call::list(&Resource::LEASES, &self.namespace).with_name(&self.name);
        let (found, _) = self
            .api
            .list_all::<Found>(list.without_rate_limit())
            .await
            .map_err(|error| error.in_step("look it up"))?;
        let receipt = found.into_iter().next().map(|found| found.metadata);
        Ok(receipt.inspect(|receipt| self.check_for_rewind(receipt, epoch)))
    }

    /// Compares the Lease, as a request that was sent in this epoch shows it, with how it was before.
    fn check_for_rewind(&mut self, now: &Receipt, epoch: Epoch) {
        let Some((before, earlier_epoch)) = self.last_seen.replace((now.clone(), epoch)) else {
            return;
        };
        let (from, to) = (before.version, now.version);
        if to < from {
            let evidence = format!("our Lease has version {to} in place of {from}");
            self.api.timeline().went_back(earlier_epoch, &evidence);
        } else if now.uid != before.uid {
            // A peer has given us up, and with the Lease it may have removed such evidence.
            self.api.timeline().relist_all();
        }
    }
}
