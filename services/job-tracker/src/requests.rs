//! Carries out the tracker's requests, each exactly as asked and once.

use std::pin::Pin;

use jobwright_cluster::{Api, Call, Resource};
use jobwright_core::{Addendum, Reply, Request, pod::WATCHED_LABEL};
use jobwright_events::JobRecord;
use jobwright_model::ApiError;
use tokio::sync::mpsc::UnboundedSender;
use tracing::{debug, warn};

use crate::{causes, outbox::Outbox, pods::News};

type Pending = Pin<Box<dyn Future<Output = Result<Reply, ApiError>> + Send>>;

pub(crate) fn perform(
    request: Request,
    more: Addendum,
    api: &Api,
    outbox: &Outbox,
    reporter: &UnboundedSender<News>,
) -> Pending {
    const JOBS: &Resource = &Resource::JOBS;
    const PODS: &Resource = &Resource::PODS;
    match request {
        Request::GetJob(job) => {
            let read = proved(api.find(JOBS, &job.namespace, &job.name));
            report("read a Job", job.namespace, job.name, read, Reply::Job)
        }
        Request::GetPod { namespace, name } => {
            let read = proved(api.find(PODS, &namespace, &name));
            report("read a pod", namespace, name, read, Reply::Pod)
        }
        Request::ListPods { namespace, selector } => {
            let (api, call) =
                (api.clone(), Call::list(PODS, &namespace).query("labelSelector", &selector));
            let list = async move { api.list_all(call).await };
            report("list pods", namespace, selector, list, |(pods, version)| {
                Reply::Pods(pods, version)
            })
        }
        Request::CreatePod(pod) => {
            let create = Call::create(PODS, &pod.job.namespace, &pod.body());
            let created = api.write_labelled(create, WATCHED_LABEL);
            let (reporter, namespace) = (reporter.clone(), pod.job.namespace.clone());
            let write = async move {
                let (receipt, is_labelled) = created.await?;
                if !is_labelled {
                    // Without a receiver, the tracker has started afresh.
                    let _ = reporter.send(News::Unlabelled(namespace));
                }
                Ok(receipt)
            };
            report("create a pod", pod.job.namespace, pod.name, write, Reply::Written)
        }
        Request::PatchPod(patch) => {
            let write =
                api.write(Call::strategic(PODS, &patch.namespace, &patch.name, &patch.body()));
            report("update a pod", patch.namespace, patch.name, write, Reply::Written)
        }
        Request::DeletePod { namespace, name, uid, version } => {
            let delete = api.run(if more.by_force {
                Call::force_delete(&namespace, &name, &uid, version)
            } else {
                Call::delete(PODS, &namespace, &name, &uid, version, None)
            });
            report("delete a pod", namespace, name, delete, |()| Reply::Done)
        }
        Request::WriteStatus(status) => {
            let write = api.write(
                Call::merge(JOBS, &status.job.namespace, &status.job.name, &status.body()).status(),
            );
            report(
                "write a Job's status",
                status.job.namespace,
                status.job.name,
                write,
                Reply::Written,
            )
        }
        Request::Record(finished, wait) => {
            let (api, outbox, job) = (api.clone(), outbox.clone(), finished.job.clone());
            let record = async move {
                let details = *more.details.unwrap_or_default();
                let mut record = JobRecord { finished: *finished, details };
                causes::complete(&api, &mut record).await;
                outbox.record(&record, wait).await
            };
            report("record a Job", job.namespace, job.name, record, |()| Reply::Done)
        }
    }
}

/// The tracker takes a 404 to a read as proof, so it gets one only for a proved absence.
async fn proved<T>(
    found: impl Future<Output = Result<Option<T>, ApiError>>,
) -> Result<T, ApiError> {
    found.await?.ok_or_else(|| ApiError::answer(404, "a consistent list does not have it"))
}

fn report<T: 'static>(
    step: &'static str,
    namespace: impl AsRef<str> + Send + 'static,
    name: impl AsRef<str> + Send + 'static,
    outcome: impl Future<Output = Result<T, ApiError>> + Send + 'static,
    reply: fn(T) -> Reply,
) -> Pending {
    Box::pin(async move {
        let outcome = outcome.await;
        let (namespace, name) = (namespace.as_ref(), name.as_ref());
        match &outcome {
            Ok(_) => debug!(namespace, name, "did {step}"),
            // Lost races are routine.
            Err(error) if error.is_conflict() || error.is_not_found() => {
                debug!(namespace, name, %error, "did not {step}");
            }
            Err(error) => {
                warn!(namespace, name, code = error.code, error = error.message, "cannot {step}");
            }
        }
        outcome.map(reply)
    })
}
