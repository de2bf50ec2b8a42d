//! Finds what is worth telling, and puts it in the spool.

mod finished;
mod running;

use std::{collections::HashMap, num::NonZero, time::Duration};

use jiff::{SignedDuration, Timestamp};
use jobwright_bus::{Bus, LedgerError};
use jobwright_cluster::{Api, Call, Recorder, Resource, Watch};
use jobwright_events::{JobRef, Outcome, Owner};
use jobwright_explain::{Mirror, Reader};
use jobwright_model::{
    Change, Event, ObjectRef, Uid,
    meta::{Metadata, MetadataOnly},
    policy::{Policies, TemplateMetadata},
};
use lru::LruCache;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::time::sleep;
use tracing::warn;

use crate::{
    Settings, audience::Audience, metrics::Namespaces, notification::Draft, receivers::Receivers,
    spool::Spool,
};

const AFTER_A_FAILURE: Duration = Duration::from_secs(1);
const DELETED_CRON_JOBS: NonZero<usize> = NonZero::new(1000).expect("it is not zero");

/// What the intake is given.
pub(crate) struct Parts<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) receivers: &'a Receivers,
    pub(crate) api: &'a Api,
    pub(crate) bus: &'a Bus,
    pub(crate) spool: &'a Spool,
    pub(crate) recorder: &'a Recorder,
    pub(crate) metrics: &'a Namespaces,
    /// The ledger is read from here on, if it has never been.
    pub(crate) started_at: Timestamp,
}

struct Intake<'a> {
    parts: Parts<'a>,
    mirror: Mirror,
    cron_jobs: Mutex<HashMap<CronJob, Policies>>,
    /// The records of their last runs may still be on the way.
    deleted_cron_jobs: Mutex<LruCache<CronJob, Policies>>,
}

/// With its Namespace, since a Job can name any UID as its owner.
type CronJob = (SmolStr, Uid);

/// Runs for ever. It reports whether it is reading each of the ledger's streams.
pub(crate) async fn run(parts: Parts<'_>, report: impl Fn(Outcome, bool)) {
    let home = parts.settings.cluster.own_namespace(parts.api);
    let mirror = loop {
        let reader = Reader::new(parts.api.clone(), Some(home.into()), SignedDuration::ZERO);
        match Mirror::start(reader, "", false).await {
            Ok(mirror) => break mirror,
            Err(error) => warn!(%error, "cannot read the cluster; trying again"),
        }
        sleep(AFTER_A_FAILURE).await;
    };
    let deleted_cron_jobs = Mutex::new(LruCache::new(DELETED_CRON_JOBS));
    let intake = Intake { parts, mirror, cron_jobs: Mutex::default(), deleted_cron_jobs };
    let ledgers =
        futures::future::join_all(Outcome::ALL.map(|outcome| intake.read_ledger(outcome, &report)));
    tokio::join!(intake.follow_cron_jobs(), intake.watch_running_jobs(), ledgers);
}

fn is_cron_job(owner: &Owner) -> bool {
    owner.kind == "CronJob"
}

/// The annotations of a CronJob that concern its runs' notifications.
fn policies_of(cron_job: &Metadata) -> Policies {
    Policies::of_object(cron_job, &TemplateMetadata::default()).0
}

impl Intake<'_> {
    async fn follow_cron_jobs(&self) {
        let list = Call::list(&Resource::CRON_JOBS, "").metadata_only().large();
        let mut watch = Watch::<MetadataOnly>::start(self.parts.api, list);
        let mut listed = HashMap::new();
        loop {
            let change = watch.next().await.map(|MetadataOnly { metadata }| {
                self.report_mistakes(&metadata);
                ((metadata.namespace.clone(), metadata.uid.clone()), policies_of(&metadata))
            });
            match change {
                Change::ListBegan => listed.clear(),
                Change::Listed((key, policies)) => drop(listed.insert(key, policies)),
                Change::ListEnded(_) => *self.cron_jobs.lock() = std::mem::take(&mut listed),
                Change::Applied((key, policies)) => {
                    self.cron_jobs.lock().insert(key, policies);
                }
                Change::Deleted((key, policies)) => {
                    self.cron_jobs.lock().remove(&key);
                    self.deleted_cron_jobs.lock().put(key, policies);
                }
            }
        }
    }

    /// No other service reads a CronJob, so no other would.
    fn report_mistakes(&self, cron_job: &Metadata) {
        let object = ObjectRef {
            kind: "CronJob".into(),
            ..ObjectRef::job(&cron_job.namespace, &cron_job.name, &cron_job.uid)
        };
        let (policies, problems) = Policies::of_object(cron_job, &TemplateMetadata::default());
        for problem in problems {
            self.parts.recorder.record(
                Event::warning(object.clone(), "InvalidAnnotation", problem.to_string()).once(),
            );
        }
        self.report_refused(object, &self.audience(&cron_job.namespace, &policies));
    }

    fn audience(&self, namespace: &str, chosen: &Policies) -> Audience<'_> {
        Audience::of(
            self.parts.receivers,
            namespace,
            chosen,
            &self.parts.settings.defaults.policies,
        )
    }

    fn cron_job(&self, job: &JobRef, owner: &Owner) -> Option<Policies> {
        let key = (job.namespace.clone(), owner.uid.clone());
        let existing = self.cron_jobs.lock().get(&key).cloned();
        existing.or_else(|| self.deleted_cron_jobs.lock().peek(&key).cloned())
    }

    /// One sentence for both faults, so that a tenant cannot learn which receivers others have.
    fn report_refused(&self, object: ObjectRef, audience: &Audience<'_>) {
        if !audience.refused.is_empty() {
            let message = format!(
                "jobwright.dev/notify names {}, but this Namespace may use no receiver of that name. Ask an administrator for the right one",
                audience.refused.join(", ")
            );
            self.parts.recorder.record(Event::warning(object, "UnknownReceiver", message).once());
        }
    }

    async fn tell(&self, audience: &Audience<'_>, mut draft: Draft) -> Result<(), LedgerError> {
        let (job, template) = (&draft.common.job, self.parts.settings.job_url_template.as_ref());
        draft.common.link = template.map(|it| it.fill([&job.namespace, &job.name, &job.uid]));
        for receiver in &audience.receivers {
            self.parts.spool.put(&receiver.name, &draft.fitted(receiver.output)).await?;
        }
        Ok(())
    }
}
