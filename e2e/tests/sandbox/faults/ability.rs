//! A replica's share follows its ability to work.

use std::sync::Arc;

use jobwright_e2e::*;
use jobwright_sandbox::Rule;

use super::support::*;

const ABLE: &str = "jobwright_replica_able";

fn forbid(lane: &Lane, selection: Match) -> Rule {
    lane.proxy.on(selection, Action::Fail(Failure::Status(403)))
}

/// Two trackers whose Leases never run out, so that only giving one up moves any work.
async fn sound_and_faulty() -> (Lane, Arc<Replica>, Arc<Replica>) {
    let lane = trackers(2).env(LEASE_DURATION, ENDLESS).stopped().start().await;
    let [sound, faulty] = lane.services().replicas(Service::Tracker).try_into().unwrap();
    (lane, sound, faulty)
}

async fn wait_for_a_share(fleet: &mut Fleet<'_>, replica: &Replica) {
    replica.ready().await.unwrap();
    eventually("the replica to work again", async || {
        equal(fleet.owners().await.values().any(|owner| owner == replica.name()), true)
    })
    .await;
}

#[tokio::test]
async fn a_tracker_takes_no_lease_and_no_share_until_its_lists_have_ended() {
    let (lane, sound, faulty) = sound_and_faulty().await;
    let refusal = forbid(&lane, Match::new(Verb::List, "pods").from(faulty.name()));
    sound.start().await.unwrap();
    faulty.spawn().unwrap();
    refusal.wait_for_hits(2).await.unwrap();
    let mut fleet = Fleet::start(&lane).await;
    assert_eq!(leases(&lane, &lane.namespace).await.len(), 1);
    assert_eq!(faulty.get("/readyz").await.unwrap().0, 503);

    refusal.release();
    wait_for_a_share(&mut fleet, &faulty).await;
    fleet.advance().await;
    fleet.finish().await;
}

#[tokio::test]
async fn a_tracker_whose_watches_all_fail_gives_up_its_share_until_they_work() {
    let (lane, _, faulty) = sound_and_faulty().await;
    lane.services().start().await.unwrap();
    wait_agreement(&lane).await;
    let mut fleet = Fleet::start(&lane).await;
    let watches = Match::any().from(faulty.name()).when(|request| request.verb == Verb::Watch);
    let failure = lane.proxy.on(watches, Action::Fail(Failure::Disconnect));
    eventually("the watch of pods to be cut", async || {
        lane.proxy.watches("leases").from(faulty.name()).cut();
        equal(lane.proxy.watches("pods").from(faulty.name()).cut(), 0)
    })
    .await;

    fleet.advance().await;
    wait_leases(&lane, &lane.namespace, 1).await;
    wait_gauge(&faulty, ABLE, 0).await;

    failure.release();
    wait_for_a_share(&mut fleet, &faulty).await;
    fleet.finish().await;
}

#[tokio::test]
async fn a_tracker_that_may_not_create_pods_gives_up_its_share_until_it_may() {
    let (lane, _, faulty) = sound_and_faulty().await;
    lane.services().start().await.unwrap();
    wait_agreement(&lane).await;
    let refusal = forbid(&lane, Match::new(Verb::Create, "pods").from(faulty.name()));
    let mut fleet = Fleet::start(&lane).await;
    wait_leases(&lane, &lane.namespace, 1).await;

    refusal.release();
    wait_for_a_share(&mut fleet, &faulty).await;
    fleet.advance().await;
    fleet.finish().await;
}

#[tokio::test]
async fn pods_that_a_namespace_refuses_cost_no_tracker_its_share() {
    let (lane, _, faulty) = sound_and_faulty().await;
    lane.services().start().await.unwrap();
    wait_agreement(&lane).await;
    let creates = Match::new(Verb::Create, "pods").from(faulty.name());
    forbid(&lane, creates.clone().body_contains("containers"));
    for number in 0..20 {
        lane.create(job(&format!("j{number}"))).await;
    }

    let probes = creates.path_contains("dryRun=All");
    eventually("the API server to turn a probe down unread", async || {
        equal(lane.proxy.log(&probes).first().and_then(|probe| probe.upstream), Some(400))
    })
    .await;
    wait_gauge(&faulty, ABLE, 1).await;
    assert!(lane.proxy.log(&Match::new(Verb::Delete, "leases")).is_empty());
}

#[tokio::test]
async fn trackers_that_are_all_in_trouble_do_what_they_can() {
    let lane = trackers(2).start().await;
    wait_agreement(&lane).await;
    forbid(&lane, Match::new(Verb::Watch, "namespaces"));
    lane.proxy.watches("namespaces").cut();
    eventually("both Leases to state the trouble", async || {
        let leases = leases(&lane, &lane.namespace).await;
        let stated = leases.iter().filter_map(|it| it.annotations().get("jobwright.dev/trouble"));
        equal(stated.filter(|trouble| trouble.contains("watch of namespaces")).count(), 2)
    })
    .await;

    lane.node.automate(|_| Life::succeeds());
    lane.create(job("a")).await;
    lane.wait_complete("a").await;
}

#[tokio::test]
async fn a_list_that_keeps_failing_slowly_is_asked_for_ever_less_often() {
    let lane = trackers(1).env("JOBWRIGHT_API_TIMEOUT", "3300ms").stopped().start().await;
    let lists = lists_of_labelled_pods();
    let hang = lane.proxy.on(lists.clone(), Action::Hold);
    lane.services().spawn().unwrap();
    hang.wait_for_hits(6).await.unwrap();

    // The fifth pause is at least 1.6 s. A busy machine can only make it longer.
    let lists = lane.proxy.log(&lists);
    let gap = lists[5].request.at - lists[4].request.at;
    assert!(gap >= millis(3300 + 1000), "the list was repeated after {gap:?}");
}

#[tokio::test]
async fn every_kind_of_probe_gets_through_a_healthy_api_server() {
    let (lane, ..) = sound_and_faulty().await;
    lane.services().start().await.unwrap();
    wait_agreement(&lane).await;
    let is_probe = |path: &str| path.contains("jobwright-probe");
    lane.create(job("a")).await;
    lane.wait_pod("a").await;
    // A suspension takes these, in this order.
    let kinds = [(Verb::Patch, "jobs/status"), (Verb::Patch, "pods"), (Verb::Delete, "pods")];
    let refusals = kinds.map(|(verb, resource)| {
        forbid(&lane, Match::new(verb, resource).when(move |request| !is_probe(&request.path)))
    });
    lane.patch("a", json!({"spec": {"suspend": true}})).await;
    for ((verb, resource), refusal) in kinds.into_iter().zip(refusals) {
        let kind = Match::new(verb, resource);
        let probes = kind.when(move |request| is_probe(&request.path));
        let answer = eventually("a probe", async || {
            lane.proxy.log(&probes).first().and_then(|probe| probe.upstream).ok_or("none".into())
        })
        .await;
        assert!([400, 404].contains(&answer), "{verb:?} {resource} got {answer}");
        refusal.release();
    }
}
