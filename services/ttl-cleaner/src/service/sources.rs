//! The watches of all kinds, merged into one stream of [`Candidate`]s.

use std::{convert::Infallible, sync::Arc, time::Duration};

use jobwright_cluster::{Api, Call, Resource, Watch};
use jobwright_model::{ApiError, Change, Decoded, Version};
use opentelemetry::{KeyValue, global};
use serde::{Deserialize, de::DeserializeOwned};
use smol_str::SmolStr;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::sleep,
};
use tracing::{info, warn};

use super::Settings;
use crate::{Candidate, Kind, candidate::Object, custom::CustomResource};

const BACKLOG: usize = 256;
const LOOK_FOR_MISSING_KIND: Duration = Duration::from_secs(3);
/// A definition can be removed, or stop serving the version that is watched.
const RECHECK_PRESENT_KIND: Duration = Duration::from_secs(15);

pub(super) type Step = (Arc<Kind>, Change<Decoded<Candidate>>);

pub(super) struct Sources {
    pub(super) steps: mpsc::Receiver<Step>,
    relists: watch::Sender<()>,
    _tasks: JoinSet<Infallible>,
}

impl Sources {
    pub(super) fn start(api: &Api, settings: &Settings) -> Self {
        let (sender, steps) = mpsc::channel(BACKLOG);
        let relists = watch::Sender::default();
        let feed = Feed { api: api.clone(), sender, relists: relists.subscribe() };
        let scope = settings.cluster.scope;
        let mut tasks = JoinSet::new();
        tasks.spawn(feed.clone().follow(Kind::JOB, move |job| Candidate::from_job(job, scope)));
        if settings.ttl_pods {
            tasks.spawn(feed.clone().follow(Kind::POD, Candidate::from_pod));
        }
        for resource in settings.ttl_resources.clone().unwrap_or_default().0 {
            tasks.spawn(feed.clone().follow_custom(resource));
        }
        Self { steps, relists, _tasks: tasks }
    }

    /// Has every watch list again.
    pub(super) fn relist(&self) {
        self.relists.send_replace(());
    }
}

pub(super) fn resource(kind: &Kind) -> Resource {
    Resource { api_version: kind.api_version.clone(), plural: kind.plural.clone() }
}

#[derive(Clone)]
struct Feed {
    api: Api,
    sender: mpsc::Sender<Step>,
    relists: watch::Receiver<()>,
}

impl Feed {
    async fn follow<Spec, Status>(
        mut self,
        kind: Kind,
        reduce: impl Fn(Object<Spec, Status>) -> Candidate,
    ) -> Infallible
    where
        Object<Spec, Status>: DeserializeOwned + Send + 'static,
    {
        // A deletion applies only to the version that was seen, so an old first list does no harm.
        let mut list = Call::list(&resource(&kind), "").starting_cached();
        if kind == Kind::JOB {
            list = list.starting_in_outline();
        } else if kind == Kind::POD {
            list = list.query("fieldSelector", "status.phase!=Pending,status.phase!=Running");
        }
        self.relists.mark_unchanged();
        let mut watch = Watch::start_checked(&self.api, list, Object::uid);
        let kind = Arc::new(kind);
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.relists.changed() => watch.relist(),
                change = watch.next_decoded() => {
                    self.send(&kind, change.map(|object| object.map(&reduce))).await;
                }
            }
        }
    }

    /// Follows a custom kind whenever it is installed.
    async fn follow_custom(self, custom: CustomResource) -> Infallible {
        let label = custom.label();
        let installed = global::meter("jobwright")
            .u64_gauge("jobwright_cleaner_kind_installed")
            .with_description("1 if the API server serves this kind of ttl_resources, else 0")
            .build();
        let labels = [KeyValue::new("kind", label.clone())];
        loop {
            installed.record(0, &labels);
            let kind = self.await_installed(&custom).await;
            installed.record(1, &labels);
            info!(kind = label, version = %kind.api_version, "applying TTLs to a custom kind");
            tokio::select! {
                _ = self.clone().follow(kind.clone(), |object| Candidate::from_custom(object, &custom)) => {}
                () = self.await_changed(&custom, &kind) => {}
            }
            // An empty list clears the kind from the cache.
            let kind = Arc::new(kind);
            self.send(&kind, Change::ListBegan).await;
            self.send(&kind, Change::ListEnded(Version::default())).await;
        }
    }

    async fn await_installed(&self, custom: &CustomResource) -> Kind {
        let mut said = None;
        loop {
            let reason = match self.discover(custom).await {
                Ok(Some(kind)) => return kind,
                Ok(None) => "it is not installed".to_owned(),
                Err(error) => error.to_string(),
            };
            if said.as_ref() != Some(&reason) {
                warn!(kind = custom.label(), reason, "waiting for a kind of ttl_resources");
                said = Some(reason);
            }
            sleep(LOOK_FOR_MISSING_KIND).await;
        }
    }

    async fn await_changed(&self, custom: &CustomResource, kind: &Kind) {
        loop {
            sleep(RECHECK_PRESENT_KIND).await;
            if self.discover(custom).await.is_ok_and(|found| found.as_ref() != Some(kind)) {
                return;
            }
        }
    }

    /// A group's preferred version need not have all of its kinds, so each is tried in order.
    async fn discover(&self, custom: &CustomResource) -> Result<Option<Kind>, ApiError> {
        #[derive(Deserialize)]
        struct Groups {
            groups: Vec<Group>,
        }
        #[derive(Deserialize)]
        struct Group {
            name: SmolStr,
            versions: Vec<GroupVersion>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct GroupVersion {
            group_version: SmolStr,
        }
        #[derive(Deserialize)]
        struct Served {
            resources: Vec<ServedResource>,
        }
        #[derive(Deserialize)]
        struct ServedResource {
            name: SmolStr,
            kind: SmolStr,
        }

        // A 404 for the group itself would prove nothing.
        let Groups { groups } = self.api.read(Call::discover("/apis")).await?;
        let group = groups.into_iter().filter(|group| group.name == custom.group);
        for GroupVersion { group_version } in group.flat_map(|group| group.versions) {
            let served: Served =
                self.api.read(Call::discover(format!("/apis/{group_version}"))).await?;
            let mut resources = served.resources.into_iter();
            if let Some(found) =
                resources.find(|found| found.kind == custom.kind && !found.name.contains('/'))
            {
                return Ok(Some(Kind {
                    api_version: group_version,
                    kind: found.kind,
                    plural: found.name,
                }));
            }
        }
        Ok(None)
    }

    async fn send(&self, kind: &Arc<Kind>, change: Change<Decoded<Candidate>>) {
        // With the receiver gone, this task is about to be aborted.
        let _ = self.sender.send((kind.clone(), change)).await;
    }
}
