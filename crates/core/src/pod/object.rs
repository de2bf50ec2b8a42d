//! The values that a pod is reduced to.

use std::{cmp::Reverse, fmt, str::FromStr};

use jiff::Timestamp;
use jobwright_model::{Scope, Uid, Version, Versioned, meta::UID_LABELS};
use smol_str::SmolStr;

use crate::{remedies::Remedies, resources::Size};

/// The annotation and label that hold a pod's completion index.
pub const INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// The label by which the API server tells the pods of Jobs from all others.
pub const WATCHED_LABEL: &str = UID_LABELS[0];
pub(crate) const FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-failure-count";
pub(crate) const IGNORED_COUNT: &str = "batch.kubernetes.io/job-index-ignored-failure-count";
/// The annotation that holds a [`GateMark`].
pub const GATE_MARK: &str = "state.jobwright.dev/ungated-at";

/// A pod.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pod {
    /// Its identity.
    pub uid: Uid,
    /// Its namespace.
    pub namespace: SmolStr,
    /// Its name.
    pub name: SmolStr,
    /// Its resourceVersion.
    pub version: Version,
    /// Its controller.
    pub owner: Owner,
    /// Its labels; unknown for a pod that we have just created, which is taken to match its Job.
    pub labels: Option<Labels>,
    /// The tracking finalizers that it has.
    pub finalizers: Finalizers,
    /// Its completion index.
    pub index: Option<u32>,
    /// The failures of its index before it.
    pub failures: IndexFailures,
    /// When it was created.
    pub created_at: Timestamp,
    /// When its deletion was asked for.
    pub deleted_at: Option<Timestamp>,
    /// When it finished, by the best evidence; meaningful once it has ended or is terminating.
    pub finished_at: Timestamp,
    /// Its phase.
    pub phase: Phase,
    /// Its node.
    pub node: Option<SmolStr>,
    /// Since when it has been Ready.
    pub ready_since: Option<Timestamp>,
    /// How often its containers have restarted.
    pub restarts: Restarts,
    /// Its scheduling gates.
    pub gates: Gates,
    /// Whether it is Failed only because it was deleted before its containers had started.
    pub never_started: bool,
    /// What is wrong with it, if anything.
    pub trouble: Option<Box<Trouble>>,
}

/// A pod's controller.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Owner {
    /// It has none.
    #[default]
    Nobody,
    /// A `batch` Job.
    Job {
        /// The Job's name.
        name: SmolStr,
        /// The Job's UID.
        uid: Uid,
    },
    /// Something else.
    Other,
}

/// A pod's phase, in the order in which excess pods are removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the phases are Kubernetes' own")]
pub enum Phase {
    #[default]
    Pending,
    Unknown,
    Running,
    Succeeded,
    Failed,
}

/// The failed pods of one index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct IndexFailures {
    /// Those that count towards `backoffLimitPerIndex`.
    pub counted: u32,
    /// Those that were ignored.
    pub ignored: u32,
}

impl IndexFailures {
    /// With one more failure, ignored or not.
    pub fn and_one(self, ignored: bool) -> Self {
        Self {
            counted: self.counted.saturating_add((!ignored).into()),
            ignored: self.ignored.saturating_add(ignored.into()),
        }
    }
}

/// Container restarts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Restarts {
    /// Of all containers together.
    pub total: u32,
    pub(super) most_regular: u32,
    pub(super) most_sidecar: u32,
    /// Whether every regular container has had its first start.
    pub(super) all_started: bool,
}

/// What a pod shows of its scheduling gates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Gates {
    /// Whether it has any now.
    pub closed: bool,
    /// Whether its spec has changed since it was made, as it does when a gate is lifted.
    pub edited: bool,
    /// What we noted on it.
    pub mark: Option<GateMark>,
}

/// Kubernetes does not record when a pod's last gate was lifted, so `pending-timeout` notes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GateMark {
    /// The pod was seen behind a gate.
    NotYet,
    /// When it was first seen without one.
    At(Timestamp),
}

/// The signs that a pod has failed, is failing or cannot start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Trouble {
    /// The containers that ended with a code other than 0: regular ones, then init containers.
    pub exits: Vec<Exit>,
    /// The failure that set off the rest, unless that is the first of `exits`. It may lie before
    /// its container's last restart. See [`Self::culprit`].
    pub earlier_exit: Option<Exit>,
    /// The type and status of each condition, once the pod has failed or is terminating.
    pub conditions: Vec<(SmolStr, SmolStr)>,
    /// Why the pod as a whole failed or is waiting, such as `Evicted` or `ImagePullBackOff`.
    pub reason: Option<SmolStr>,
    /// The message that goes with that reason, abridged.
    pub message: Option<SmolStr>,
}

