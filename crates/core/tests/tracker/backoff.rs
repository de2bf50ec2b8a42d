use std::time::Duration;

use jobwright_core::{Incident, Notice};
use jobwright_events::{RetryScheduled, RetryTurn};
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

#[test]
fn a_silent_scheduler_delays_a_retry_by_the_fallback_and_no_less() {
    for bus_up in [true, false] {
        let mut script = after_one_failure().with_retry_fallback(5);
        script.tracker.on_bus(bus_up, script.now);
        script.run_for(14_999);
        assert_eq!(script.created.len(), 1);
        script.run_for(1);
        assert_eq!(
            (script.created.len(), script.events("RetryFallback"), script.events("RetryDelayed")),
            (2, 1, 0)
        );
        assert_eq!(script.tracker.take_incidents(), [Incident::RetryFallback(script.stored().id)]);
    }
}

#[test]
fn a_scheduler_that_rations_a_retry_is_waited_for_as_long_as_it_answers() {
    let mut script = after_one_failure().with_retry_fallback(1);
    let wanted = script.asked();
    let queued = RetryScheduled { not_before: wanted.earliest(), retry: wanted.retry };
    for _ in 0..120 {
        script.tracker.on_scheduled(&queued, script.now);
        script.run_for(500);
    }
    assert_eq!(script.created.len(), 1);
    script.run_for(3000);
    assert_eq!(script.created.len(), 2);
}

#[test]
fn retries_without_a_scheduler_leave_at_a_bounded_rate() {
    let spec = json!({ "completionMode": "Indexed", "completions": 100, "parallelism": 100, "backoffLimitPerIndex": 1 });
    let mut script = Script::new(&spec).with_retry_fallback(5);
    script.answer_all();
    (0..100).for_each(|pod| script.end(pod, 1));
    script.run_for(17_500);
    assert_eq!(script.created.len(), 130);
    script.run_for(7000);
    assert_eq!(script.created.len(), 200);
}

#[test]
fn a_finish_time_in_the_future_counts_from_when_it_was_seen() {
    let per_index = json!({ "completionMode": "Indexed", "backoffLimitPerIndex": 1 });
    for (spec, time) in [(json!({}), "2028-01-15T08:00:00Z"), (per_index, "9999-12-31T23:59:59Z")] {
        let mut script = Script::new(&spec);
        script.answer_all();
        let containers = json!([{ "name": "main", "state": { "terminated": { "exitCode": 1, "finishedAt": time } } }]);
        let status = json!({ "status": { "phase": "Failed", "containerStatuses": containers } });
        script.edit_pod(&script.created[0].clone(), &status);
        let seen = script.now;
        script.run_for(3000);
        assert_eq!(script.asked().failed_at, seen);
    }
}

#[test]
fn a_stored_failure_in_the_future_counts_from_when_it_was_read() {
    let mut script = after_one_failure();
    let state = script.stored().state_text.unwrap().replace("2027-", "2029-");
    script.edit_job_unseen(
        &json!({ "metadata": { "annotations": { "state.jobwright.dev/v1": state } } }),
    );
    script.now += Duration::from_secs(3);
    script.restart();
    script.answer_all();
    assert_eq!(script.asked().failed_at, script.now);
}

#[test]
fn a_job_s_first_timer_says_what_it_waits_for() {
    let mut script = Script::new(&json!({ "activeDeadlineSeconds": 600 }));
    let timer = |script: &Script| script.tracker.timer_of(&script.stored().id).unwrap().1;
    script.run_for(2000);
    assert_eq!(timer(&script), jobwright_core::Timer::Deadline);
    script.end(0, 1);
    script.run_for(2000);
    assert_eq!(timer(&script), jobwright_core::Timer::Backoff);
}

#[test]
fn a_retry_that_is_told_its_turn_is_not_asked_about_before_then() {
    let mut script = Script::new(&json!({}));
    script.answer_all();
    script.end(0, 1);
    script.run_for(11_000);
    let wanted = script.asked();
    let scheduled = RetryScheduled { retry: wanted.retry.clone(), not_before: wanted.earliest() };
    let turn = RetryTurn::new(scheduled, Some(script.now + Duration::from_secs(90)));
    script.tracker.on_turn(&turn, script.now);
    script.notices.clear();
    let asked =
        |script: &Script| script.notices.iter().any(|it| matches!(it, Notice::RetryWanted(_)));
    script.run_for(90_000);
    assert!(!asked(&script));
    script.run_for(500);
    assert!(asked(&script));
}
