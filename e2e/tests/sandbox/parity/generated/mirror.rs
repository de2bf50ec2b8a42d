//! A watched copy of a lane's Jobs and pods: polling for hundreds would swamp the API server.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc};

use futures::StreamExt;
use jobwright_e2e::*;
use kube::{
    Api, Resource,
    api::{WatchEvent, WatchParams},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::view::{PodView, View};

pub struct Mirror {
    pub jobs: Copies<Job>,
    pub pods: Copies<Pod>,
}

/// The objects of one kind, by name.
pub struct Copies<K> {
    api: Api<K>,
    objects: ByName<K>,
}

type ByName<K> = Arc<Mutex<BTreeMap<String, Arc<K>>>>;

impl Mirror {
    /// The lane must be empty still.
    pub fn start(lane: &Lane) -> Self {
        Self { jobs: Copies::start(lane.api()), pods: Copies::start(lane.api()) }
    }

    pub fn job(&self, name: &str) -> Option<Arc<Job>> {
        self.jobs.objects.lock().get(name).cloned()
    }

    pub fn view(&self, name: &str) -> Option<View> {
        Some(View::of(self.job(name)?, &self.pods_of(name)))
    }

    /// Changes whenever the Job's [`View`] may have, and costs far less.
    pub fn versions(&self, name: &str) -> Vec<u64> {
        let pods = self.unordered_pods_of(name).into_iter().map(|pod| version(&*pod));
        pods.chain(self.job(name).as_deref().map(version)).collect()
    }

    /// The Job's pods, in the order of its [`View`].
    pub fn pods_of(&self, job: &str) -> Vec<Arc<Pod>> {
        let mut pods = self.unordered_pods_of(job);
        pods.sort_by_cached_key(|pod| PodView::of(pod));
        pods
    }

    fn unordered_pods_of(&self, job: &str) -> Vec<Arc<Pod>> {
        let named_after = format!("{job}-")..format!("{job}.");
        self.pods.objects.lock().range(named_after).map(|(_, pod)| Arc::clone(pod)).collect()
    }
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Copies<K> {
    fn start(api: Api<K>) -> Self {
        let objects = Arc::default();
        tokio::spawn(follow(api.clone(), Arc::clone(&objects)));
        Self { api, objects }
    }

    /// Waits until the copy of an object shows every write made so far.
    pub async fn catch_up(&self, name: &str) {
        let live = self.api.get_opt(name).await.must("get the object");
        eventually(&format!("the watch to show {name}"), async || {
            let copy = self.objects.lock().get(name).map(|it| version(&**it));
            let current =
                copy.is_none_or(|copy| live.as_ref().is_some_and(|it| copy >= version(it)));
            current.then_some(()).ok_or_else(|| format!("version {copy:?}"))
        })
        .await;
    }
}

fn version<K: Resource>(object: &K) -> u64 {
    object.resource_version().unwrap().parse().unwrap()
}

async fn follow<K>(api: Api<K>, objects: ByName<K>)
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let mut since = "0".to_owned();
    loop {
        let mut events = api.watch(&WatchParams::default(), &since).await.must("watch").boxed();
        while let Some(Ok(event)) = events.next().await {
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    since = version(&object).to_string();
                    objects.lock().insert(object.name_any(), Arc::new(object));
                }
                WatchEvent::Deleted(object) => {
                    since = version(&object).to_string();
                    objects.lock().remove(&object.name_any());
                }
                WatchEvent::Bookmark(bookmark) => since = bookmark.metadata.resource_version,
                WatchEvent::Error(status) => panic!("the watch failed: {status:?}"),
            }
        }
    }
}
