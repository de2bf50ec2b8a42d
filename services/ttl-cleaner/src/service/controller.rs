//! Feeds the [`Cleaner`], carries out its tasks and reports how they went.

use std::cell::RefCell;

use futures::FutureExt;
use jiff::Timestamp;
use jobwright_bus::{Bus, Subscription};
use jobwright_cluster::{
    Api, Caches, Recorder, RequestQueue, Resource, Watch,
    manager::{Controller, Dispatcher},
};
use jobwright_events::JobFinished;
use jobwright_model::{ApiError, Assignment, ObjectRef, meta::MetadataOnly};
use jobwright_runtime::Service;
use smol_str::SmolStr;
use tokio::time::Instant;
use tracing::{info, warn};

use super::{
    SERVICE, Settings,
    first_lists::FirstLists,
    metrics::Metrics,
    requests,
    sources::{self, Sources},
};
use crate::{Candidate, Cleaner, Deletion, JobObject, Task};

pub(super) struct TtlController {
    pub(super) settings: Settings,
    pub(super) cleaner: Cleaner,
    pub(super) api: Api,
    pub(super) bus: Bus,
    pub(super) recorder: Recorder,
    pub(super) metrics: Metrics,
    pub(super) sources: Sources,
    pub(super) namespaces: Watch<MetadataOnly>,
    pub(super) finishes: Subscription<JobFinished>,
    pub(super) first_lists: FirstLists,
}

impl RequestQueue for TtlController {
    type Request = Task;

    /// A Namespace also needs room for a dry run's Event.
    fn next_request(&mut self, admits: &dyn Fn(&str) -> bool) -> Option<Task> {
        let full = RefCell::new(Vec::<SmolStr>::new());
        let has_room = |namespace: &str| {
            let has_room = self.recorder.has_room(namespace);
            full.borrow_mut().extend((!has_room).then(|| namespace.into()));
            has_room
        };
        let may_send = |namespace: &str| admits(namespace) && has_room(namespace);
        let task = self.cleaner.next_task_where(Timestamp::now(), may_send);
        for namespace in full.into_inner() {
            self.cleaner.set_aside(&namespace);
        }
        task
    }

    fn set_aside(&mut self, namespace: &str) {
        self.cleaner.set_aside(namespace);
    }

    fn take_back(&mut self, namespace: &str) {
        self.cleaner.take_back(namespace);
    }
}

impl Controller for TtlController {
    const SERVICE: Service = SERVICE;

    /// When it began, and the deletion if it is not a read.
    type Sent = (Instant, Option<Deletion>);
    /// The Job, if it was a read.
    type Reply = Option<JobObject>;

    async fn receive(&mut self) {
        tokio::select! {
            Some((kind, change)) = self.sources.steps.recv() => {
                self.first_lists.note(&sources::resource(&kind), &change);
                self.cleaner.handle_decoded(Timestamp::now(), &kind, change);
            }
            change = self.namespaces.next_decoded() => {
                self.first_lists.note(&Resource::NAMESPACES, &change);
                self.cleaner.handle_decoded_namespace(change);
            }
            finish = self.finishes.next() => self.cleaner.handle_finished(Timestamp::now(), &finish.message.job),
            namespace = self.recorder.room() => self.cleaner.take_back(&namespace),
        }
    }

    fn assign(&mut self, assignment: Assignment) {
        self.cleaner.assign(assignment);
    }

    fn caches(&self) -> Caches {
        self.first_lists.caches()
    }

    fn is_idle(&self) -> bool {
        self.caches() == Caches::Filled && self.cleaner.next_wake(Timestamp::now()).is_none()
    }

    fn advance(&mut self, now: Timestamp) -> bool {
        // Before each task, so that the Recorder's room is up to date.
        for event in self.cleaner.take_events() {
            self.recorder.record(event);
        }
        self.cleaner.advance(now)
    }

    fn next_wake(&self, now: Timestamp) -> Option<Timestamp> {
        self.cleaner.next_wake(now)
    }

    fn send(&mut self, task: Task, dispatcher: &mut Dispatcher<Self>) {
        let (api, began) = (self.api.clone(), Instant::now());
        match task {
            Task::Delete(deletion) => {
                self.metrics.began(&deletion, Timestamp::now());
                let namespace = deletion.object.namespace.clone();
                let request =
                    requests::delete(api, deletion.clone()).map(|done| done.map(|()| None));
                dispatcher.start(
                    namespace,
                    Some("delete"),
                    (began, Some(deletion)),
                    begun(request),
                );
            }
            Task::Read(job) if dispatcher.window.admits(&job.namespace, began) => {
                let request = requests::read(&api, &job).map(|job| job.map(Some));
                dispatcher.start(job.namespace, Some("read"), (began, None), request);
            }
            // The watch will tell.
            Task::Read(_) => {}
            Task::Report(deletion) => {
                self.metrics.count(&deletion, "dry_run");
                log(&deletion, "would delete, but this is a dry run");
            }
        }
    }

    fn on_reply(&mut self, (began, deletion): Self::Sent, reply: Result<Self::Reply, ApiError>) {
        let now = Timestamp::now();
        self.metrics.worked(began.elapsed());
        if let Some(deletion) = deletion {
            self.report(&deletion, reply.as_ref().err(), now);
            self.cleaner.handle_deletion(now, &deletion, reply.as_ref().err());
        } else if let Ok(Some(job)) = reply {
            self.cleaner.handle_read(now, Candidate::from_job(job, self.settings.cluster.scope));
        }
    }

    fn flush(&mut self, concurrency_limit: usize) {
        self.metrics.show(self.cleaner.load(), concurrency_limit);
        for repair in self.cleaner.take_repairs() {
            self.metrics.repaired(&repair);
        }
    }

    fn resync(&mut self) -> bool {
        self.cleaner.resync();
        self.sources.relist();
        self.namespaces.audit();
        true
    }

    async fn restart(&mut self, pause: impl Future<Output = ()>) {
        self.first_lists.forget();
        pause.await;
        self.cleaner = Cleaner::new(self.settings.rules());
        self.sources = Sources::start(&self.api, &self.settings);
        self.namespaces.relist();
    }
}

impl TtlController {
    fn report(&self, deletion: &Deletion, error: Option<&ApiError>, now: Timestamp) {
        match error {
            None => {
                self.metrics.deleted(deletion, now);
                log(deletion, "deleted");
                if let Some(announcement) = deletion.announcement(now) {
                    self.bus.publish(&announcement, None);
                }
            }
            Some(error) if error.is_conflict() || error.is_not_found() => {
                self.metrics.count(deletion, "stale");
            }
            Some(error) => {
                self.metrics.count(deletion, "error");
                let ObjectRef { namespace, name, .. } = &deletion.object;
                warn!(kind = deletion.kind.label(), %namespace, %name, %error, "cannot delete; trying again");
            }
        }
    }
}

/// Polls a request once. That takes its share of `api_qps`, which the next dispatch must see.
fn begun<F: Future>(request: F) -> impl Future<Output = F::Output> {
    let mut request = Box::pin(request);
    let early = request.as_mut().now_or_never();
    async move {
        match early {
            Some(reply) => reply,
            None => request.await,
        }
    }
}

fn log(deletion: &Deletion, what: &str) {
    let ObjectRef { namespace, name, uid, .. } = &deletion.object;
    let (outcome, due) = (deletion.outcome.as_str(), deletion.due);
    info!(kind = deletion.kind.label(), %namespace, %name, %uid, outcome, %due, "{what}");
}
