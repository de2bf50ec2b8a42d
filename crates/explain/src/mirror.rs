//! Explains many Jobs again and again, from watches and not from lists.

use std::{collections::HashMap, sync::Arc};

use jobwright_cluster::{Call, Resource, Watch};
use jobwright_core::{
    Job, Pod,
    pod::{Owner, Phase, WATCHED_LABEL},
};
use jobwright_model::{
    ApiError, Change, Uid, Versioned,
    meta::{Metadata, MetadataOnly},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{sync::watch, task::JoinSet};

use crate::{
    Explanation, Reader,
    facts::{Detailed, Facts, PodEvents},
    gather::{JOB_WARNINGS, WholeJob},
    logs::pods_of,
    reader::{Both, Event, Right, Seen},
    unwatched::{Setting, Unwatched},
    written::Written,
};

/// All of a Job's Events but those that only repeat what its pods and its status say.
const JOB_NEWS: &str =
    "involvedObject.kind=Job,reason!=SuccessfulCreate,reason!=SuccessfulDelete,reason!=Completed";
/// Of the pods that simply succeeded, those of higher indexes are not worth their memory.
const INDEXES_KEPT: u32 = 100;

/// The Jobs of one Namespace or of all, with what [`Explanation`]s are made from. It holds only
/// what its [`Reader`] may see.
pub struct Mirror {
    reader: Reader,
    namespace: String,
    jobs: Shared<WholeJob>,
    pods: Seen<Shared<Detailed>>,
    warnings: Seen<Shared<Event>>,
    /// `None` for one Namespace, whose users may get it but seldom watch it.
    namespaces: Option<Seen<Shared<Metadata>>>,
    unwatched: Unwatched,
    _watches: JoinSet<()>,
}

/// One Job of a [`Mirror::survey`].
#[non_exhaustive]
pub struct Surveyed<'a> {
    /// The Job.
    pub job: &'a Job,
    /// Its owner and its writers.
    pub written: &'a Written,
    /// What it does or waits for. It lacks the causes that only its pods' Events give.
    pub explanation: Explanation,
    pub(crate) facts: &'a Facts<'a>,
}

impl<'a> Surveyed<'a> {
    pub(crate) fn of(facts: &'a Facts<'a>) -> Self {
        Self { job: facts.job, written: facts.written, explanation: Explanation::of(facts), facts }
    }
}

type Shared<T> = Arc<Mutex<Grouped<T>>>;

/// Objects by the UID of their Job, or by a name.
struct Grouped<T> {
    groups: HashMap<Uid, (Vec<Uid>, Vec<T>)>,
    /// Each object's group, and its place in that.
    places: HashMap<Uid, (Uid, usize)>,
}

impl<T> Grouped<T> {
    fn new() -> Self {
        Self { groups: HashMap::new(), places: HashMap::new() }
    }

    fn of(&self, group: &str) -> &[T] {
        self.groups.get(group).map_or(&[], |(_, objects)| objects)
    }

    /// The objects of one group, or of all.
    fn among(&self, only: Option<&Uid>) -> impl Iterator<Item = &T> {
        let all = only.is_none().then(|| self.groups.values().flat_map(|(_, objects)| objects));
        only.map_or(&[][..], |group| self.of(group)).iter().chain(all.into_iter().flatten())
    }

    /// Replaces an object, or without a group removes it.
    fn set(&mut self, uid: Uid, group: Option<Uid>, object: T) {
        if let Some((old, place)) = self.places.remove(&uid)
            && let Some((uids, objects)) = self.groups.get_mut(&old)
        {
            uids.swap_remove(place);
            objects.swap_remove(place);
            if let Some(moved) = uids.get(place).and_then(|moved| self.places.get_mut(moved)) {
                moved.1 = place;
            } else if uids.is_empty() {
                self.groups.remove(&old);
            }
        }
        if let Some(group) = group {
            let (uids, objects) = self.groups.entry(group.clone()).or_default();
            self.places.insert(uid.clone(), (group, uids.len()));
            uids.push(uid);
            objects.push(object);
        }
    }
}

struct Watches<'a> {
    reader: &'a Reader,
    namespace: &'a str,
    tasks: JoinSet<()>,
    /// Ends once every watch has dropped its receiver, which it does after its first list.
    filling: watch::Sender<()>,
}

