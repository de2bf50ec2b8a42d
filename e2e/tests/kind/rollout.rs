//! Scaling, lost pods and upgrades, while Jobs run.

use std::cell::Cell;

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;

use crate::support::{
    SERVICES, Space, chart, counts, helm, history, job, phase, services_ready, system,
};

async fn upgrade(replicas: u8, tag: &str) -> Result<()> {
    let sizes = ["jobTracker", "backoffScheduler", "ttlCleaner"]
        .map(|key| format!("{key}.replicas={replicas}"));
    let values = format!("--reset-then-reuse-values --set {},image.tag={tag}", sizes.join(","));
    helm(&format!("upgrade {values} --wait --timeout 4m jobwright"))
        .arg(chart())
        .succeed()
        .await
        .map(drop)
}

async fn delete_service_pods(flags: &str) -> Result<()> {
    let selector = format!("--selector=app.kubernetes.io/component in ({})", SERVICES.join(","));
    system(&format!("delete pods {flags}")).arg(selector).succeed().await?;
    services_ready().await
}

async fn passwords() -> Result<String> {
    system("get secrets jobwright-nats jobwright-nats-history --output jsonpath={..data}")
        .succeed()
        .await
}

/// Runs one Job after another until `done`, and checks each against its pods.
async fn keep_busy(space: &Space, lane: &str, done: &Cell<bool>) -> Result<Vec<String>> {
    let mut names = Vec::new();
    while !done.get() {
        let name = format!("{lane}-{}", names.len());
        let mut manifest = job(&name, "test $JOB_COMPLETION_INDEX != 0");
        manifest["metadata"]["annotations"] = json!({"jobwright.dev/backoff-base": "1s"});
        let spec = &mut manifest["spec"];
        spec["completionMode"] = json!("Indexed");
        spec["completions"] = json!(4);
        spec["parallelism"] = json!(2);
        spec["backoffLimitPerIndex"] = json!(1);

        assert_eq!(counts(&space.run(manifest).await?), (3, 2), "{name}");

        let pods = space.pods(&name).await?;
        let mut ran: Vec<_> = pods
            .iter()
            .map(|pod| {
                format!(
                    "{} {}",
                    pod.labels()["batch.kubernetes.io/job-completion-index"],
                    phase(pod)
                )
            })
            .collect();
        ran.sort();
        assert_eq!(
            ran,
            ["0 Failed", "0 Failed", "1 Succeeded", "2 Succeeded", "3 Succeeded"],
            "{name}"
        );
        assert!(pods.iter().all(|pod| pod.finalizers().is_empty()), "{name} left a finalizer");
        space.expire(&name).await?;
        names.push(name);
    }
    Ok(names)
}

#[tokio::test]
async fn counts_stay_exact_through_scaling_lost_pods_and_an_upgrade() -> Result<()> {
    let space = Space::new("rollout").await?;
    let before = passwords().await?;
    let done = Cell::new(false);
    let disturb = async {
        upgrade(3, "").await?;
        delete_service_pods("").await?;
        upgrade(2, "next").await?;
        delete_service_pods("--force --grace-period 0").await?;
        upgrade(1, "next").await?;
        done.set(true);
        anyhow::Ok(())
    };

    let ((), left, right) = tokio::try_join!(
        disturb,
        keep_busy(&space, "left", &done),
        keep_busy(&space, "right", &done)
    )?;

    let mut ran: Vec<_> = left.iter().chain(&right).map(|name| (name.as_str(), 3, 2)).collect();
    let records = history(space.name, ran.len()).await?;
    let mut recorded: Vec<_> =
        records.iter().map(|it| (it.job.name.as_str(), it.succeeded, it.failed)).collect();
    ran.sort_unstable();
    recorded.sort_unstable();
    assert_eq!(recorded, ran);
    assert!(passwords().await? == before, "an upgrade changed the passwords");
    Ok(())
}
