//! A tracker dies, freezes or is cut off, and its peer takes over.

use std::{sync::Arc, time::Instant};

use jobwright_e2e::*;

use super::support::*;

/// Two trackers. Only the Lease of the first, the victim, can run out during a test.
async fn victim_and_peer() -> (Lane, Arc<Replica>, Arc<Replica>) {
    let lane = trackers(2).env(LEASE_DURATION, ENDLESS).stopped().start().await;
    let [victim, peer] = lane.services().replicas(Service::Tracker).try_into().unwrap();
    victim.env(LEASE_DURATION, "4s");
    victim.start().await.unwrap();
    (lane, victim, peer)
}

async fn shared_fleet(lane: &Lane) -> Fleet<'_> {
    lane.services().start().await.unwrap();
    wait_agreement(lane).await;
    Fleet::start(lane).await
}

#[tokio::test]
async fn a_dead_tracker_s_jobs_resume_and_its_lease_is_removed() {
    let (lane, victim, _) = victim_and_peer().await;
    let mut fleet = shared_fleet(&lane).await;
    victim.kill();
    fleet.advance().await;
    wait_leases(&lane, &lane.namespace, 1).await;
    fleet.finish().await;
}

#[tokio::test]
async fn a_tracker_frozen_past_its_lease_changes_no_count_and_makes_no_pod_when_thawed() {
    let (lane, victim, _) = victim_and_peer().await;
    let mut fleet = shared_fleet(&lane).await;
    // The worst awakening: it sees its pods end and go, while its Jobs look as it left them.
    let stale_jobs = lane.proxy.watches("jobs").from(victim.name()).hold();
    victim.freeze().unwrap();
    fleet.advance().await;

    victim.thaw().unwrap();
    wait_leases(&lane, &lane.namespace, 2).await;
    wait_agreement(&lane).await;
    fleet.owners().await;
    stale_jobs.release();
    fleet.finish().await;
}

#[tokio::test]
async fn a_tracker_cut_off_from_the_api_server_loses_its_jobs_and_gets_them_back() {
    let (lane, victim, peer) = victim_and_peer().await;
    let mut fleet = shared_fleet(&lane).await;
    let partition = lane.proxy.partition(victim.name());
    fleet.advance().await;
    assert_eq!(victim.get("/readyz").await.unwrap().0, 503);
    assert!(fleet.owners().await.values().all(|owner| owner == peer.name()));

    partition.release();
    eventually("the victim to work again", async || {
        equal(fleet.owners().await.values().any(|owner| owner == victim.name()), true)
    })
    .await;
    fleet.finish().await;
}

#[tokio::test]
async fn a_tracker_that_cannot_renew_its_lease_stops_writing() {
    let (lane, victim, _) = victim_and_peer().await;
    lane.node.automate(|_| Life::succeeds());
    let refusal = lane.proxy.on(Match::resource("leases"), Action::Fail(Failure::Status(500)));
    wait_gauge(&victim, "jobwright_replicas", 0).await;

    let since = Instant::now();
    lane.create(job("a")).await;
    wait_gauge(&victim, "jobwright_tracker_cached_jobs", 1).await;
    let writes = Match::any().when(move |request| {
        request.at > since && request.verb.is_write() && request.resource != "leases"
    });
    throughout(secs(1), "no write", async || equal(lane.proxy.log(&writes).len(), 0)).await;

    refusal.release();
    lane.wait_complete("a").await;
}

/// Lets a frozen tracker's create land after its peer has made, counted and lost the same pod.
async fn land_a_late_create(completions: i32) -> Lane {
    let (lane, victim, peer) = victim_and_peer().await;
    let delayed = lane.proxy.on(Match::new(Verb::Create, "pods").from(victim.name()), Action::Hold);
    lane.create(job("a").completions(completions)).await;
    delayed.wait_for_hits(1).await.unwrap();
    victim.freeze().unwrap();
    peer.start().await.unwrap();
    let first = lane.wait_pod("a").await;
    lane.play(&first, Life::succeeds().delete()).await;
    lane.wait_job("a", "one success", |job| job.succeeded() == 1).await;
    if completions == 1 {
        lane.wait_complete("a").await;
    }

    delayed.release();
    victim.thaw().unwrap();
    eventually("the late copy to come and go", async || {
        let gone = |copy: &PodRecord| copy.pod.name == first.name_any() && copy.gone_at.is_some();
        equal(lane.node.count(gone), 2)
    })
    .await;
    lane
}

#[tokio::test]
async fn a_create_that_lands_late_is_deleted_and_not_counted() {
    let lane = land_a_late_create(2).await;
    lane.succeed(&lane.wait_pod("a").await).await;
    let job = lane.wait_complete("a").await;
    assert_eq!((job.succeeded(), job.failed(), lane.journal("a").len()), (2, 0, 3));
}

#[tokio::test]
async fn a_create_that_lands_after_its_job_has_finished_is_deleted_and_not_counted() {
    let lane = land_a_late_create(1).await;
    let job = lane.job("a").await;
    assert_eq!((job.succeeded(), job.failed()), (1, 0));
}
