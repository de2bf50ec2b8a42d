use jobwright_core::{Notice, Request};
use jobwright_model::{Change, Version};
use serde_json::json;

use crate::script::Script;

fn cached(script: &Script, uid: &str) -> Option<Version> {
    script.tracker.cached_versions().find(|(cached, _)| *cached == uid).map(|(_, version)| version)
}

#[test]
fn a_late_reply_does_not_replace_a_newer_job() {
    let mut script = Script::new(&json!({ "suspend": true }));
    let (id, write) = script.poll_one();
    let reply = script.apply(&write);
    script.edit_job(&json!({ "metadata": { "annotations": { "theirs": "kept" } } }));
    script.reply(id, reply);
    assert_eq!(cached(&script, "job-uid"), Some(script.stored().version));
}

#[test]
fn a_late_reply_does_not_revive_a_deleted_pod() {
    let mut script = Script::new(&json!({}));
    let (id, create) = script.poll_one();
    let reply = script.apply(&create);
    script.remove_pod(&script.created[0].clone());
    script.reply(id, reply);
    assert_eq!(cached(&script, "pod-00000"), None);
}

#[test]
fn another_writers_stamp_calls_for_a_list_of_the_pods_first() {
    let mut script = Script::new(&json!({}));
    script.answer_all();
    script.end(0, 0);
    let state = json!({ "uid": "job-uid", "writer": "other" }).to_string();
    script.edit_job(&json!({ "metadata": { "annotations": { "state.jobwright.dev/v1": state } } }));
    assert!(matches!(script.poll_one().1, Request::ListPods { .. }));
}

#[test]
fn a_pod_of_another_namespace_cannot_claim_a_job() {
    let mut script = Script::new(&json!({}));
    script.answer_all();
    let mut impostor = script.pods[&script.created[0]].clone();
    impostor["metadata"]["namespace"] = "other".into();
    impostor["metadata"]["uid"] = "impostor".into();
    impostor["metadata"]["finalizers"] = json!([]);
    impostor["status"] = json!({ "phase": "Running" });
    script.edit_pod("impostor", &impostor);
    script.run_for(1000);
    assert_eq!((script.stored().status.active, script.pods.len()), (1, 2));
}

#[test]
fn nothing_is_kept_of_a_deleted_job() {
    let mut script = Script::new(&json!({}));
    script.answer_all();
    script.tracker.on_job(Change::Deleted(script.stored()), script.now);
    script.answer_all();
    script.remove_pod(&script.created[0].clone());
    script.answer_all();
    assert_eq!((script.tracker.cached_versions().count(), script.tracker.next_wake()), (0, None));
}

#[test]
fn versions_that_go_back_are_reported() {
    let mut script = Script::new(&json!({}));
    script.tracker.on_job(Change::ListEnded(Version(1)), script.now);
    assert!(script.tracker.take_notices().contains(&Notice::Rewound));
}
