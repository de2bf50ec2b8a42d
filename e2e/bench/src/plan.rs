//! Which workloads run against which controllers, how often and how large.

use std::{collections::BTreeSet, fmt, num::NonZeroU32, str::FromStr};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// What the controllers are asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// From a Job to its first pod, and from that pod's end to Complete
    Latency,
    /// 30 completions, one after another
    Serial,
    /// 1,000 one-pod Jobs at once
    Burst,
    /// The same, with pods that take 50 ms
    #[value(name = "burst-50ms")]
    #[serde(rename = "burst-50ms")]
    Burst50Millis,
    /// The same, with pods that take a second
    #[value(name = "burst-1s")]
    #[serde(rename = "burst-1s")]
    Burst1Second,
    /// One Indexed Job of 3,000 pods
    Indexed,
    /// 10,000 live pods in 100 Jobs
    Memory,
    /// Pods that take seconds and pass through Ready
    Ready,
    /// Both controllers held to 50 requests a second
    Throttled,
    /// 5,000 Jobs that expire at once
    Expiry,
    /// Small Jobs beside a huge one
    Neighbour,
    /// A start among 20,000 finished Jobs and 20,000 other pods
    Startup,
    /// One tracker and three
    Replicas,
    /// What the tracker spends on pods that belong to no Job
    Foreign,
    /// The requests of an installation that has nothing to do
    Idle,
    /// A start from a made-up API server, at the usual size and at ten times that
    Feed,
    /// Memory before, during and after waves of short-lived Jobs
    Churn,
    /// What the webhook adds to the creation of a Job
    Claim,
    /// Lookups in job-archive among 300,000 records
    Archive,
    /// From a pod's failure to the message about its Job
    Notify,
    /// The largest web pages, and 50 that stay open
    Console,
    /// The cost of one pod event, with no API server
    Core,
}

/// A controller and its settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    /// The three services and NATS, with default settings and scope all
    Jobwright,
    /// The built-in controller with 5,000 QPS and 50 workers
    Tuned,
    /// The built-in controller with default flags
    Default,
}

/// A factor on the size of every workload.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale(pub f64);

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// Latency, serial, the bursts, indexed and memory
    Targets,
    /// The others
    Extras,
    /// Both
    All,
}

/// The user's choice of runs.
#[derive(clap::Args)]
pub struct Selection {
    /// The set of workloads to run
    #[arg(long, default_value = "targets", conflicts_with = "workloads")]
    suite: Suite,
    /// Run these workloads instead
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Run only these controllers
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',')]
    controllers: Vec<Contender>,
    /// Runs per workload and controller; the default built-in runs once [default: 3 of the
    /// bursts, indexed, startup, replicas and core, 1 of the others]
    #[arg(long, short, value_name = "NUMBER")]
    repeats: Option<NonZeroU32>,
    /// Multiply the size of each workload by this
    #[arg(long, value_name = "FACTOR", default_value = "1")]
    pub scale: Scale,
}

impl Selection {
    pub fn workloads(&self) -> Vec<Workload> {
        let named: BTreeSet<_> = self.workloads.iter().collect();
        let chosen = |workload: &&Workload| match self.suite {
            _ if !named.is_empty() => named.contains(workload),
            Suite::Targets => workload.is_in_target_suite(),
            Suite::Extras => !workload.is_in_target_suite(),
            Suite::All => true,
        };
        Workload::value_variants().iter().filter(chosen).copied().collect()
    }

    /// One entry per run. Each round reverses the one before, so that a machine that slowly gets
    /// faster or slower favours nobody.
    pub fn order(&self, workload: Workload) -> Vec<Contender> {
        let mut round = workload.contenders().to_vec();
        round.retain(|one| self.controllers.is_empty() || self.controllers.contains(one));
        let mut order = Vec::new();
        for _ in 0..self.repeats.map_or(workload.repeats(), NonZeroU32::get) {
            order.extend(&round);
            round.retain(|contender| *contender != Contender::Default);
            round.reverse();
        }
        order
    }
}

impl Workload {
    fn is_in_target_suite(self) -> bool {
        self <= Self::Memory
    }

    fn contenders(self) -> &'static [Contender] {
        match self {
            _ if self.is_in_target_suite() => Contender::value_variants(),
            _ if self >= Self::Replicas => &[Contender::Jobwright],
            _ => &[Contender::Jobwright, Contender::Tuned],
        }
    }

    /// Rates at the machine's limit vary most from run to run.
    fn repeats(self) -> u32 {
        let varies = matches!(self, Self::Indexed | Self::Startup | Self::Replicas | Self::Core);
        if varies || self.is_burst() { 3 } else { 1 }
    }

    pub fn is_burst(self) -> bool {
        matches!(self, Self::Burst | Self::Burst50Millis | Self::Burst1Second)
    }

    /// The share that the default built-in gets, where the whole would take it minutes.
    pub fn share_for(self, contender: Contender) -> f64 {
        match self {
            _ if contender != Contender::Default => 1.0,
            _ if self.is_burst() => 0.05,
            Self::Indexed => 0.08,
            Self::Memory => 0.03,
            _ => 1.0,
        }
    }
}

impl Scale {
    /// A workload's count at this scale, never 0.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is in range")]
    pub fn of(self, count: u32) -> u32 {
        ((f64::from(count) * self.0).round() as u32).max(1)
    }

    pub fn is_full(self) -> bool {
        self == Self(1.0)
    }
}

impl FromStr for Scale {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let factor = text.parse().ok().filter(|factor| *factor > 0.0 && *factor <= 100.0);
        factor.map(Self).ok_or("expected a number above 0 and up to 100")
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Jobwright => "Jobwright",
            Self::Tuned => "tuned built-in",
            Self::Default => "default built-in",
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::{
        Contender::{Default, Jobwright, Tuned},
        *,
    };

    fn selection(flags: &str) -> Selection {
        crate::Arguments::parse_from(format!("bench {flags}").split_whitespace()).selection
    }

    #[test]
    fn rounds_alternate_and_the_default_built_in_runs_once() {
        assert_eq!(
            selection("").order(Workload::Burst),
            [Jobwright, Tuned, Default, Tuned, Jobwright, Jobwright, Tuned]
        );
    }

    #[test]
    fn a_controller_runs_only_if_it_is_chosen_and_the_workload_applies() {
        let selection = selection("--controllers tuned --repeats 2");
        assert_eq!(selection.order(Workload::Serial), [Tuned, Tuned]);
        assert_eq!(selection.order(Workload::Core), []);
    }

    #[test]
    fn the_two_suites_make_up_all_workloads() {
        let both = [selection("").workloads(), selection("--suite extras").workloads()].concat();
        assert_eq!(both, Workload::value_variants());
    }

    #[test]
    fn a_scale_must_be_a_positive_number_and_leaves_something_to_do() {
        for text in ["0", "-1", "NaN", "inf", "half"] {
            assert!(text.parse::<Scale>().is_err(), "{text}");
        }
        assert_eq!([Scale(0.5).of(30), Scale(0.001).of(30)], [15, 1]);
    }
}
