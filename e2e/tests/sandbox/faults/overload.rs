//! The API server is busy, slow or forgetful, and Jobs compete for it.

use std::time::Instant;

use futures::{StreamExt, stream};
use jobwright_e2e::*;
use kube::{Api, api::PostParams};

use super::support::*;

const WATCH_RESTARTS: &str = "jobwright_watch_restarts_total";

/// The requests on which a Job's progress depends.
fn vital_requests() -> [Match; 5] {
    [
        Match::new(Verb::List, "jobs"),
        Match::new(Verb::Watch, "pods"),
        Match::new(Verb::Create, "pods"),
        Match::job_status(),
        Match::new(Verb::Patch, "pods"),
    ]
}

async fn run_one_pod(lane: &Lane) {
    lane.node.automate(|_| Life::succeeds());
    lane.create(job("one")).await;
    let job = lane.wait_complete("one").await;
    assert_eq!((job.succeeded(), job.failed(), lane.journal("one").len()), (1, 0, 1));
}

#[tokio::test]
async fn a_throttled_request_is_not_repeated_before_its_retry_after() {
    let lane = trackers(1).stopped().start().await;
    for kind in vital_requests() {
        lane.proxy.on(kind.times(1), Action::Fail(Failure::RetryAfter(429, 2)));
    }
    lane.services().start().await.unwrap();
    run_one_pod(&lane).await;

    for kind in vital_requests() {
        let [throttled, next, ..] = &lane.proxy.log(&kind)[..] else { panic!("no second try") };
        let gap = next.request.at - throttled.request.at;
        assert_eq!(throttled.answered, Some(429));
        assert!(gap >= secs(2), "{} was repeated after {gap:?}", next.request.path);
    }
}

#[tokio::test]
async fn a_throttled_page_is_repeated_without_starting_its_list_again() {
    const PAGE: usize = 500;
    let lane = trackers(1).stopped().start().await;
    let bystander = json!({
        "metadata": {"generateName": "bystander-", "labels": {"batch.kubernetes.io/controller-uid": "none"}},
        "spec": {
            "schedulingGates": [{"name": "example.com/gate"}],
            "containers": [{"name": "main", "image": "busybox"}],
        },
    });
    let (pods, bystander) = (lane.api::<Pod>(), serde_json::from_value(bystander).unwrap());
    stream::iter(0..=PAGE)
        .for_each_concurrent(16, async |_| {
            pods.create(&PostParams::default(), &bystander).await.unwrap();
        })
        .await;
    // Pages are what is tried when a list in one reply has failed.
    let whole = lists_of_labelled_pods()
        .when(|list| list.path.ends_with("uid") || list.path.ends_with("=0"));
    lane.proxy.on(whole, Action::Fail(Failure::Status(504)));
    let later_page = Match::new(Verb::List, "pods").path_contains("continue=");
    lane.proxy.on(later_page.times(1), Action::Fail(Failure::RetryAfter(429, 1)));
    lane.services().start().await.unwrap();
    run_one_pod(&lane).await;

    let pages = lane.proxy.log(&lists_of_labelled_pods());
    let [.., throttled, next] = &pages[..] else { panic!("fewer than two requests") };
    assert_eq!((throttled.answered, &throttled.request.path), (Some(429), &next.request.path));
}

#[tokio::test]
async fn a_flood_of_warnings_does_not_hold_up_a_new_job() {
    // At this rate the Warnings take more than a minute.
    let lane = trackers(1).env("JOBWRIGHT_API_QPS", "3").start().await;
    for number in 0..10 {
        let mistaken = (0..20).fold(job(&format!("j{number}")).suspended(), |job, key| {
            job.annotation(&format!("jobwright.dev/unknown-{key}"), "")
        });
        lane.create(mistaken).await;
    }
    let warnings = || {
        lane.proxy.log(&Match::new(Verb::Create, "events").body_contains("InvalidAnnotation")).len()
    };
    eventually("the flood to use up the first burst", async || equal(warnings() > 5, true)).await;

    lane.create(job("one")).await;
    lane.wait_pod("one").await;
    let so_far = warnings();
    eventually("the flood to go on", async || equal(warnings() > so_far, true)).await;
}

#[tokio::test]
async fn a_request_that_gets_no_answer_is_given_up_and_repeated() {
    let lane = trackers(1).env("JOBWRIGHT_API_TIMEOUT", "2s").stopped().start().await;
    let kinds = vital_requests().into_iter().chain([Match::new(Verb::Create, "leases")]);
    let holds: Vec<_> = kinds.map(|kind| lane.proxy.on(kind.times(1), Action::Hold)).collect();
    lane.services().start().await.unwrap();
    run_one_pod(&lane).await;
    assert!(holds.iter().all(|hold| hold.hits() == 1));
}

#[tokio::test]
async fn a_silent_watch_is_noticed_and_replaced() {
    let lane = trackers(1).start().await;
    for resource in ["jobs", "pods"] {
        eventually("an open watch", async || equal(lane.proxy.watches(resource).silence(), 1))
            .await;
    }
    run_one_pod(&lane).await;
    assert!(lane.metrics(Service::Tracker).await.count(WATCH_RESTARTS, &[("cause", "silent")]) > 0);
}

