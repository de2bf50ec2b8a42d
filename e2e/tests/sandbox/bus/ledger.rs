//! Writing the ledger.

use futures::FutureExt;
use jobwright_bus::{History, LedgerError, LedgerSettings, Query, StreamSummary};
use jobwright_e2e::millis;

use super::*;

async fn wait_summary(bus: &Bus, what: &str, test: impl Fn(StreamSummary) -> bool) {
    eventually(what, async || match History::new(bus).summary(Outcome::Succeeded).await {
        Ok(Some(summary)) if test(summary) => Ok(()),
        other => Err(format!("{other:?}")),
    })
    .await;
}

async fn stored_names(bus: &Bus) -> Vec<String> {
    let records = eventually("the ledger to be readable", async || {
        History::new(bus).read(&Query::default(), |_| true).await.map_err(|error| error.to_string())
    })
    .await;
    let mut names: Vec<_> = records.jobs.into_iter().map(|job| job.job.name.to_string()).collect();
    names.sort();
    names
}

#[tokio::test]
async fn racing_replicas_record_a_job_once_and_agree_on_the_totals() {
    let nats = nats().await;
    let buses = [connect(&nats).await, connect(&nats).await];
    let ledgers = buses.each_ref().map(|bus| Ledger::start(bus, &LedgerSettings::default()));
    for name in ["a", "a.b", "b"] {
        let job = record("default", name);
        let (first, second) = tokio::join!(store(&ledgers[0], &job), store(&ledgers[1], &job));
        assert!(first == Recorded::AlreadyThere || second == Recorded::AlreadyThere);
    }
    store(&ledgers[0], &JobFinished { outcome: Outcome::Failed, ..record("default", "c") }).await;
    for ledger in &ledgers {
        wait_total(ledger, Outcome::Succeeded, Some(3)).await;
        wait_total(ledger, Outcome::Failed, Some(1)).await;
    }
}

#[tokio::test]
async fn while_nats_is_down_nothing_waits_and_the_total_is_unknown() {
    let nats = Nats::stopped(NatsOptions::default()).await.unwrap();
    let bus = connect(&nats).await;
    let ledger = Ledger::start(&bus, &LedgerSettings::default());
    let job = record("default", "a");
    for _ in 0..2 {
        wait_connected(&bus, false).await;
        wait_total(&ledger, Outcome::Succeeded, None).await;
        let outcome = ledger.record(&job, secs(60)).now_or_never();
        assert!(matches!(outcome, Some(Err(LedgerError::Disconnected))), "{outcome:?}");
        assert!(!bus.publish(&record("default", "dropped"), None));

        nats.start_all().await.unwrap();
        store(&ledger, &job).await;
        wait_total(&ledger, Outcome::Succeeded, Some(1)).await;
        nats.kill();
    }
}

#[tokio::test]
async fn a_write_that_timed_out_and_landed_is_not_counted_twice() {
    let nats = nats().await;
    let ledger = Ledger::start(&connect(&nats).await, &LedgerSettings::default());
    wait_total(&ledger, Outcome::Succeeded, Some(0)).await;
    nats.node(0).freeze().unwrap();
    // The signal takes a moment to stop every thread.
    let mut jobs = 0;
    let unanswered = loop {
        jobs += 1;
        let job = record("default", &jobs.to_string());
        if ledger.record(&job, millis(100)).await.is_err() {
            break job;
        }
    };
    nats.node(0).thaw().unwrap();
    let bus = connect(&nats).await;
    store(&ledger, &unanswered).await;
    store(&ledger, &record("default", "last")).await;
    wait_summary(&bus, "one record each", |summary| summary.total == jobs + 1).await;
}

#[tokio::test]
async fn the_streams_come_back_when_nats_comes_back_empty() {
    let nats = nats().await;
    let bus = connect(&nats).await;
    let ledger = Ledger::start(&bus, &LedgerSettings::default());
    store(&ledger, &record("default", "before")).await;
    nats.restart_empty().await.unwrap();
    store(&ledger, &record("default", "after")).await;
    assert_eq!(stored_names(&bus).await, ["after"]);
}

