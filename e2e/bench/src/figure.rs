//! What a run yields, and the names of the figures that targets refer to.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub const FIRST_POD: &str = "Job created → its first pod";
pub const COMPLETION: &str = "pod ends → Job Complete";
pub const DURATION: &str = "time";
pub const RATE: &str = "rate";
pub const OBJECT_WRITES: &str = "pod and Job writes";
pub const WRITES: &str = "all writes";
pub const CPU: &str = "controller CPU";
pub const MEMORY: &str = "resident memory";
pub const MEMORY_PER_POD: &str = "memory above idle";
pub const ADDED: &str = "added by the webhook";
pub const NEWEST: &str = "one Namespace's newest 50";
pub const NIGHTLY: &str = "one CronJob's last 30";
pub const TOLD: &str = "pod fails → receiver told";
pub const LIST_PAGE: &str = "the list";
pub const JOB_PAGE: &str = "the largest Job";
pub const RELISTS: &str = "lists of Jobs or pods for 50 open pages";
pub const START: &str = "start → first pod";
pub const SERVER_CPU: &str = "API server CPU";
pub const THREE_OVER_ONE: &str = "rate with three trackers ÷ with one";
pub const GROWTH: &str = "cost with most pods ÷ with fewest";

pub const KIB: f64 = 1024.0;
pub const MIB: f64 = KIB * KIB;

/// One measured number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub name: String,
    pub unit: String,
    pub value: f64,
}

impl Figure {
    pub fn new(name: impl Into<String>, value: f64, unit: impl Into<String>) -> Self {
        Self { name: name.into(), unit: unit.into(), value }
    }
}

/// The result of a run that went through.
pub struct Measured {
    /// What was run, with its actual size.
    pub description: String,
    pub figures: Vec<Figure>,
}

impl Measured {
    pub fn value(&self, name: &str) -> Result<f64> {
        let figure = self.figures.iter().find(|figure| figure.name == name);
        Ok(figure.with_context(|| format!("there is no figure {name}"))?.value)
    }
}

#[expect(clippy::cast_precision_loss, reason = "counts here are far below 2^52")]
pub fn float(count: u64) -> f64 {
    count as f64
}
