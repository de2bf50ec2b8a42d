//! The plain manifests, which are the chart's defaults.

use anyhow::Result;
use k8s_openapi::api::batch::v1::Job;

use crate::support::{
    Space, Tool, counts, history, job, kubectl, project_file, secret, services_ready,
};

fn script(name: &str, words: &str) -> Tool {
    Tool::new(project_file(&format!("deploy/{name}")), words)
}

#[tokio::test]
async fn the_plain_manifests_install_run_jobs_and_drain() -> Result<()> {
    let manifests = project_file("deploy/manifests");
    script("create-secrets", "").succeed().await?;
    let password = secret("jobwright-nats", "job-tracker").await?;
    kubectl("apply --filename").arg(&manifests).succeed().await?;
    script("create-secrets", "").succeed().await?;
    assert!(secret("jobwright-nats", "job-tracker").await? == password, "a password was replaced");

    let space = Space::new("plain").await?;
    space.exercise_every_service("retried").await?;
    services_ready().await?;

    space.create::<Job>(job("last", "sleep 2")).await?;
    script("offboard", "drain --timeout 240").succeed().await?;
    assert_eq!(counts(&space.api::<Job>().get("last").await?), (1, 0));
    assert_eq!(history(space.name, 2).await?.len(), 2);

    kubectl("delete --timeout 4m --filename").arg(&manifests).succeed().await?;
    script("offboard", "release").succeed().await?;
    Ok(())
}
