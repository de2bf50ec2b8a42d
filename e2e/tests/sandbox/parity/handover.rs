//! Jobs in mid-flight pass from one controller to the other, in scope `all`.

use jobwright_e2e::*;
use jobwright_sandbox::{ControllerManager, Proxy};

use super::support::*;

/// Both controllers for one namespace, of which one runs at a time.
struct Pair {
    builtin: ControllerManager,
    builtin_proxy: Proxy,
    lane: Lane,
}

impl Pair {
    async fn start_with(first: Driver) -> Self {
        let lane = Lane::all().stopped().start().await;
        let builtin_proxy = Proxy::start(lane.plane(), Some(&lane.namespace)).await.unwrap();
        let builtin = start_builtin(&lane, &builtin_proxy).await;
        let pair = Self { builtin, builtin_proxy, lane };
        pair.switch_to(first).await;
        pair
    }

    fn kill(&self) {
        self.builtin.kill();
        self.lane.services().kill();
    }

    async fn switch_to(&self, driver: Driver) {
        if driver == Driver::Builtin {
            self.lane.services().kill();
            self.builtin.start().await.unwrap();
        } else {
            self.builtin.kill();
            self.lane.services().start().await.unwrap();
        }
    }

    fn proxy(&self, driver: Driver) -> &Proxy {
        if driver == Driver::Builtin { &self.builtin_proxy } else { &self.lane.proxy }
    }
}

/// Leaves pods at each stage of being counted, and one Job suspended.
async fn hand_over_uncounted_pods(from: Driver, to: Driver) {
    let pair = Pair::start_with(from).await;
    let lane = &pair.lane;
    lane.create(job("plain").completions(8).parallelism(5)).await;
    lane.create(job("indexed").indexed(5).parallelism(3)).await;
    lane.create(job("paused").suspended()).await;
    let (plain, indexed) =
        (lane.wait_active("plain", 5).await, lane.wait_active("indexed", 3).await);
    lane.play(&plain[0], Life::succeeds().delete()).await;
    wait_counts(lane, "plain", "active=5 succeeded=1").await;

    // These are listed as uncounted, and keep their finalizers.
    let stuck = pair.proxy(from).on(pod_patches(), Action::Fail(Failure::Status(503)));
    lane.play(&plain[1], Life::succeeds().delete()).await;
    lane.play(&plain[2], Life::ends(old_exit(1)).delete()).await;
    lane.succeed(&indexed[1]).await;
    lane.wait_job("plain", "two uncounted", |job| job.uncounted() == 2).await;
    lane.wait_job("indexed", "an index done", |job| job.succeeded() == 1).await;
    pair.kill();
    stuck.release();

    // One of them loses its finalizer, and others end with no controller looking.
    patch_pod(lane, &plain[1], json!({"metadata": {"finalizers": null}})).await;
    lane.play(&plain[3], Life::succeeds().delete()).await;
    lane.play(&indexed[0], Life::ends(old_exit(1)).delete()).await;
    set_suspend(lane, "paused", false).await;

    pair.switch_to(to).await;
    lane.node.automate(|_| Life::succeeds().delete());
    for (name, totals, pods) in [
        ("plain", "succeeded=8 failed=1", 9),
        ("indexed", "succeeded=5 failed=1", 6),
        ("paused", "succeeded=1", 1),
    ] {
        expect_complete(lane, name, COMPLETIONS_REACHED, totals).await;
        assert_eq!(lane.journal(name).len(), pods, "the pods of {name}");
    }
}

/// Leaves a Job-wide and a per-index backoff running.
async fn hand_over_backoffs(from: Driver, to: Driver) {
    let pair = Pair::start_with(from).await;
    let lane = &pair.lane;
    lane.create(job("plain").backoff_limit(2)).await;
    lane.create(job("per-index").indexed(1).spec(json!({"backoffLimitPerIndex": 2}))).await;
    for name in ["plain", "per-index"] {
        lane.end(&lane.wait_pod(name).await, old_exit(1)).await;
        wait_counts(lane, name, "active=1 failed=1").await;
    }
    // The refusal keeps a slow test from finding the backoff over before the handover.
    pair.proxy(from).on(pod_creates(), Action::Fail(Failure::Status(403)));
    let end = ago(secs(12));
    for name in ["plain", "per-index"] {
        lane.end(&lane.wait_pod(name).await, Outcome::exit(1).at(end)).await;
    }
    wait_counts(lane, "plain", "failed=2").await;
    lane.wait_job("per-index", "no active pod", |job| job.active() == 0).await;

    pair.switch_to(to).await;
    let retry = lane.wait_pod("per-index").await;
    assert!(retry.creation_timestamp().unwrap().0 >= end + secs(20));
    assert_eq!(retry.annotations()["batch.kubernetes.io/job-index-failure-count"], "2");
    // The built-in controller keeps a Job-wide backoff in memory, and so starts without one.
    if to == Driver::All {
        assert!(lane.wait_pod("plain").await.creation_timestamp().unwrap().0 >= end + secs(20));
    }
    lane.node.automate(|_| Life::ends(Outcome::exit(1)));
    expect_failed(lane, "plain", BACKOFF_LIMIT_EXCEEDED, "failed=3").await;
    expect_failed(lane, "per-index", FAILED_INDEXES, "failed=3").await;
    assert_eq!((lane.pods("plain").await.len(), lane.pods("per-index").await.len()), (3, 3));
}

#[tokio::test]
async fn jobwright_counts_what_the_built_in_left_uncounted() {
    hand_over_uncounted_pods(Driver::Builtin, Driver::All).await;
}

#[tokio::test]
async fn the_built_in_counts_what_jobwright_left_uncounted() {
    hand_over_uncounted_pods(Driver::All, Driver::Builtin).await;
}

#[tokio::test]
async fn jobwright_takes_over_running_backoffs() {
    hand_over_backoffs(Driver::Builtin, Driver::All).await;
}

#[tokio::test]
async fn the_built_in_takes_over_running_backoffs() {
    hand_over_backoffs(Driver::All, Driver::Builtin).await;
}

#[tokio::test]
async fn a_job_survives_going_back_and_forth() {
    let pair = Pair::start_with(Driver::All).await;
    let lane = &pair.lane;
    lane.create(job("a").completions(8).parallelism(2)).await;
    for (round, next) in (1..).zip([Driver::Builtin, Driver::All, Driver::Builtin, Driver::All]) {
        let pods = lane.wait_active("a", 2).await;
        lane.play(&pods[0], Life::succeeds().delete()).await;
        lane.play(&pods[1], Life::ends(old_exit(1)).delete()).await;
        wait_counts(lane, "a", &format!("active=2 succeeded={round} failed={round}")).await;
        pair.switch_to(next).await;
    }

    lane.node.automate(|_| Life::succeeds());
    expect_complete(lane, "a", COMPLETIONS_REACHED, "succeeded=8 failed=4").await;
    assert_eq!(lane.journal("a").len(), 12);
}
