//! Figures that depend on the machine. They are printed, and only correctness is asserted.

use std::time::Instant;

use jobwright_e2e::*;

use super::support::*;

#[tokio::test]
#[ignore = "a measurement"]
async fn hand_over_with_default_settings() {
    let lane = trackers(2).start().await;
    let victim = lane.tracker();
    let mut fleet = Fleet::start(&lane).await;
    for signal in ["none", "SIGTERM", "SIGKILL"] {
        let mut times = Vec::new();
        for _ in 0..5 {
            victim.start().await.unwrap();
            wait_agreement(&lane).await;
            assert!(fleet.owners().await.values().any(|owner| owner == victim.name()));

            let began = Instant::now();
            match signal {
                "SIGTERM" => assert!(victim.terminate().await.unwrap().success()),
                "SIGKILL" => victim.kill(),
                _ => {}
            }
            fleet.owners().await;
            times.push(began.elapsed());
        }
        println!("signal {signal}: every Job had a fresh status after {times:.2?}");
    }
    fleet.advance().await;
    fleet.finish().await;
}

#[tokio::test]
#[ignore = "a measurement"]
async fn memory_after_churn() {
    const JOBS: u64 = 100;
    let lane = Lane::claimed().without_builtin().start().await;
    lane.node.automate(|pod| match pod.attempt {
        0 => Life::ends(old_failure()).delete(),
        _ => Life::succeeds().delete(),
    });
    for round in 0..=8 {
        for number in 0..JOBS.min(round * JOBS) {
            lane.create(job(&format!("j{round}-{number}")).completions(2).parallelism(2).ttl(0))
                .await;
        }
        wait_totals(&lane, [round * JOBS, 0]).await;
        wait_gauge(&lane.tracker(), "jobwright_tracker_cached_jobs", 0).await;
        let sizes = Service::ALL.map(|service| {
            let kibibytes = lane.replica(service).usage().unwrap().rss_bytes / 1024;
            format!("{} {kibibytes} KiB", service.name())
        });
        println!("resident after {} Jobs: {}", round * JOBS, sizes.join(", "));
    }
}
