use std::time::Duration;

use serde_json::json;

use crate::script::Script;

fn after_one_failure() -> Script {
    let mut script = Script::new(&json!({}));
    script.answer_all();
    script.end(0, 1);
    script.answer_all();
    script
}

#[test]
fn status_is_current_while_the_retry_waits_for_a_scheduler() {
    let mut script = after_one_failure();
    assert_eq!(script.stored().status.failed, 1);
    script.run_for(60_000);
    assert_eq!((script.created.len(), script.events("RetryDelayed")), (1, 1));
}

#[test]
fn a_scheduler_whose_clock_is_ahead_starts_nothing_early() {
    let mut script = after_one_failure();
    script.grant(&script.asked());
    script.run_for(9_999);
    assert_eq!(script.created.len(), 1);
    script.run_for(1);
    assert_eq!(script.created.len(), 2);
}

#[test]
fn an_answer_permits_nothing_after_a_later_failure() {
    let mut script = after_one_failure();
    let first = script.asked();
    script.grant(&first);
    script.run_for(10_000);
    script.end(1, 1);
    script.answer_all();
    script.grant(&first);
    script.run_for(60_000);
    assert_eq!(script.created.len(), 2);
}

#[test]
fn the_streak_outlives_the_pod_and_the_process() {
    let mut script = after_one_failure();
    let before = script.asked();
    script.remove_pod(&script.created[0].clone());
    script.notices.clear();
    script.restart();
    script.answer_all();
    assert_eq!(script.asked(), before);
}

#[test]
fn a_finish_time_cut_to_whole_seconds_does_not_shorten_the_wait() {
    let mut script = Script::new(&json!({}));
    script.run_for(900);
    script.end(0, 1);
    script.answer_all();
    assert_eq!(script.asked().earliest(), script.now + Duration::from_secs(10));
}

#[test]
fn an_index_that_waits_keeps_its_place_and_holds_up_no_other() {
    let spec = json!({ "completionMode": "Indexed", "completions": 4, "parallelism": 2, "backoffLimitPerIndex": 1 });
    let mut script = Script::new(&spec);
    script.answer_all();
    script.end(0, 1);
    script.end(1, 0);
    script.run_for(1000);
    script.grant(&script.asked());
    script.run_for(10_000);
    let indexes: Vec<_> = script.created.iter().map(|name| &name[4..5]).collect();
    assert_eq!(indexes, ["0", "1", "2", "0"]);
    assert_eq!(script.stored().status.failed, 1);
}
