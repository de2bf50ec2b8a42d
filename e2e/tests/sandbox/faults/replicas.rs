//! Replicas divide the work, and pass it on as they come and go.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use jobwright_e2e::*;

use super::support::*;

#[tokio::test]
async fn all_trackers_work_and_one_that_comes_and_goes_moves_only_its_share_at_once() {
    let lane = trackers(2).env(LEASE_DURATION, ENDLESS).start().await;
    wait_agreement(&lane).await;
    let mut fleet = Fleet::start(&lane).await;
    let of_two = fleet.owners().await;
    assert_eq!(of_two.values().collect::<BTreeSet<_>>().len(), 2, "{of_two:?}");

    let third = lane.services().add(Service::Tracker).unwrap();
    third.start().await.unwrap();
    wait_agreement(&lane).await;
    let of_three = fleet.owners().await;
    let moved = of_three.iter().filter(|(job, owner)| of_two[*job] != **owner);
    let takers: BTreeSet<_> = moved.map(|(_, owner)| owner.as_str()).collect();
    assert_eq!(takers, [third.name()].into());

    assert!(third.terminate().await.unwrap().success());
    assert_eq!(fleet.owners().await, of_two);
    fleet.advance().await;
    fleet.finish().await;
}

#[tokio::test]
async fn a_restarted_tracker_resumes_its_lease_and_its_jobs() {
    let lane = trackers(2).env(LEASE_DURATION, ENDLESS).start().await;
    wait_agreement(&lane).await;
    let uids = async || -> Vec<_> {
        leases(&lane, &lane.namespace).await.iter().map(ResourceExt::uid).collect()
    };
    let mut fleet = Fleet::start(&lane).await;
    let before = (fleet.owners().await, uids().await);

    lane.tracker().restart().await.unwrap();
    assert_eq!((fleet.owners().await, uids().await), before);
}

#[tokio::test]
async fn leases_live_in_the_configured_namespace_or_else_in_the_client_s_own() {
    const SETTING: &str = "JOBWRIGHT_LEASE_NAMESPACE";
    let lane = Lane::claimed().only(&[Service::Tracker, Service::Cleaner]).stopped().start().await;
    let other = new_namespace(&lane).await;
    lane.tracker().env(SETTING, &other);
    lane.replica(Service::Cleaner).env_remove(SETTING);
    lane.services().start().await.unwrap();

    for (namespace, service) in [(&other, "job-tracker"), (&lane.namespace, "ttl-cleaner")] {
        let leases = leases(&lane, namespace).await;
        let services: Vec<_> =
            leases.iter().map(|lease| &lease.labels()["jobwright.dev/service"]).collect();
        assert_eq!(services, [service]);
    }
}

#[tokio::test]
async fn the_retries_of_a_dead_scheduler_are_released_by_its_peer_and_not_early() {
    const JOBS: usize = 20;
    let lane = trackers(1)
        .replicas(Service::Scheduler, 2)
        .env("JOBWRIGHT_BACKOFF_BASE", "5s")
        .start()
        .await;
    let names: Vec<_> = (0..JOBS).map(|number| format!("j{number}")).collect();
    for name in &names {
        lane.create(job(name)).await;
    }
    let mut pods = Vec::new();
    for name in &names {
        pods.push(lane.wait_pod(name).await);
    }
    let failed_at = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    for pod in &pods {
        lane.end(pod, Outcome::exit(1).at(failed_at)).await;
    }
    lane.node.automate(|_| Life::succeeds());
    for scheduler in lane.services().replicas(Service::Scheduler) {
        eventually("each scheduler to take a share", async || {
            let asked = [("topic", "retry.wanted"), ("result", "received")];
            let metrics = scheduler.metrics().await.unwrap();
            equal(metrics.count("jobwright_bus_messages_total", &asked) > 0, true)
        })
        .await;
    }

    lane.replica(Service::Scheduler).kill();
    for name in &names {
        assert_eq!(lane.wait_complete(name).await.failed(), 1);
        let [_, retry] = &lane.journal(name)[..] else { panic!("{name} did not have two pods") };
        assert!(retry.seen_at.duration_since(failed_at) >= SignedDuration::from_secs(5));
    }
}