impl Watches<'_> {
    /// `sort` gives an object's UID, its group if it is worth keeping, and what to keep.
    async fn add<W, T>(
        &mut self,
        resource: &'static str,
        list: Call,
        sort: fn(W) -> (Uid, Option<Uid>, T),
    ) -> Seen<Seen<Shared<T>>>
    where
        W: DeserializeOwned + Versioned + Send + 'static,
        T: Send + 'static,
    {
        // A watch would try for ever.
        match self.reader.api.present_version(&list).await {
            Err(error @ ApiError { code: Some(403), .. }) => return Ok(Err(error)),
            other => other?,
        };
        if !self.reader.allows(None, &Right::new("watch", resource, self.namespace)).await? {
            return Ok(Err(ApiError::answer(403, format!("watching {resource} is forbidden"))));
        }
        let (shared, mut watch) =
            (Arc::new(Mutex::new(Grouped::new())), Watch::start(&self.reader.api, list));
        let (current, mut listed, mut filling) =
            (shared.clone(), Grouped::new(), Some(self.filling.subscribe()));
        self.tasks.spawn(async move {
            loop {
                match watch.next().await.map(sort) {
                    Change::ListBegan => listed = Grouped::new(),
                    Change::Listed((uid, group, object)) => listed.set(uid, group, object),
                    Change::ListEnded(_) => {
                        *current.lock() = std::mem::replace(&mut listed, Grouped::new());
                        drop(filling.take());
                    }
                    Change::Applied((uid, group, object)) => current.lock().set(uid, group, object),
                    Change::Deleted((uid, _, object)) => current.lock().set(uid, None, object),
                }
            }
        });
        Ok(Ok(shared))
    }
}

fn sort_job(mut job: WholeJob, with_past: bool) -> (Uid, Option<Uid>, WholeJob) {
    job.0.abridge_template();
    let (uid, is_kept) = (job.0.id.uid.clone(), with_past || job.0.status.finished().is_none());
    (uid.clone(), is_kept.then_some(uid), job)
}

fn job_of(pod: &Pod) -> Option<Uid> {
    if let Owner::Job { uid, .. } = &pod.owner { Some(uid.clone()) } else { None }
}

/// The watch selects pods by a label that those of a Job with a selector of its own may lack.
fn has_unwatched_pods(job: &Job) -> bool {
    let is_at_rest = job.spec.suspend && job.status.active.max(job.status.terminating) == 0;
    job.status.finished().is_none() && !is_at_rest && !job.spec.selector.implies_watched_label()
}

fn is_current(pod: &Pod) -> bool {
    !pod.has_ended() || pod.finalizers.any()
}

fn is_of_note(pod: &Pod) -> bool {
    is_current(pod)
        || pod.phase == Phase::Failed
        || pod.remedies().is_some()
        || pod.index.is_none_or(|index| index < INDEXES_KEPT)
}

impl Mirror {
    /// Returns once it is filled. The empty namespace stands for all. Only the Jobs must be readable.
    ///
    /// `with_past` keeps finished Jobs too, and the pods and Events that tell their story.
    pub async fn start(reader: Reader, namespace: &str, with_past: bool) -> Seen<Self> {
        let mut watches = Watches {
            reader: &reader,
            namespace,
            tasks: JoinSet::new(),
            filling: watch::Sender::new(()),
        };
        let jobs = if with_past {
            let all = Call::list(&Resource::JOBS, namespace).starting_cached();
            watches.add("jobs.batch", all, |job| sort_job(job, true)).await??
        } else {
            let all = Call::list(&Resource::JOBS, namespace).starting_in_outline();
            watches.add("jobs.batch", all, |job| sort_job(job, false)).await??
        };
        let labelled = Call::list(&Resource::PODS, namespace).query("labelSelector", WATCHED_LABEL);
        let sort_pods: fn(Detailed) -> _ = if with_past {
            |pod| (pod.0.uid.clone(), job_of(&pod.0).filter(|_| is_of_note(&pod.0)), pod)
        } else {
            |pod| (pod.0.uid.clone(), job_of(&pod.0).filter(|_| is_current(&pod.0)), pod)
        };
        let pods = watches.add("pods", labelled.starting_cached(), sort_pods).await?;
        let warnings = watches.add(
            "events",
            Event::list(namespace, if with_past { JOB_NEWS } else { JOB_WARNINGS }),
            |Both::<MetadataOnly, Event>(own, event)| {
                (own.metadata.uid, Some(event.involved_object.uid.clone()), event)
            },
        );
        let warnings = warnings.await?;
        let mut namespaces = None;
        if namespace.is_empty() {
            let list = Call::list(&Resource::NAMESPACES, "").metadata_only();
            let sort = |MetadataOnly { metadata }| {
                (metadata.uid.clone(), Some(metadata.name.clone()), metadata)
            };
            namespaces = Some(watches.add("namespaces", list, sort).await?);
        }
        let Watches { tasks, filling, .. } = watches;
        filling.closed().await;
        Ok(Self {
            reader,
            namespace: namespace.into(),
            jobs,
            pods,
            warnings,
            namespaces,
            unwatched: Unwatched::default(),
            _watches: tasks,
        })
    }

