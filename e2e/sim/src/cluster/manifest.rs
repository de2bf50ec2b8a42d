//! Random Jobs of every kind, decoded as the tracker would decode them.

use jobwright_core::{
    Job,
    pod::{Labels, WATCHED_LABEL},
};
use jobwright_model::{CONTROLLER, Memory, Scope, Uid};
use serde_json::{Value, json};

use super::{DISRUPTED, FAIL_INDEX_CODE, FAIL_JOB_CODE, IGNORED_CODE};
use crate::{
    dice::Dice,
    scenario::{NAMESPACES, Scenario, annotations},
    time::{Millis, stored},
};

/// A pod has one label, which its Job selects: the [`WATCHED_LABEL`], or this one.
pub(crate) const OWN_LABEL: &str = "app";

/// The limit of the templates' one container. Its request is half of that.
pub(crate) const TEMPLATE_MEMORY: Memory = Memory(100 << 20);

/// A Job, and its pods' labels.
pub(super) fn draw(uid: &Uid, now: Millis, scenario: &Scenario, dice: &mut Dice) -> (Job, Labels) {
    // Few names, so that they are reused.
    let name = dice.pick(&["a", "b", "c"]);
    // A manual selector takes in what an earlier Job of the name has left.
    let manual = (dice.pick(&[OWN_LABEL, OWN_LABEL, WATCHED_LABEL]), name);
    let (key, label) = if dice.chance(22) { manual } else { (WATCHED_LABEL, uid.as_str()) };
    let policies = [
        (15, ("pending-timeout", "2s")),
        (15, ("prune-succeeded-pods", "true")),
        (15, ("backoff-skip-ignored", "true")),
        (15, ("backoff-jitter", "0.5")),
        (15, ("backoff-base", "2s")),
        (25, ("oom-memory-factor", "2")),
        (25, ("oom-memory-max", "1Gi")),
        (20, ("avoid-failed-nodes", "true")),
        (20, ("ignore-disruptions", "true")),
        (20, ("lost-pod-timeout", dice.pick(&["0s", "2s", "never"]))),
    ];
    let mut policies: Vec<_> = policies
        .into_iter()
        .filter_map(|(percent, pair)| dice.chance(percent).then_some(pair))
        .collect();
    let mut spec = draw_work(dice);
    if spec["completionMode"] == "Indexed"
        && spec["completions"].as_u64() > Some(2)
        && dice.chance(25)
    {
        let list = dice.pick(&["1", "0,2", "0-2"]);
        policies.push(("only-indexes", list));
        // One that the other indexes meet would stop the Job for good.
        if !spec["successPolicy"].is_null() {
            let needs_a_listed_one = json!({ "rules": [{ "succeededIndexes": "1" }] });
            spec["successPolicy"] = if list == "0,2" { Value::Null } else { needs_a_listed_one };
        }
    }
    spec["selector"] = json!({ "matchLabels": { key: label } });
    spec["template"]["metadata"] = json!({ "labels": { key: label } });
    // So large that a tracker does not keep it.
    if dice.chance(3) {
        spec["template"]["spec"]["containers"][0]["args"] = json!(["x".repeat(70_000)]);
    }
    spec["managedBy"] = match dice.number(0..=19) {
        0 => json!("example.com/other"),
        1 => Value::Null,
        2..=10 if scenario.scope == Scope::All => Value::Null,
        _ => json!(CONTROLLER),
    };
    let manifest = json!({
        "metadata": {
            "namespace": NAMESPACES[usize::from(dice.chance(25))],
            "name": name,
            "uid": uid,
            "resourceVersion": "0",
            "generation": 1,
            "creationTimestamp": stored(now),
            "annotations": annotations(&policies),
        },
        "spec": spec,
    });
    let job = serde_json::from_str(&manifest.to_string()).expect("the manifest is well formed");
    (job, [(key, label)].into_iter().collect())
}

fn draw_work(dice: &mut Dice) -> Value {
    let completions = if dice.chance(3) { 0 } else { dice.number(1..=6) };
    let mut spec = json!({
        "parallelism": if dice.chance(3) { 0 } else { dice.number(1..=4) },
        "completions": completions,
        "backoffLimit": dice.pick(&[0, 1, 3, 6, 6]),
        "suspend": dice.chance(8),
        "activeDeadlineSeconds": dice.chance(15).then(|| dice.number(1..=20)),
        "ttlSecondsAfterFinished": dice.chance(45).then(|| dice.pick(&[0, 0, 2, 15])),
    });
    let kind = dice.number(0..=9);
    let (indexed, per_index) = (kind >= 5, kind >= 7);
    if kind == 0 {
        spec["completions"] = Value::Null;
    }
    if indexed {
        spec["completionMode"] = json!("Indexed");
        if dice.chance(30) {
            spec["parallelism"] = json!(completions);
        }
        if completions > 1 && dice.chance(25) {
            let rules = [json!({ "succeededCount": 2 }), json!({ "succeededIndexes": "1" })];
            spec["successPolicy"] = json!({ "rules": [rules[dice.pick(&[0, 1])]] });
        }
    }
    if per_index {
        spec["backoffLimitPerIndex"] = json!(dice.number(0..=2));
        spec["backoffLimit"] = json!(dice.pick(&[4, i32::MAX, i32::MAX]));
        spec["maxFailedIndexes"] = json!(dice.chance(30).then(|| dice.number(0..=1)));
    }
    let restart_policy = if !per_index && dice.chance(12) { "OnFailure" } else { "Never" };
    let (limit, request) = (TEMPLATE_MEMORY, Memory(TEMPLATE_MEMORY.0 / 2));
    let resources = json!({ "limits": { "memory": limit }, "requests": { "memory": request } });
    let containers = json!([{ "name": "main", "resources": resources }]);
    spec["template"] =
        json!({ "spec": { "restartPolicy": restart_policy, "containers": containers } });
    if restart_policy == "Never" && dice.chance(35) {
        let on = |action, code| json!({ "action": action, "onExitCodes": { "operator": "In", "values": [code] } });
        spec["podFailurePolicy"] = json!({ "rules": [
            { "action": "Ignore", "onPodConditions": [{ "type": DISRUPTED }] },
            on("Ignore", IGNORED_CODE),
            on("FailJob", FAIL_JOB_CODE),
            on(if per_index { "FailIndex" } else { "Count" }, FAIL_INDEX_CODE),
        ] });
    } else if dice.chance(25) {
        spec["podReplacementPolicy"] = json!("Failed");
    }
    spec
}
