//! What holds for each of the three services.

use std::fs;

use jobwright_e2e::*;
use jobwright_sandbox::Process;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use serde_json::Value;

/// Runs a Job that needs all three services and NATS: it fails once, succeeds and expires.
async fn assert_all_work(lane: &Lane) {
    lane.node.automate(|pod| Life::ends(Outcome::exit((pod.attempt == 0).into()).ago(secs(60))));
    lane.create(job("proof").ttl(0)).await;
    lane.wait_gone("proof").await;
    assert_eq!(lane.journal("proof").len(), 2);
}

async fn wait_for_count(replica: &Replica, metric: &str, labels: &[(&str, &str)]) {
    eventually(&format!("{} to raise {metric}", replica.name()), async || {
        if replica.metrics().await.unwrap().count(metric, labels) > 0 {
            Ok(())
        } else {
            Err("0".to_owned())
        }
    })
    .await;
}

async fn assert_alive_but_not_ready(replica: &Replica) {
    replica.healthy().await.unwrap();
    throughout(millis(600), &format!("{} not to be ready", replica.name()), async || match replica
        .get("/readyz")
        .await
        .unwrap()
    {
        (503, _) => Ok(()),
        other => Err(format!("{other:?}")),
    })
    .await;
}

#[tokio::test]
async fn services_start_in_any_order() {
    use Service::{Cleaner, Scheduler, Tracker};
    for order in [
        [Tracker, Scheduler, Cleaner],
        [Cleaner, Scheduler, Tracker],
        [Scheduler, Tracker, Cleaner],
    ] {
        let lane = Lane::all().stopped().start().await;
        let start_one_by_one = async {
            for service in order {
                lane.replica(service).start().await.unwrap();
            }
        };
        tokio::join!(assert_all_work(&lane), start_one_by_one);
    }
}

#[tokio::test]
async fn services_wait_for_nats() {
    let lane = Lane::all().stopped().start().await;
    lane.nats().kill();
    lane.services().spawn().unwrap();
    for replica in lane.services().all() {
        assert_alive_but_not_ready(&replica).await;
    }

    lane.nats().start_all().await.unwrap();
    for replica in lane.services().all() {
        replica.ready().await.unwrap();
    }
    assert_all_work(&lane).await;
}

#[tokio::test]
async fn services_wait_for_the_api_server() {
    let lane = Lane::all().stopped().start().await;
    let outage = lane.proxy.partition("");
    lane.services().spawn().unwrap();
    lane.replica(Service::Scheduler).ready().await.unwrap();
    for service in [Service::Tracker, Service::Cleaner] {
        assert_alive_but_not_ready(&lane.replica(service)).await;
    }

    outage.release();
    for replica in lane.services().all() {
        replica.ready().await.unwrap();
    }
    assert_all_work(&lane).await;
}

#[tokio::test]
async fn sigterm_stops_each_service_cleanly_and_its_lease_goes() {
    let lane = Lane::all().start().await;
    lane.create(job("a").completions(2)).await;
    let pod = lane.wait_pod("a").await;
    let leases =
        async || lane.api::<Lease>().list(&ListParams::default()).await.unwrap().items.len();
    assert_eq!(leases().await, 2);

    for replica in lane.services().all() {
        assert_eq!(replica.terminate().await.unwrap().code(), Some(0), "{}", replica.name());
    }
    assert_eq!(leases().await, 0);

    lane.succeed(&pod).await;
    lane.services().start().await.unwrap();
    lane.succeed(&lane.wait_pod("a").await).await;
    assert_eq!(lane.wait_complete("a").await.succeeded(), 2);
}

#[tokio::test]
async fn sigterm_stops_a_service_that_is_still_waiting_for_its_servers() {
    let lane = Lane::all().stopped().start().await;
    lane.nats().kill();
    lane.proxy.on(Match::any(), Action::Hold);
    lane.services().spawn().unwrap();
    for replica in lane.services().all() {
        replica.healthy().await.unwrap();
        assert_eq!(replica.terminate().await.unwrap().code(), Some(0), "{}", replica.name());
    }
}