    /// The connection that it reads by.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// A Namespace as last seen, if all are mirrored.
    pub fn namespace(&self, name: &str) -> Option<Metadata> {
        self.namespaces.as_ref()?.as_ref().ok()?.lock().of(name).first().cloned()
    }

    /// The identity of the Job of this name.
    pub fn find(&self, namespace: &str, name: &str) -> Option<Uid> {
        let jobs = self.jobs.lock();
        let mut ids = jobs.among(None).map(|Both(job, _)| &job.id);
        ids.find(|id| id.namespace == namespace && id.name == name).map(|id| id.uid.clone())
    }

    /// Whether a Job is there, and has finished.
    pub fn has_finished(&self, job: &Uid) -> bool {
        self.jobs.lock().of(job).iter().any(|Both(job, _)| job.status.finished().is_some())
    }

    /// Explains every Job, in no order.
    pub async fn survey(&self, mut visit: impl FnMut(Surveyed<'_>)) {
        self.facts(None, &PodEvents::new(), |facts| visit(Surveyed::of(facts))).await;
    }

    /// Gathers the facts about one Job, or about each.
    pub(crate) async fn facts(
        &self,
        only: Option<&Uid>,
        pod_events: &PodEvents,
        mut visit: impl FnMut(&Facts<'_>),
    ) {
        let unseen = (self.jobs.lock().among(only))
            .filter(|Both(job, _)| self.pods.is_ok() && has_unwatched_pods(job))
            .map(|Both(job, _)| (job.id.clone(), pods_of(job)))
            .collect();
        let own_namespace = self.namespaces.is_none().then_some(&*self.namespace);
        let (listed, setting) = tokio::join!(
            self.unwatched.pods(&self.reader, unseen),
            self.unwatched.setting(&self.reader, own_namespace)
        );
        let Setting { replicas, own_namespace: own } = &*setting;
        let (now, jobs) = (self.reader.now(), self.jobs.lock());
        let pods = self.pods.as_ref().map(|pods| pods.lock());
        let warnings = self.warnings.as_ref().map(|warnings| warnings.lock());
        let namespaces = self.namespaces.as_ref().map(|all| all.as_ref().map(|all| all.lock()));
        for Both(job, Both(default_ttl, written)) in jobs.among(only) {
            let (uid, own) = (&job.id.uid, own.as_ref().map(|own| &own.metadata));
            let namespace = match &namespaces {
                Some(Ok(all)) => all.of(&job.id.namespace).first().map_or(own, Ok),
                Some(Err(error)) => Err(*error),
                None => own,
            };
            let watched = || pods.as_ref().map(|pods| pods.of(uid)).map_err(|error| *error);
            visit(&Facts {
                job,
                written,
                default_ttl: *default_ttl,
                namespace,
                pods: listed.get(uid).map_or_else(watched, |pods| pods.as_deref()),
                pod_events,
                warnings: warnings.as_ref().map(|all| all.of(uid)).map_err(|error| *error),
                replicas: replicas.as_deref(),
                now,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_move_between_groups_and_leave_nothing_behind() {
        let mut grouped = Grouped::new();
        let mut set = |uid: &str, group: Option<&str>, value| {
            grouped.set(uid.into(), group.map(Into::into), value);
        };
        for (uid, group, value) in
            [("a", "x", 1), ("b", "x", 2), ("c", "x", 3), ("a", "y", 4), ("c", "x", 5)]
        {
            set(uid, Some(group), value);
        }
        assert_eq!((grouped.of("x"), grouped.of("y")), (&[2, 5][..], &[4][..]));
        for uid in ["b", "a", "c", "d"] {
            grouped.set(uid.into(), None, 0);
        }
        assert!(grouped.groups.is_empty() && grouped.places.is_empty());
    }
}
