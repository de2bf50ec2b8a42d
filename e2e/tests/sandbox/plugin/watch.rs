//! `watch` in a pipe.

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader, Lines},
    process::{Child, ChildStdout},
    time::timeout,
};

use super::*;

struct Watcher {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Watcher {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    async fn until(&mut self, words: &str) -> String {
        read_until(&mut self.lines, words).await
    }

    async fn code(mut self) -> Option<i32> {
        timeout(PATIENCE, self.child.wait()).await.must("see it end").unwrap().code()
    }
}

async fn read_until(lines: &mut Lines<BufReader<impl AsyncRead + Unpin>>, words: &str) -> String {
    loop {
        let line = timeout(PATIENCE, lines.next_line()).await.must(&format!("read {words:?}"));
        let line = line.unwrap().unwrap_or_else(|| panic!("the output ended before {words:?}"));
        assert!(!line.contains(char::is_control), "{line:?}");
        if line.contains(words) {
            return line;
        }
    }
}

#[tokio::test]
async fn each_change_is_a_line_and_success_exits_with_0_even_under_a_ttl_of_0() {
    let lane = Lane::claimed().start().await;
    lane.create(job("pi").indexed(2).parallelism(2).ttl(0)).await;
    let mut text = Watcher::start(&mut plugin(&lane, "watch pi").await);
    let mut data = Watcher::start(&mut plugin(&lane, "watch pi -o json").await);
    text.until("pi: Running, 0/2 succeeded, 2 active").await;
    data.until("Running").await;

    let pods = lane.wait_active("pi", 2).await;
    // A rate needs a second to be measured over.
    tokio::time::sleep(secs(1)).await;
    lane.succeed(&pods[1]).await;
    assert!(text.until("1/2 succeeded").await.ends_with(" left"));
    let half: Value = serde_json::from_str(&data.until(r#""succeeded":1"#).await).unwrap();
    assert_eq!(half["completedIndexes"], "1");
    assert!(half["perSecond"].as_f64().unwrap() > 0.0 && half["secondsLeft"].is_u64(), "{half}");
    lane.succeed(&pods[0]).await;

    text.until("pi: Succeeded, 2/2").await;
    assert_eq!((text.code().await, data.code().await), (Some(0), Some(0)));
}

#[tokio::test]
async fn a_job_that_fails_is_deleted_or_never_was_exits_with_1() {
    let lane = Lane::claimed().start().await;
    lane.create(job("fails").backoff_limit(0)).await;
    lane.create(job("goes")).await;
    let mut fails = Watcher::start(&mut plugin(&lane, "watch fails").await);
    let mut goes = Watcher::start(&mut plugin(&lane, "watch goes").await);
    fails.until("Running").await;
    goes.until("Running").await;

    lane.fail(&lane.wait_pod("fails").await, 1).await;
    lane.delete("goes", PropagationPolicy::Background).await;

    fails.until("Failed (BackoffLimitExceeded)").await;
    goes.until("Deleted").await;
    assert_eq!((fails.code().await, goes.code().await), (Some(1), Some(1)));
    run(&lane, "watch fails -o yaml").await.expect(1, &["---\n", "state: Failed"]);
    run(&lane, "watch goes").await.expect(1, &["Error from server (NotFound)"]);
}

#[tokio::test]
async fn without_a_name_it_follows_the_selected_jobs_through_an_outage_until_its_reader_leaves() {
    let lane = Lane::claimed().start().await;
    let mut command = plugin(&lane, "watch -l team=ml").await;
    let mut all =
        Watcher::start(command.env("KUBECONFIG", lane.proxy.kubeconfig("plugin").unwrap()));
    let mut notes = BufReader::new(all.child.stderr.take().unwrap()).lines();
    lane.create(job("other")).await;
    lane.create(job("first").label("team", "ml")).await;
    assert!(all.until("").await.contains("/first: "));

    let outage = lane.proxy.partition("plugin");
    read_until(&mut notes, "Out of date").await;
    lane.succeed(&lane.wait_pod("first").await).await;
    outage.release();
    all.until("first: Succeeded").await;

    let Watcher { mut child, lines } = all;
    drop(lines);
    lane.create(job("second").label("team", "ml")).await;
    assert!(timeout(PATIENCE, child.wait()).await.unwrap().unwrap().success());
}

#[tokio::test]
async fn a_user_who_may_not_watch_is_told_instead_of_left_waiting() {
    let lane = Lane::claimed().stopped().start().await;
    grant(&lane, "ann", "get,list", "jobs").await;
    wait_json(&lane, "explain --as ann", Value::is_array).await;
    run(&lane, "watch --as ann").await.expect(1, &["you may not watch Jobs"]);
    run(&lane, "watch --as bob").await.expect(1, &["Error from server (Forbidden)"]);
}
