//! The policies of job-tracker and backoff-scheduler. Those of ttl-cleaner are in `ttl`.

mod backoff;
mod levels;
mod pending;
mod prune;

use jiff::Timestamp;
use jobwright_e2e::*;

use crate::faults::support::{equal, old_failure, trackers};

const BASE: &str = "jobwright.dev/backoff-base";
const PENDING_TIMEOUT: &str = "jobwright.dev/pending-timeout";
const PRUNE: &str = "jobwright.dev/prune-succeeded-pods";

/// A lane with a tracker and a scheduler.
fn retrying() -> LaneBuilder {
    trackers(1).replicas(Service::Scheduler, 1)
}

async fn annotate(lane: &Lane, job: &str, key: &str, value: Option<&str>) {
    lane.patch(job, json!({"metadata": {"annotations": {key: value}}})).await;
}

/// Fails the Job's only pod a minute ago, and returns that time.
async fn fail_earlier(lane: &Lane, job: &str) -> Timestamp {
    let failed_at = Timestamp::from_second(Timestamp::now().as_second() - 60).unwrap();
    lane.end(&lane.wait_pod(job).await, Outcome::exit(1).at(failed_at)).await;
    failed_at
}

/// The tracker's requests to delete a pod of this Job, in order.
fn deletions(lane: &Lane, job: &str) -> Vec<Exchange> {
    lane.proxy.log(&Match::new(Verb::Delete, "pods").path_contains(&format!("/pods/{job}-")))
}