#[tokio::test]
async fn what_happened_during_a_watch_that_expired_is_found_by_a_new_list() {
    let lane = trackers(1).start().await;
    lane.create(job("ends").indexed(3).parallelism(3)).await;
    lane.create(job("goes")).await;
    let pods = lane.wait_active("ends", 3).await;
    lane.wait_pod("goes").await;

    let blind = ["jobs", "pods"].map(|resource| lane.proxy.watches(resource).hold());
    for pod in &pods {
        lane.play(pod, Life::succeeds().delete()).await;
    }
    lane.delete("goes", PropagationPolicy::Background).await;
    lane.create(job("comes")).await;
    for resource in ["jobs", "pods"] {
        eventually("an open watch", async || equal(lane.proxy.watches(resource).expire(), 1)).await;
    }
    eventually("both watches to expire", async || {
        equal(
            lane.metrics(Service::Tracker).await.count(WATCH_RESTARTS, &[("cause", "expired")]),
            2,
        )
    })
    .await;
    for hold in blind {
        hold.release();
    }

    assert_eq!(lane.wait_complete("ends").await.completed_indexes(), "0-2");
    assert_eq!(lane.journal("ends").len(), 3);
    lane.wait_pod("comes").await;
    lane.wait_pods("goes", "none", <[Pod]>::is_empty).await;
    wait_gauge(&lane.tracker(), "jobwright_tracker_cached_jobs", 2).await;
}

#[tokio::test]
async fn a_job_of_100_000_completions_does_not_hold_up_a_job_of_one_pod() {
    // At this rate the large Job could use every request for more than an hour.
    let lane = trackers(1).env("JOBWRIGHT_API_QPS", "25").start().await;
    lane.create(job("large").indexed(100_000).parallelism(100_000)).await;
    eventually("the large Job to be under way", async || {
        equal(lane.node.count(|_| true) > 40, true)
    })
    .await;

    lane.create(job("one")).await;
    lane.succeed(&lane.wait_pod("one").await).await;
    lane.wait_complete("one").await;
    let so_far = lane.node.count(|_| true);
    eventually("the large Job to go on", async || equal(lane.node.count(|_| true) > so_far, true))
        .await;
}

#[tokio::test]
async fn a_namespace_whose_requests_hang_does_not_hold_up_another() {
    const JOBS: usize = 100;
    let plane = ControlPlaneOptions { no_housekeeping: true, ..ControlPlaneOptions::default() };
    let lane =
        trackers(1).private(plane).whole_cluster().env("JOBWRIGHT_API_TIMEOUT", "1h").start().await;
    let stuck = new_namespace(&lane).await;
    let hang = lane.proxy.on(Match::any().path_contains(&format!("/{stuck}/")), Action::Hold);
    let jobs = Api::<Job>::namespaced(lane.client.clone(), &stuck);
    for number in 0..JOBS {
        let manifest = job(&format!("j{number}")).managed_by(Some(MANAGED_BY)).build();
        jobs.create(&PostParams::default(), &serde_json::from_value(manifest).unwrap())
            .await
            .unwrap();
    }
    hang.wait_for_hits(JOBS / 2).await.unwrap();
    run_one_pod(&lane).await;
}

#[tokio::test]
async fn caches_and_queues_are_empty_again_after_churn() {
    const JOBS: u64 = 20;
    let lane = Lane::claimed().without_builtin().replicas(Service::Tracker, 2).start().await;
    lane.node.automate(|pod| match (pod.job.as_str(), pod.attempt) {
        ("abandoned", _) => Life::ends(Outcome::exit(1)),
        (_, 0) => Life::ends(old_failure()).delete(),
        _ => Life::succeeds(),
    });
    lane.create(job("abandoned")).await;
    for number in 0..JOBS {
        lane.create(job(&format!("j{number}")).completions(2).parallelism(2).ttl(0)).await;
    }
    lane.wait_job("abandoned", "a failure", |job| job.failed() > 0).await;
    lane.delete("abandoned", PropagationPolicy::Background).await;
    wait_totals(&lane, [JOBS, 0]).await;

    for tracker in lane.services().replicas(Service::Tracker) {
        for gauge in
            ["cached_jobs", "cached_pods", "running_jobs", "queue_depth", "retries_waiting"]
        {
            wait_gauge(&tracker, &format!("jobwright_tracker_{gauge}"), 0).await;
        }
    }
    wait_gauge(&lane.replica(Service::Cleaner), "jobwright_cleaner_cached_objects", 0).await;
    wait_gauge(&lane.replica(Service::Scheduler), "jobwright_scheduler_timers", 0).await;
}

#[tokio::test]
async fn api_qps_bounds_the_rate_of_requests() {
    const QPS: u32 = 10;
    let lane = trackers(1).env("JOBWRIGHT_API_QPS", &QPS.to_string()).start().await;
    lane.node.automate(|_| Life::succeeds());
    let began = Instant::now();
    lane.create(job("a").completions(20).parallelism(20)).await;
    lane.wait_complete("a").await;

    let paced = Match::any().when(move |request| {
        request.at > began && request.verb != Verb::Watch && request.resource != "leases"
    });
    let requests = lane.proxy.log(&paced);
    assert!(requests.len() > 40);
    // One second's worth may go at once.
    for (earlier, exchange) in (0_u32..).zip(&requests) {
        let (due, sent) =
            (secs(1) * earlier.saturating_sub(QPS) / QPS, exchange.request.at - began);
        assert!(sent >= due, "request {earlier} was sent after {sent:?}, before {due:?}");
    }
}
