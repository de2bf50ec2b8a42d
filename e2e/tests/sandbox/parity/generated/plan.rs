//! Random, valid Job specs.

use jobwright_e2e::*;
use rand::{RngExt, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::parity::support::{on_disruption, on_exit};

/// The exit codes with which pods fail by themselves.
pub const EXIT_CODES: [i32; 3] = [1, 2, 3];
/// The exit code of a pod that its controller deleted. No `FailJob` rule matches it, since the
/// controllers differ there on purpose.
pub const SIGTERM: i32 = 143;

const BACKOFF_LIMITS: [i32; 7] = [0, 1, 2, 4, 6, 20, 20];
const CONTAINERS: [&str; 2] = ["main", "init"];

/// A Job's spec.
pub struct Plan {
    spec: Value,
    restarts_on_failure: bool,
}

impl Plan {
    pub fn draw(random: &mut ChaCha8Rng) -> Self {
        let mut spec = json!({
            "parallelism": random.random_range(1..=4),
            "backoffLimit": BACKOFF_LIMITS.choose(random),
            "suspend": random.random_bool(0.1),
        });
        let (completions, indexed) = (random.random_range(1..=6), random.random_bool(0.55));
        if indexed || random.random_bool(0.7) {
            spec["completions"] = json!(completions);
        }
        let restarts_on_failure = random.random_bool(0.15);
        let per_index = indexed && !restarts_on_failure && random.random_bool(0.5);
        if indexed {
            spec["completionMode"] = json!("Indexed");
        }
        if per_index {
            spec["backoffLimitPerIndex"] = json!(random.random_range(0..=2));
            if random.random_bool(0.7) {
                spec["backoffLimit"] = Value::Null;
            }
            if random.random_bool(0.4) {
                spec["maxFailedIndexes"] = json!(random.random_range(0..=1));
            }
        }
        if indexed && random.random_bool(0.3) {
            let rules = (0..random.random_range(1..=2)).map(|_| success_rule(random, completions));
            spec["successPolicy"] = json!({"rules": rules.collect::<Value>()});
        }
        if !restarts_on_failure && random.random_bool(0.45) {
            let rules = (0..random.random_range(1..=3)).map(|_| failure_rule(random, per_index));
            spec["podFailurePolicy"] = json!({"rules": rules.collect::<Value>()});
        } else if random.random_bool(0.3) {
            spec["podReplacementPolicy"] = json!("Failed");
        }
        Self { spec, restarts_on_failure }
    }

    pub fn job(&self, name: &str) -> JobBuilder {
        let job = job(name).init_container().spec(self.spec.clone());
        if self.restarts_on_failure { job.restart_on_failure() } else { job }
    }
}

fn success_rule(random: &mut ChaCha8Rng, completions: i32) -> Value {
    let mut indexes: Vec<_> = (1..completions).filter(|_| random.random_bool(0.5)).collect();
    if indexes.is_empty() {
        indexes.push(0);
    }
    let listed = indexes.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    match random.random_range(0..3) {
        0 => json!({"succeededIndexes": listed}),
        1 => json!({"succeededCount": random.random_range(1..=completions)}),
        _ => {
            let count = random.random_range(1..=indexes.len());
            json!({"succeededIndexes": listed, "succeededCount": count})
        }
    }
}

fn failure_rule(random: &mut ChaCha8Rng, per_index: bool) -> Value {
    let actions = ["Ignore", "Ignore", "Count", "FailJob", "FailIndex"];
    let action = actions[..if per_index { 5 } else { 4 }].choose(random).unwrap();
    let code = *EXIT_CODES.choose(random).unwrap();
    let mut rule = on_exit(action, &[code]);
    match random.random_range(0..5) {
        0 | 1 => return on_disruption(action),
        2 => rule["onExitCodes"] = json!({"operator": "NotIn", "values": [code, SIGTERM]}),
        3 => rule["onExitCodes"]["containerName"] = json!(CONTAINERS.choose(random)),
        _ => {}
    }
    rule
}
