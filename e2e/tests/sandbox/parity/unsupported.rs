//! Fields of later Kubernetes versions, which the proxy adds to what Jobwright sees.

use jobwright_e2e::*;

use super::support::*;

#[tokio::test]
async fn a_job_that_asks_for_gang_scheduling_is_left_unstarted_with_a_warning() {
    let lane = Lane::claimed().start().await;
    lane.proxy.rewrite("jobs", |job| {
        if job["metadata"]["name"] == "gang" {
            job["spec"]["scheduling"] = json!({"policy": {"gang": {"minCount": 2}}});
        }
    });
    let created = lane.create(job("gang").completions(2).parallelism(2)).await;
    lane.create(job("plain")).await;

    let warning = eventually("a Warning", async || {
        let lines = lane.events("gang").await.iter().map(event_line).collect::<Vec<_>>();
        lines.into_iter().find(|line| line.starts_with("Warning")).ok_or("none".to_owned())
    })
    .await;
    assert!(warning.contains("spec.scheduling"), "{warning}");
    lane.wait_pod("plain").await;
    expect_no_more_pods(&lane, "gang", 0).await;
    assert_eq!(lane.job("gang").await, created);
}

#[tokio::test]
async fn template_fields_newer_than_jobwright_reach_the_pod() {
    let lane = Lane::claimed().start().await;
    lane.proxy.rewrite("jobs", |job| {
        let pod = &mut job["spec"]["template"]["spec"];
        pod["futureField"] = json!({"kept": true});
        pod["containers"][0]["futureField"] = json!([1, 2]);
    });
    lane.create(job("a").indexed(1)).await;
    lane.wait_pod("a").await;

    let sent = lane.proxy.log(&pod_creates())[0].request.json();
    assert_eq!(sent["spec"]["futureField"], json!({"kept": true}));
    assert_eq!(sent["spec"]["containers"][0]["futureField"], json!([1, 2]));
}
