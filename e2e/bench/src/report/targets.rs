//! What Jobwright must reach, and what it aims for beyond that.

use std::fmt;

use serde::Serialize;

use crate::{figure, plan::Workload};

/// A limit on Jobwright's median, or on its ratio to the tuned built-in's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
    RatioAtMost(f64),
    RatioAtLeast(f64),
    /// The ratio is at most one over this.
    TimesLess(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub bound: Bound,
    /// `None` if a run that it needs is missing or failed.
    pub met: Option<bool>,
}

/// A figure's target and its aim.
pub fn of(workload: Workload, name: &str) -> [Option<Bound>; 2] {
    use Bound::{AtLeast, AtMost, RatioAtLeast, RatioAtMost, TimesLess};
    match (workload, name) {
        (Workload::Latency, figure::COMPLETION) => [Some(TimesLess(35.0)), Some(TimesLess(50.0))],
        (Workload::Latency, figure::FIRST_POD) | (Workload::Startup, figure::SERVER_CPU) => {
            [Some(RatioAtMost(1.0)), None]
        }
        (Workload::Serial, figure::DURATION) => [Some(TimesLess(15.0)), Some(TimesLess(40.0))],
        (_, figure::RATE) if workload.is_burst() => {
            [Some(RatioAtLeast(1.2)), Some(RatioAtLeast(1.5))]
        }
        (Workload::Startup, figure::START) => [Some(RatioAtMost(0.5)), Some(RatioAtMost(0.2))],
        (Workload::Replicas, figure::THREE_OVER_ONE) => [Some(AtLeast(0.95)), None],
        (Workload::Burst, figure::OBJECT_WRITES) | (Workload::Claim, figure::ADDED) => {
            [Some(AtMost(5.0)), None]
        }
        (Workload::Indexed, figure::RATE) => [Some(RatioAtLeast(1.0)), Some(RatioAtLeast(1.2))],
        (Workload::Indexed, figure::WRITES) => [Some(RatioAtMost(1.05)), None],
        (Workload::Indexed, figure::CPU) => [Some(RatioAtMost(0.45)), Some(TimesLess(3.0))],
        (Workload::Memory, figure::MEMORY) => [Some(RatioAtMost(0.35)), None],
        (Workload::Memory, figure::MEMORY_PER_POD) => [None, Some(AtMost(1.0))],
        (Workload::Archive, figure::NEWEST | figure::NIGHTLY) => [Some(AtMost(200.0)), None],
        (Workload::Archive, figure::MEMORY) => [Some(AtMost(100.0)), None],
        (Workload::Notify, figure::TOLD)
        | (Workload::Console, figure::LIST_PAGE | figure::JOB_PAGE) => [Some(AtMost(1000.0)), None],
        (Workload::Console, figure::RELISTS) => [Some(AtMost(0.0)), None],
        (Workload::Core, figure::GROWTH) => [None, Some(AtMost(2.0))],
        _ => [None, None],
    }
}

impl Bound {
    pub fn judge(self, value: Option<f64>, ratio: Option<f64>) -> Verdict {
        let met = match self {
            Self::AtMost(limit) => value.map(|value| value <= limit),
            Self::AtLeast(limit) => value.map(|value| value >= limit),
            Self::RatioAtMost(limit) => ratio.map(|ratio| ratio <= limit),
            Self::RatioAtLeast(limit) => ratio.map(|ratio| ratio >= limit),
            Self::TimesLess(factor) => ratio.map(|ratio| ratio <= factor.recip()),
        };
        Verdict { bound: self, met }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.bound {
            Bound::AtMost(limit) => write!(f, "≤ {limit}"),
            Bound::AtLeast(limit) => write!(f, "≥ {limit}"),
            Bound::RatioAtMost(limit) => write!(f, "ratio ≤ {limit}"),
            Bound::RatioAtLeast(limit) => write!(f, "ratio ≥ {limit}"),
            Bound::TimesLess(factor) => write!(f, "ratio ≤ 1/{factor}"),
        }?;
        f.write_str(match self.met {
            Some(true) => ": met",
            Some(false) => ": MISSED",
            None => ": not judged",
        })
    }
}
