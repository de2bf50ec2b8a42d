//! However a Job is deleted, no finalizer of ours stays and no pod is made again.

use jobwright_e2e::*;

in_both_scopes!(
    background_deletion_frees_the_pods,
    foreground_deletion_waits_for_the_pods_and_replaces_none,
    orphaned_pods_run_on_without_owner_or_finalizer,
    jobs_deleted_while_the_tracker_is_down_leave_no_finalizer,
);

/// A Job with a running pod and one that is not yet bound.
async fn start(lane: &Lane, name: &str) -> Vec<Pod> {
    lane.create(job(name).completions(5).parallelism(2)).await;
    let pods = lane.wait_active(name, 2).await;
    lane.run(&pods[0]).await;
    lane.wait_job(name, "one ready", |job| job.ready() == 1).await;
    pods
}

fn are_free_orphans(pods: &[Pod]) -> bool {
    pods.len() == 2
        && pods
            .iter()
            .all(|pod| pod.is_active() && !pod.is_tracked() && pod.owner_references().is_empty())
}

async fn background_deletion_frees_the_pods(lane: Lane) {
    start(&lane, "a").await;
    lane.delete("a", PropagationPolicy::Background).await;
    lane.wait_pods("a", "none left", <[Pod]>::is_empty).await;
}

async fn foreground_deletion_waits_for_the_pods_and_replaces_none(lane: Lane) {
    lane.node.on_termination(Termination::Hold);
    let pods = start(&lane, "a").await;

    lane.delete("a", PropagationPolicy::Foreground).await;
    let only_terminating =
        |pods: &[Pod]| matches!(pods, [pod] if pod.is_deleted() && !pod.is_tracked());
    lane.wait_pods("a", "the bound one, terminating and released", only_terminating).await;
    assert!(lane.job_opt("a").await.is_some());

    lane.node.play(&pods[0], Life::new().finish_terminating(Outcome::exit(143))).await.unwrap();
    lane.wait_gone("a").await;
    assert!(lane.pods("a").await.is_empty());
    assert_eq!(lane.journal("a").len(), 2);
}

async fn orphaned_pods_run_on_without_owner_or_finalizer(lane: Lane) {
    start(&lane, "a").await;
    lane.delete("a", PropagationPolicy::Orphan).await;
    lane.wait_gone("a").await;
    lane.wait_pods("a", "two free orphans", are_free_orphans).await;
}

async fn jobs_deleted_while_the_tracker_is_down_leave_no_finalizer(lane: Lane) {
    let policies = [
        ("background", PropagationPolicy::Background),
        ("foreground", PropagationPolicy::Foreground),
        ("orphan", PropagationPolicy::Orphan),
    ];
    for (name, _) in &policies {
        start(&lane, name).await;
    }
    lane.tracker().kill();
    for (name, policy) in policies {
        lane.delete(name, policy).await;
    }
    lane.wait_gone("orphan").await;
    lane.tracker().start().await.unwrap();

    for name in ["background", "foreground"] {
        lane.wait_gone(name).await;
        lane.wait_pods(name, "none left", <[Pod]>::is_empty).await;
    }
    lane.wait_pods("orphan", "two free orphans", are_free_orphans).await;
    assert_eq!(lane.node.journal().len(), 6);
}

#[tokio::test]
async fn kubectl_deletes_a_finished_job_with_its_pods() {
    let lane = Lane::claimed().start().await;
    lane.node.automate(|_| Life::succeeds());
    lane.create(job("a").completions(2)).await;
    lane.wait_complete("a").await;

    lane.kubectl(&["delete", "job", "a", "--timeout=90s"]).await;
    assert!(lane.job_opt("a").await.is_none());
    lane.wait_pods("a", "none left", <[Pod]>::is_empty).await;
}

#[tokio::test]
async fn a_replaced_job_inherits_nothing_from_its_namesake() {
    let lane = Lane::claimed().start().await;
    let old = start(&lane, "a").await;
    lane.tracker().kill();
    lane.succeed(&old[0]).await;
    lane.delete("a", PropagationPolicy::Background).await;
    let new = lane.create(job("a")).await;
    lane.tracker().start().await.unwrap();

    let is_new = |pod: &Pod| {
        pod.owner_references().iter().any(|owner| Some(&owner.uid) == new.metadata.uid.as_ref())
    };
    let pods = lane
        .wait_pods("a", "the new Job's alone", |pods| matches!(pods, [pod] if is_new(pod)))
        .await;
    lane.succeed(&pods[0]).await;
    let done = lane.wait_complete("a").await;
    assert_eq!((done.succeeded(), done.failed()), (1, 0));
}
