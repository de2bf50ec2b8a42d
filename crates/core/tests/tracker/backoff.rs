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

#[test]
fn an_answer_from_before_the_backoff_was_lengthened_starts_nothing_early() {
    let mut script = Script::new(&json!({}));
    script.answer_all();
    script.end(0, 1);
    script.run_for(100);
    let outdated = script.asked();
    script.edit_job(
        &json!({ "metadata": { "annotations": { "jobwright.dev/backoff-base": "1m" } } }),
    );
    script.run_for(100);
    script.grant(&outdated);
    script.run_for(59_000);
    assert_eq!(script.created.len(), 1);
    script.run_for(2000);
    assert_eq!(script.created.len(), 2);
}

#[test]
fn a_pod_that_timed_out_failed_when_it_was_deleted_even_after_a_restart() {
    let rule = json!({ "action": "FailJob", "onExitCodes": { "operator": "In", "values": [137] } });
    let mut script = Script::new(&json!({ "podFailurePolicy": { "rules": [rule] } }));
    script.edit_job(
        &json!({ "metadata": { "annotations": { "jobwright.dev/pending-timeout": "5m" } } }),
    );
    script.answer_all();
    let (name, began) = (script.created[0].clone(), script.now);
    let unready = json!({ "type": "Ready", "status": "False", "lastTransitionTime": began });
    script.edit_pod(
        &name,
        &json!({ "spec": { "nodeName": "n" }, "status": { "conditions": [unready] } }),
    );
    script.run_for(301_000);

    let unknown = json!({ "name": "main", "state": { "terminated": { "exitCode": 137, "finishedAt": null } } });
    script.edit_pod(
        &name,
        &json!({ "status": { "phase": "Failed", "containerStatuses": [unknown] } }),
    );
    script.restart();
    script.run_for(1000);
    assert_eq!((script.finished(), script.stored().status.failed), (None, 1));
    assert!(script.asked().failed_at.duration_since(began).as_secs() >= 300);
}
