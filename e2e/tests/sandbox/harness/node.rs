//! The built-in controller takes the simulated node for a real one.

use jobwright_e2e::*;

#[tokio::test]
async fn scripted_pods_drive_a_job_and_leave_a_journal() {
    let lane = Lane::builtin().start().await;
    lane.node.automate(|pod| match (pod.index, pod.attempt) {
        (Some(1), 0) => Life::ends(Outcome::exit(3).ago(secs(60))).delete(),
        _ => Life::new().ready().end(Outcome::success()).delete(),
    });
    lane.create(job("a").indexed(3).parallelism(3).init_container()).await;

    let done = lane.wait_complete("a").await;
    assert_eq!((done.succeeded(), done.failed()), (3, 1));
    let journal = lane.journal("a");
    let ended_as =
        |phase| journal.iter().filter(|record| record.final_phase() == Some(phase)).count();
    assert_eq!((journal.len(), ended_as(Phase::Succeeded), ended_as(Phase::Failed)), (4, 3, 1));
    assert!(journal.iter().all(|record| !record.deleted_while_active));
}

#[tokio::test]
async fn a_held_pod_terminates_until_the_node_ends_it() {
    let lane = Lane::builtin().start().await;
    lane.node.on_termination(Termination::Hold);
    lane.create(job("a").spec(json!({"podReplacementPolicy": "Failed"}))).await;
    let pod = lane.wait_pod("a").await;
    lane.play(&pod, Life::new().stuck("ImagePullBackOff", "no such image").restarts(2).ready())
        .await;
    lane.wait_job("a", "ready", |job| job.ready() == 1).await;

    lane.play(&pod, Life::new().drain()).await;
    lane.wait_job("a", "terminating", |job| job.terminating() == 1).await;
    lane.play(&pod, Life::new().finish_terminating(Outcome::success())).await;

    assert_eq!(lane.wait_complete("a").await.failed(), 0);
    lane.wait_pods("a", "gone", <[Pod]>::is_empty).await;
    assert!(!lane.node.play(&pod, Life::new().delete()).await.unwrap());
}

#[tokio::test]
async fn failure_policies_see_evictions_and_init_containers_exit_codes() {
    let lane = Lane::builtin().start().await;
    let rules = json!([
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
        {"action": "FailJob", "onExitCodes": {"containerName": "init", "operator": "In", "values": [42]}},
    ]);
    lane.node.automate(|pod| match pod.attempt {
        0 => Life::ends(Outcome::evicted().ago(secs(60))),
        _ => Life::ends(Outcome::exit(42).in_container("init").reason("OOMKilled").message("why")),
    });
    lane.create(job("a").init_container().spec(json!({"podFailurePolicy": {"rules": rules}})))
        .await;

    let failed = lane.wait_failed("a").await;
    assert_eq!((failed.reason("Failed").as_str(), failed.failed()), ("PodFailurePolicy", 1));
}

#[tokio::test]
async fn the_node_carries_on_after_a_restart_of_the_api_server() {
    let options = ControlPlaneOptions { no_housekeeping: true, ..ControlPlaneOptions::default() };
    let lane = Lane::builtin().without_builtin().private(options).start().await;
    let create = async |name: &str| {
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "main", "image": "x"}]}});
        let pod: Pod = serde_json::from_value(pod).unwrap();
        lane.api().create(&kube::api::PostParams::default(), &pod).await.unwrap()
    };
    let before = create("before").await;

    lane.plane().api_server().kill();
    let ((), restart) = tokio::join!(lane.succeed(&before), lane.plane().start_api_server());
    restart.unwrap();
    lane.node.automate(|_| Life::succeeds());
    create("after").await;

    eventually("the watch to show both ends", async || {
        match lane.node.count(|pod| pod.phase == Phase::Succeeded) {
            2 => Ok(()),
            ended => Err(format!("{ended}")),
        }
    })
    .await;
}
