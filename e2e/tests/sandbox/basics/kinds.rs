//! The three kinds of Job, both restart policies, and which Jobs each scope takes.

use jobwright_e2e::*;

in_both_scopes!(
    a_job_runs_its_completions_within_its_parallelism,
    a_work_queue_ends_with_its_last_pod_after_a_success,
    an_indexed_job_runs_each_index_to_one_success,
    a_job_past_its_limit_fails_once_its_pods_have_stopped,
    restarts_in_place_count_against_the_limit,
);

fn counts(job: &Job) -> (i32, i32, i32) {
    (job.active(), job.ready(), job.terminating())
}

async fn a_job_runs_its_completions_within_its_parallelism(lane: Lane) {
    let created = lane.create(job("a").completions(3).parallelism(2)).await;
    let pods = lane.wait_active("a", 2).await;
    for pod in &pods {
        let owner = &pod.owner_references()[0];
        assert_eq!((Some(owner.uid.clone()), owner.controller), (created.uid(), Some(true)));
        assert_eq!(pod.finalizers(), [lane.finalizer()]);
        assert_eq!(pod.metadata.generate_name.as_deref(), Some("a-"));
    }
    lane.run(&pods[0]).await;
    let running = lane.wait_job("a", "two active, one ready", |job| counts(job) == (2, 1, 0)).await;
    assert!(running.state().start_time.is_some());

    lane.succeed(&pods[0]).await;
    for pod in lane.wait_active("a", 2).await {
        lane.succeed(&pod).await;
    }

    let done = lane.wait_complete("a").await;
    assert_eq!((done.succeeded(), done.failed(), counts(&done)), (3, 0, (0, 0, 0)));
    assert_eq!(
        [done.reason("SuccessCriteriaMet"), done.reason("Complete")],
        ["CompletionsReached"; 2]
    );
    assert!(done.state().completion_time.is_some());
    let pods = lane.pods("a").await;
    assert_eq!((pods.len(), pods.iter().any(PodExt::is_tracked)), (3, false));
    assert!(
        lane.wait_event("a", "SuccessfulCreate")
            .await
            .message
            .unwrap()
            .starts_with("Created pod: a-")
    );
    assert_eq!(lane.wait_event("a", "Completed").await.message.unwrap(), "Job completed");
}

async fn a_work_queue_ends_with_its_last_pod_after_a_success(lane: Lane) {
    lane.create(job("a").parallelism(3)).await;
    let pods = lane.wait_active("a", 3).await;

    lane.succeed(&pods[0]).await;
    lane.end(&pods[1], Outcome::exit(1).ago(secs(3600))).await;
    let waiting =
        lane.wait_job("a", "both counted", |job| (job.succeeded(), job.failed()) == (1, 1)).await;
    assert_eq!((waiting.active(), waiting.is("SuccessCriteriaMet")), (1, false));

    lane.succeed(&pods[2]).await;
    assert_eq!(lane.wait_complete("a").await.succeeded(), 2);
    assert_eq!(lane.pods("a").await.len(), 3);
}

async fn an_indexed_job_runs_each_index_to_one_success(lane: Lane) {
    let indexes = |pods: &[Pod]| pods.iter().filter_map(PodExt::index).collect::<Vec<_>>();
    lane.create(job("a").indexed(4).parallelism(3).init_container()).await;
    let pods = lane.wait_active("a", 3).await;
    assert_eq!(indexes(&pods), [0, 1, 2]);
    let spec = pods[1].spec.clone().unwrap();
    assert_eq!(spec.hostname.as_deref(), Some("a-1"));
    for container in spec.containers.iter().chain(spec.init_containers.iter().flatten()) {
        assert_eq!(container.env.as_ref().unwrap()[0].name, "JOB_COMPLETION_INDEX");
    }

    lane.succeed(&pods[0]).await;
    lane.end(&pods[1], Outcome::exit(1).ago(secs(3600))).await;
    lane.succeed(&pods[2]).await;
    lane.wait_job("a", "0 and 2 done", |job| job.completed_indexes() == "0,2").await;
    let pods = lane.wait_active("a", 2).await;
    assert_eq!(indexes(&pods), [1, 3]);

    for pod in &pods {
        lane.succeed(pod).await;
    }
    let done = lane.wait_complete("a").await;
    assert_eq!((done.completed_indexes().as_str(), done.succeeded(), done.failed()), ("0-3", 4, 1));
}

async fn a_job_past_its_limit_fails_once_its_pods_have_stopped(lane: Lane) {
    lane.node.on_termination(Termination::Hold);
    lane.create(job("a").completions(2).parallelism(2).backoff_limit(0)).await;
    let pods = lane.wait_active("a", 2).await;
    lane.run(&pods[1]).await;

    lane.fail(&pods[0], 1).await;
    let failing = lane
        .wait_job("a", "one terminating", |job| job.is("FailureTarget") && counts(job) == (0, 0, 1))
        .await;
    assert!(!failing.is_finished());
    lane.wait_active("a", 0).await;
    lane.play(&pods[1], Life::new().finish_terminating(Outcome::exit(143))).await;

    let failed = lane.wait_failed("a").await;
    assert_eq!(
        [failed.reason("FailureTarget"), failed.reason("Failed")],
        ["BackoffLimitExceeded"; 2]
    );
    assert_eq!(
        (failed.failed(), counts(&failed), failed.state().completion_time),
        (2, (0, 0, 0), None)
    );
    assert_eq!(lane.wait_event("a", "BackoffLimitExceeded").await.type_.unwrap(), "Warning");
    lane.wait_event("a", "SuccessfulDelete").await;
}

async fn restarts_in_place_count_against_the_limit(lane: Lane) {
    lane.create(job("a").restart_on_failure().backoff_limit(3)).await;
    let pod = lane.wait_pod("a").await;

    lane.play(&pod, Life::new().restarts(2).ready()).await;
    assert!(!lane.wait_job("a", "ready", |job| job.ready() == 1).await.is("FailureTarget"));
    lane.play(&pod, Life::new().restarts(3)).await;

    let failed = lane.wait_failed("a").await;
    assert_eq!((failed.reason("Failed").as_str(), failed.failed()), ("BackoffLimitExceeded", 1));
    assert_eq!(lane.journal("a").len(), 1);
}

const CONTROLLERS: [(&str, Option<&str>); 4] = [
    ("foreign", Some("example.com/other")),
    ("unnamed", None),
    ("builtin", Some("kubernetes.io/job-controller")),
    ("ours", Some(MANAGED_BY)),
];

/// Creates a Job for each kind of `managedBy`, and demands that exactly the `taken` ones run.
async fn assert_takes(lane: &Lane, taken: &[&str]) {
    lane.node.automate(|_| Life::succeeds());
    for (name, controller) in CONTROLLERS {
        lane.create(job(name).managed_by(controller)).await;
    }
    for name in taken {
        lane.wait_complete(name).await;
    }
    for (name, _) in CONTROLLERS.iter().filter(|(name, _)| !taken.contains(name)) {
        assert!(lane.pods(name).await.is_empty(), "{name} has pods");
        assert!(
            lane.proxy.log(&Match::job_status().named(name)).is_empty(),
            "{name} was written to"
        );
    }
}

#[tokio::test]
async fn scope_claimed_takes_only_the_jobs_that_name_us() {
    assert_takes(&Lane::claimed().without_builtin().start().await, &["ours"]).await;
}

#[tokio::test]
async fn scope_all_takes_every_job_that_names_no_one_else() {
    assert_takes(&Lane::all().start().await, &["unnamed", "builtin", "ours"]).await;
}
