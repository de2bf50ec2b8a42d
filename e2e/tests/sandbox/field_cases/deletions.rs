//! Jobs, pods and namespaces that are deleted at awkward moments.

use jobwright_e2e::*;

use crate::parity::support::*;

#[tokio::test]
async fn no_finalizer_stays_when_a_pod_and_at_once_its_job_are_deleted() {
    use PropagationPolicy::{Background, Foreground, Orphan};
    let lane = Lane::claimed().start().await;
    lane.node.on_termination(Termination::Hold);
    for (name, policy) in
        [("background", Background), ("foreground", Foreground), ("orphan", Orphan)]
    {
        // Under this policy a deleted pod keeps its finalizer for as long as its Job lives.
        for (suffix, replacement) in [("now", "TerminatingOrFailed"), ("later", "Failed")] {
            let name = format!("{name}-{suffix}");
            lane.create(job(&name).spec(json!({"podReplacementPolicy": replacement}))).await;
            let pod = lane.wait_pod(&name).await;
            lane.play(&pod, Life::new().ready().delete()).await;
            lane.delete(&name, policy.clone()).await;

            wait_released(&lane, &name).await;
            lane.play(&pod, Life::new().finish_terminating(Outcome::exit(143))).await;
            lane.wait_gone(&name).await;
            lane.wait_pods(&name, "gone", <[Pod]>::is_empty).await;
        }
    }
}

#[tokio::test]
async fn a_finalizer_removal_that_times_out_is_retried_unprompted() {
    let lane = Lane::claimed().env("JOBWRIGHT_API_TIMEOUT", "3s").without_builtin().start().await;
    lane.node.on_termination(Termination::Hold);
    lane.create(job("a")).await;
    lane.wait_pod("a").await;
    wait_counts(&lane, "a", "active=1").await;

    let deaf = lane.proxy.watches("pods").hold();
    let stuck = lane.proxy.on(pod_patches().times(1), Action::Hold);
    lane.delete("a", PropagationPolicy::Background).await;

    lane.wait_pods("a", "gone", <[Pod]>::is_empty).await;
    assert_eq!(stuck.hits(), 1);
    assert_eq!(lane.proxy.log(&pod_patches())[0].upstream, None, "the first try never arrived");
    deaf.release();
}

#[tokio::test]
async fn a_namespace_deleted_under_running_pods_goes_away_without_a_storm() {
    let lane = Lane::claimed().start().await;
    move_leases_away(&lane).await;
    let manifest = job("a").completions(500).parallelism(10).backoff_limit(1000);
    lane.create(manifest.pod_spec(json!({"terminationGracePeriodSeconds": 1}))).await;
    let pods = lane.wait_active("a", 10).await;
    for pod in &pods {
        lane.play(pod, long_unready()).await;
    }

    let started = std::time::Instant::now();
    delete_namespace(&lane).await;
    // Each of these asks for a replacement with no backoff, as do the pods that are deleted.
    for pod in &pods[..5] {
        lane.node.play(pod, Life::succeeds()).await.unwrap();
    }
    wait_namespace_gone(&lane).await;
    let refused = lane.proxy.log(&pod_creates()).iter().filter(|it| !it.accepted()).count();
    let most = 20 + usize::try_from(started.elapsed().as_secs()).unwrap() / 5;
    assert!(refused <= most, "{refused} creates were refused");
}