#[tokio::test]
async fn each_service_logs_json_and_serves_its_metrics() {
    let lane = Lane::all().env("JOBWRIGHT_LOG_FORMAT", "json").start().await;
    assert_all_work(&lane).await;
    for replica in lane.services().all() {
        assert_eq!(replica.metrics().await.unwrap().count("jobwright_build_info", &[]), 1);
        replica.terminate().await.unwrap();
        let lines: Vec<Value> =
            replica.log().lines().map(|line| serde_json::from_str(line).must(line)).collect();
        assert!(!lines.is_empty());
        assert!(
            lines.iter().all(|line| line["level"].is_string() && line["message"].is_string()),
            "{lines:?}"
        );
    }
}

#[tokio::test]
async fn bad_settings_stop_each_service_with_the_key_s_name() {
    let lane = Lane::all().stopped().start().await;
    for replica in lane.services().all() {
        replica.env("JOBWRIGHT_CONFIG", "settings.toml");
        for (file, variable, key) in [
            ("nats_uri = 'x'", "info", "nats_uri"),
            ("nats_ca_file = ['a']", "info", "nats_ca_file"),
            ("", "loud", "log_level"),
        ] {
            fs::write(replica.dir().join("settings.toml"), file).unwrap();
            let earlier = replica.log().len();
            replica.env("JOBWRIGHT_LOG_LEVEL", variable).spawn().unwrap();
            assert_eq!(replica.wait().await.unwrap().code(), Some(2), "{key}");
            assert!(replica.log()[earlier..].contains(key), "no word of {key}");
        }
    }
}

#[tokio::test]
async fn each_service_explains_its_settings() {
    let binaries = Binaries::get(Profile::Test).await.unwrap();
    for service in Service::ALL {
        let process = Process::new("help", binaries.path(service.name()).unwrap()).unwrap();
        process.args(["--help"]).spawn().unwrap();
        assert!(process.wait().await.unwrap().success());
        let help = process.log();
        assert!(
            ["--config", "--nats-url", "--http-addr"].iter().all(|flag| help.contains(flag)),
            "{help}"
        );
    }
}

#[tokio::test]
async fn an_undecodable_message_is_logged_counted_and_skipped() {
    let lane = Lane::all().start().await;
    let nats = lane.nats_client().await;
    for (service, subject) in [
        (Service::Tracker, "jobwright.v1.retry.scheduled.ns.uid"),
        (Service::Scheduler, "jobwright.v1.retry.wanted.ns.uid"),
        (Service::Cleaner, "jobwright.v1.job.finished.neither.ns.name.uid"),
    ] {
        let replica = lane.replica(service);
        eventually(&format!("{} to count a bad message", replica.name()), async || {
            nats.publish(subject, "{not json".into()).await.unwrap();
            let metrics = replica.metrics().await.unwrap();
            let counted =
                metrics.count("jobwright_bus_messages_total", &[("result", "undecodable")]);
            if counted > 0 && replica.log().contains(subject) {
                Ok(())
            } else {
                Err(format!("{counted} counted"))
            }
        })
        .await;
    }
    assert_all_work(&lane).await;
}

#[tokio::test]
async fn an_undecodable_object_is_logged_counted_and_skipped() {
    let lane = Lane::all().stopped().start().await;
    lane.proxy.rewrite("jobs", |job| {
        if job["metadata"]["name"].as_str().is_some_and(|name| name.starts_with("garbled")) {
            job["spec"]["ttlSecondsAfterFinished"] = json!("soon");
            job["spec"]["parallelism"] = json!("many");
        }
    });
    lane.create(job("garbled-in-the-list")).await;
    lane.services().start().await.unwrap();
    lane.create(job("garbled-in-the-watch")).await;

    assert_all_work(&lane).await;
    for service in [Service::Tracker, Service::Cleaner] {
        let replica = lane.replica(service);
        wait_for_count(&replica, "jobwright_undecodable_objects_total", &[]).await;
        for name in ["garbled-in-the-list", "garbled-in-the-watch"] {
            assert!(replica.log().contains(name), "{} does not name {name}", replica.name());
            assert!(lane.pods(name).await.is_empty());
        }
    }
}
