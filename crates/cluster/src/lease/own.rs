//! This replica's own Lease.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use jobwright_model::{ApiError, Receipt, stable_hash, text::clip};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use smol_str::SmolStr;

use super::{DRY_RUN_ANNOTATION, SCOPE_ANNOTATION, SERVICE_LABEL, Stated, roster};
use crate::{Api, Call, ClusterSettings, Resource};

#[derive(Clone)]
pub(super) struct OwnLease {
    pub(super) api: Api,
    pub(super) namespace: String,
    pub(super) name: SmolStr,
    pub(super) duration: Duration,
    template: Lease,
    held: Option<Receipt>,
}

impl OwnLease {
    /// The name follows from host and port, so that a restarted replica resumes its Lease.
    pub(super) fn new(
        api: &Api,
        service: &str,
        port: u16,
        settings: &ClusterSettings,
        stated: &Stated,
    ) -> Self {
        let uname = rustix::system::uname();
        let identity = format!("{}:{port}", clip(&uname.nodename().to_string_lossy(), 200));
        let name = format!("jobwright-{service}-{:016x}", stable_hash(&[identity.as_bytes()]));
        let duration = settings.lease_duration.0;
        let mut annotations = stated.defaults.annotations();
        annotations.insert(SCOPE_ANNOTATION.into(), settings.scope.to_string());
        annotations.extend(stated.dry_run.then(|| (DRY_RUN_ANNOTATION.into(), "true".into())));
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
        let namespace =
            settings.lease_namespace.as_deref().unwrap_or(api.default_namespace()).to_owned();
        Self { api: api.clone(), namespace, name: name.into(), duration, template, held: None }
    }

    /// Creates, resumes or renews the Lease, by compare-and-swap.
    pub(super) async fn renew(&mut self) -> Result<(), ApiError> {
        let current = match self.held.take() {
            Some(held) => Some(held),
            None => self.look().await?,
        };
        let mut lease = self.template.clone();
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
        lease.metadata.resource_version =
            current.as_ref().map(|current| current.version.to_string());
        let call = match current {
            Some(_) => Call::replace(&Resource::LEASES, &self.namespace, &self.name, &lease),
            None => Call::create(&Resource::LEASES, &self.namespace, &lease),
        };
        self.held = Some(self.api.write(call.unpaced()).await?);
        Ok(())
    }

    pub(super) async fn give_up(&self) -> Result<(), ApiError> {
        let Some(current) = self.look().await? else { return Ok(()) };
        let call =
            Call::delete(&Resource::LEASES, &self.namespace, &self.name, &current.uid, None, None);
        self.api.run(call.unpaced()).await
    }

    async fn look(&self) -> Result<Option<Receipt>, ApiError> {
        let call = Call::get(&Resource::LEASES, &self.namespace, &self.name).unpaced();
        match self.api.read::<roster::Lease>(call).await {
            Ok(lease) => Ok(Some(Receipt {
                uid: lease.metadata.uid,
                version: lease.metadata.resource_version,
            })),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }
}