/// How a container failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exit {
    /// The container's name.
    pub container: SmolStr,
    /// Its exit code.
    pub code: i32,
    /// The runtime's word for it, such as `OOMKilled`.
    pub reason: Option<SmolStr>,
    /// Its termination message, abridged.
    pub message: Option<SmolStr>,
}

impl Versioned for Pod {
    fn version(&self) -> Version {
        self.version
    }
}

impl Pod {
    /// Whether its phase is final.
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it is Running, or shows that it has been.
    pub fn has_run(&self) -> bool {
        self.phase == Phase::Running || self.restarts.all_started
    }

    /// Whether the Job with this UID controls it.
    pub fn belongs_to(&self, job: &Uid) -> bool {
        matches!(&self.owner, Owner::Job { uid, .. } if uid == job)
    }

    /// Whether it is known to be beyond a watch of the pods with the [`WATCHED_LABEL`].
    pub(crate) fn is_unlabelled(&self) -> bool {
        self.labels.as_ref().is_some_and(|labels| labels.get(WATCHED_LABEL).is_none())
    }

    /// Whether a Job whose selector matches it may take it in.
    pub(crate) fn is_adoptable(&self) -> bool {
        self.owner == Owner::Nobody && self.deleted_at.is_none()
    }

    /// Whether it has a finalizer that is ours to remove in this scope.
    pub(crate) fn is_held_in(&self, scope: Scope) -> bool {
        self.finalizers.and(Finalizers::managed_in(scope)).any()
    }

    /// Sorts the pods that have the least to lose first.
    pub(crate) fn removal_order(&self) -> impl Ord + use<> {
        (
            self.node.is_some(),
            self.phase,
            self.ready_since.map(Reverse),
            Reverse((self.restarts.most_regular, self.restarts.most_sidecar)),
            Reverse(self.created_at),
        )
    }
}

/// A set of tracking finalizers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Finalizers {
    ours: bool,
    standard: bool,
}

impl Finalizers {
    /// `jobwright.dev/job-tracking`.
    pub const OURS: Self = Self { ours: true, standard: false };
    /// `batch.kubernetes.io/job-tracking`.
    pub const STANDARD: Self = Self { ours: false, standard: true };
    const NAMES: [&str; 2] = ["jobwright.dev/job-tracking", "batch.kubernetes.io/job-tracking"];

    /// Those that are ours to remove in a scope.
    pub fn managed_in(scope: Scope) -> Self {
        Self { ours: true, standard: scope == Scope::All }
    }

    pub(crate) fn among(names: &[SmolStr]) -> Self {
        let [ours, standard] = Self::NAMES.map(|wanted| names.iter().any(|name| name == wanted));
        Self { ours, standard }
    }

    /// Those in both sets.
    pub fn and(self, other: Self) -> Self {
        Self { ours: self.ours && other.ours, standard: self.standard && other.standard }
    }

    /// Whether the set has any.
    pub fn any(self) -> bool {
        self.ours || self.standard
    }

    /// Their names.
    pub fn names(self) -> Vec<&'static str> {
        let names = Self::NAMES.into_iter().zip([self.ours, self.standard]);
        names.filter_map(|(name, has)| has.then_some(name)).collect()
    }
}

/// Labels in one allocation. Neither keys nor values may contain the separators.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Labels {
    text: Box<str>,
    /// It rides here because a released `Pod` can take no new field. Like the labels, it is unknown
    /// until the pod has been read.
    pub(super) evidence: Option<Box<Evidence>>,
}

/// What only a pod that is terminating, was OOM-killed or was given a remedy has.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Evidence {
    pub(crate) grace_ends_at: Option<Timestamp>,
    pub(crate) remedies: Remedies,
    /// The containers that were OOM-killed, and the memory that they really had.
    pub(crate) killed: Vec<(SmolStr, Size)>,
    /// The pod-level memory, if any container was.
    pub(crate) pod_size: Size,
}

impl Labels {
    /// The value of a label.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.text.split(',').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text.split(',').filter_map(|pair| pair.split_once('='))
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let parts = pairs.into_iter().flat_map(|(key, value)| [key, "=", value, ","]);
        Self { text: parts.collect(), evidence: None }
    }
}

impl FromStr for GateMark {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        if text == "not-yet" { Ok(Self::NotYet) } else { text.parse().map(Self::At) }
    }
}

impl fmt::Display for GateMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotYet => f.write_str("not-yet"),
            Self::At(time) => write!(f, "{time:.3}"),
        }
    }
}