#[tokio::test]
async fn the_total_outlives_retention_by_age_and_a_crash() {
    let nats = nats().await;
    let bus = connect(&nats).await;
    let settings =
        LedgerSettings { ledger_max_age: "1s".parse().unwrap(), ..LedgerSettings::default() };
    let ledger = Ledger::start(&bus, &settings);
    for name in ["a", "b"] {
        store(&ledger, &record("default", name)).await;
    }
    wait_summary(&bus, "the records to expire", |summary| summary.retained == 0).await;
    nats.restart().await.unwrap();
    store(&ledger, &record("default", "c")).await;
    // This one expires while NATS is down.
    nats.kill();
    tokio::time::sleep(millis(1100)).await;
    nats.start_all().await.unwrap();
    wait_summary(&bus, "the record to expire", |summary| summary.retained == 0).await;
    nats.restart().await.unwrap();
    wait_summary(&connect(&nats).await, "a total of 3", |summary| summary.total == 3).await;
}

#[tokio::test]
async fn changed_retention_applies_to_the_existing_streams_and_keeps_the_total() {
    let nats = nats().await;
    let bus = connect(&nats).await;
    let ledger = Ledger::start(&bus, &LedgerSettings::default());
    for number in 0..30 {
        let job =
            JobFinished { message: "x".repeat(60_000), ..record("default", &number.to_string()) };
        store(&ledger, &job).await;
    }
    let smaller = LedgerSettings { ledger_max_bytes: 1 << 20, ..LedgerSettings::default() };
    let ledger = Ledger::start(&bus, &smaller);
    wait_summary(&bus, "the stream to shrink", |summary| summary.bytes <= 1 << 20).await;
    assert!(stored_names(&bus).await.contains(&"29".to_owned()));
    wait_total(&ledger, Outcome::Succeeded, Some(30)).await;

    let _younger =
        Ledger::start(&bus, &LedgerSettings { ledger_max_age: "1s".parse().unwrap(), ..smaller });
    wait_summary(&bus, "the records to expire", |summary| {
        (summary.retained, summary.total) == (0, 30)
    })
    .await;
}

#[tokio::test]
async fn a_server_that_cannot_hold_the_streams_says_why() {
    let nats = nats().await;
    let settings = LedgerSettings { nats_replicas: 3, ..LedgerSettings::default() };
    let ledger = Ledger::start(&connect(&nats).await, &settings);
    eventually("a refusal that names the replicas", async || {
        match ledger.record(&record("default", "a"), secs(5)).await {
            Err(error) if error.to_string().contains("replicas") => Ok(()),
            other => Err(format!("{other:?}")),
        }
    })
    .await;
}

#[tokio::test]
async fn a_ledger_scaled_to_three_replicas_survives_the_loss_of_its_leader() {
    let nats =
        Nats::start(NatsOptions { clustered: true, ..NatsOptions::default() }).await.unwrap();
    let bus = connect(&nats).await;
    store(&Ledger::start(&bus, &LedgerSettings::default()), &record("default", "a")).await;
    let ledger =
        Ledger::start(&bus, &LedgerSettings { nats_replicas: 3, ..LedgerSettings::default() });
    let client = async_nats::connect(nats.urls()).await.unwrap();
    let leader = eventually("three current replicas", async || {
        let info = client.request("$JS.API.STREAM.INFO.JOBWRIGHT_SUCCEEDED", "".into()).await;
        let info: serde_json::Value =
            serde_json::from_slice(&info.map_err(|error| error.to_string())?.payload).unwrap();
        let cluster = &info["cluster"];
        let current = |replica: usize| cluster["replicas"][replica]["current"] == true;
        let leader = cluster["leader"].as_str().filter(|_| current(0) && current(1));
        leader.map(str::to_owned).ok_or(cluster.to_string())
    })
    .await;
    store(&ledger, &record("default", "b")).await;

    nats.nodes().find(|node| node.name() == leader).unwrap().kill();
    for name in ["a", "b"] {
        assert_eq!(store(&ledger, &record("default", name)).await, Recorded::AlreadyThere);
    }
    store(&ledger, &record("default", "c")).await;
    wait_total(&ledger, Outcome::Succeeded, Some(3)).await;
    assert_eq!(stored_names(&bus).await, ["a", "b", "c"]);
}
