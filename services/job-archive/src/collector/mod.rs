//! Copies the specs of failed Jobs and the logs of failed pods, before they are deleted.
//!
//! Every replica watches everything. The one whose share a Job is in acts at once, and the others a
//! moment later if it has not. The store takes each item once.

mod copier;
mod queue;
mod wanted;
mod watched;

use std::time::Duration;

use copier::Copier;
use jiff::Timestamp;
use jobwright_archive::LogSource;
use jobwright_cluster::{Api, Caches, Call, Membership, Resource, Watch};
use jobwright_model::Change;
use jobwright_runtime::Context;
use queue::Queue;
use tokio::{
    task::JoinSet,
    time::{Instant, interval, sleep_until},
};
use wanted::Wanted;
use watched::WatchedJob;

use crate::{SERVICE, Settings, store::Store};

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
const NEEDS: &[Resource] = &[Resource::JOBS, Resource::PODS, Resource::NAMESPACES];

/// Runs until shutdown.
pub(crate) async fn run(api: &Api, store: &Store, settings: &Settings, context: &Context) {
    let (port, stated) = (context.http_addr.port(), settings.defaults.policies.annotations());
    let mut membership =
        Membership::join_when_able(api, SERVICE.name, port, &settings.cluster, stated, NEEDS);
    let work = collect(api, store, settings, context, &mut membership);
    Box::pin(context.shutdown.run_until_cancelled(work)).await;
    membership.leave().await;
}

async fn collect(
    api: &Api,
    store: &Store,
    settings: &Settings,
    context: &Context,
    membership: &mut Membership,
) {
    let copier = Copier::new(api, store, &context.meter);
    let depth = (context.meter.u64_gauge("jobwright_archive_queue_depth"))
        .with_description("Logs and specs that wait to be copied")
        .build();
    let mut wanted = Wanted::new(settings.cluster.scope, settings.defaults.policies.keep_logs);
    let mut namespaces = Watch::namespaces(api);
    while !wanted.knows_namespaces() {
        wanted.on_namespace(namespaces.next().await);
    }
    store.inventory_filled().await;
    let mut jobs =
        Watch::<WatchedJob>::start(api, Call::list(&Resource::JOBS, "").starting_cached());
    let failed = Call::list(&Resource::PODS, "").query("fieldSelector", "status.phase=Failed");
    let mut pods = Watch::<LogSource>::start(api, failed.starting_cached());

    let next_resync = || Some(Instant::now() + settings.resync.resync_interval.duration()?);
    let (mut queue, mut running) = (Queue::default(), JoinSet::new());
    let (mut sweeps, mut resync_at, mut knows_jobs) =
        (interval(SWEEP_INTERVAL), next_resync(), false);
    let mut assignment = membership.assignment();
    loop {
        let mut tasks = Vec::new();
        tokio::select! {
            change = namespaces.next() => wanted.on_namespace(change),
            change = jobs.next(), if queue.takes_specs() => {
                if matches!(change, Change::ListEnded(_)) {
                    knows_jobs = true;
                    membership.report(Caches::Filled);
                }
                tasks = wanted.on_job(change, Timestamp::now());
            }
            change = pods.next(), if knows_jobs => {
                if let Change::Listed(pod) | Change::Applied(pod) | Change::Deleted(pod) = change {
                    tasks.extend(wanted.on_pod(pod, Timestamp::now()));
                }
            }
            Some(Ok((more, receipt))) = running.join_next() => {
                queue.end(receipt);
                tasks = more;
            }
            changed = membership.changed() => assignment = changed,
            Some(()) = async { sleep_until(queue.next_due()?).await; Some(()) } => {}
            now = sweeps.tick() => {
                wanted.sweep(Timestamp::now());
                if resync_at.is_some_and(|at| at <= now) {
                    resync_at = next_resync();
                    jobs.relist();
                    pods.relist();
                }
            }
        }
        let now = Instant::now();
        for task in tasks.into_iter().filter(|task| task.item().is_none_or(|it| store.lacks(it))) {
            // Without a Lease it cannot tell whose a Job is, and waiting might lose the log.
            let is_ours = assignment.members().is_empty() || assignment.owns(task.job().1);
            if !queue.push(task, is_ours, now) {
                copier.count("log", "missed", 1);
            }
        }
        while let Some((task, receipt)) = queue.begin(now) {
            let copier = copier.clone();
            running.spawn(async move { (copier.perform(task).await, receipt) });
        }
        depth.record(queue.len() as u64, &[]);
    }
}
