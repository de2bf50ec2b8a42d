//! The Job itself, and how it is decoded.

use std::{collections::BTreeMap, mem::take, sync::Arc};

use jiff::Timestamp;
use jobwright_events::JobRef;
use jobwright_model::{
    ObjectRef, Version, Versioned,
    meta::Metadata,
    policy::{Policies, Policy, Problem},
};
use serde::Deserialize;
use smol_str::SmolStr;

use super::{scheduling::GROUP_TEMPLATE, spec::Spec, status::Status};
use crate::{
    lessons::{self, Lessons},
    state::{self, State},
};

/// The finalizer with which earlier releases kept a finished Job until the ledger had it.
/// It is taken off, and never added.
pub const UNRECORDED: &str = "jobwright.dev/unrecorded";

/// The label that names the Job of which this one is a re-run.
pub const RETRY_OF: &str = "jobwright.dev/retry-of";
/// The label that holds that Job's UID.
pub const RETRY_OF_UID: &str = "jobwright.dev/retry-of-uid";

/// Kueue marks the Jobs that it queues, and the pod templates of those that it has admitted.
pub const KUEUE_PREFIX: &str = "kueue.x-k8s.io/";

/// The API server's limit on the keys and values of an object's annotations.
const ANNOTATION_BYTES: usize = 256 * 1024;

/// A Job.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "Wire")]
pub struct Job {
    /// Its namespace, name and UID.
    pub id: JobRef,
    /// Its resourceVersion.
    pub version: Version,
    /// Rises with each change of the spec.
    pub generation: u64,
    /// When it was created.
    pub created_at: Timestamp,
    /// Whether it has a deletionTimestamp.
    pub deleting: bool,
    /// Its labels.
    pub labels: BTreeMap<SmolStr, SmolStr>,
    /// Its finalizers.
    pub finalizers: Vec<SmolStr>,
    /// The first ten of its [policies](Self::policies).
    pub policy: Policy,
    /// The policies that are misspelt, misplaced or unreadable.
    pub problems: Vec<Problem>,
    /// The annotations that hold its [state](Self::state) and its [lessons](Self::lessons), unread.
    pub state_text: Option<String>,
    /// The bytes that its other annotations leave for those.
    pub state_room: usize,
    /// Its spec.
    pub spec: Spec,
    /// Its status.
    pub status: Status,
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

impl From<Wire> for Job {
    fn from(Wire { mut metadata, mut spec, status }: Wire) -> Self {
        let [state, lessons] =
            [state::ANNOTATION, lessons::ANNOTATION].map(|key| metadata.annotations.remove(key));
        let used: usize =
            metadata.annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        let mut template = spec.template.as_mut().and_then(Arc::get_mut);
        let copied = template.as_mut().map(|template| take(&mut template.metadata));
        let copied = copied.unwrap_or_default();
        let (policies, problems) = Policies::of_object(&metadata, &copied);
        let policy = Policy::from(&policies);
        if let Some(template) = template {
            template.policies = (policies != policy.into()).then(|| Box::new(policies));
            template.owner = metadata.controller().map(|owner| Box::new(owner.into()));
            template.lacks_group =
                metadata.annotations.contains_key(GROUP_TEMPLATE) && !template.names_group;
            let mut keys =
                metadata.labels.keys().chain(metadata.annotations.keys()).chain(copied.keys());
            template.is_queued = keys.any(|key| key.starts_with(KUEUE_PREFIX));
        }
        if status.finished().is_some() {
            spec.template = None;
        }
        Self {
            id: JobRef { namespace: metadata.namespace, name: metadata.name, uid: metadata.uid },
            version: metadata.resource_version,
            generation: metadata.generation,
            created_at: metadata.creation_timestamp.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            labels: metadata.labels,
            finalizers: metadata.finalizers,
            policy,
            problems,
            state_text: state::join(state, lessons),
            state_room: ANNOTATION_BYTES.saturating_sub(used + state::ANNOTATION.len()),
            spec,
            status,
        }
    }
}

impl Versioned for Job {
    fn version(&self) -> Version {
        self.version
    }
}

impl Job {
    /// What its own annotations choose, and what no default may choose for it. Once it has
    /// finished, only [`Self::policy`] is left of that.
    pub fn policies(&self) -> Policies {
        let all = self.spec.template.as_ref().and_then(|template| template.policies.as_deref());
        all.cloned().unwrap_or_else(|| self.policy.into())
    }

    /// Lets go of most of a large template. A cache calls it, so that its size does not depend on
    /// what Jobs put in their environment.
    pub fn abridge_template(&mut self) {
        let large =
            self.spec.template.as_ref().filter(|it| it.is_large() && it.abridged_from.is_none());
        if let Some(abridged) = large.and_then(|template| template.abridged()) {
            self.spec.template = Some(Arc::new(abridged));
        }
    }

    /// The state stored on it, if that is readable and its own.
    pub fn state(&self) -> Option<State> {
        State::decode(self.state_text.as_deref()?, &self.id.uid)
    }

    /// What it has learned from its failures.
    pub fn lessons(&self) -> Lessons {
        let text = self.state_text.as_deref().and_then(|text| state::split(text).1);
        text.map(|text| Lessons::decode(text, &self.id.uid)).unwrap_or_default()
    }

    /// Whether it has the [`UNRECORDED`] finalizer.
    pub fn awaits_record(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == UNRECORDED)
    }

    /// Whether it has that finalizer, and no more need of it than its record has.
    pub(crate) fn is_held_for_its_record(&self) -> bool {
        self.awaits_record() && (self.deleting || self.status.finished().is_some())
    }

    /// The subject of its Events.
    pub fn object_ref(&self) -> ObjectRef {
        ObjectRef::job(&self.id.namespace, &self.id.name, &self.id.uid)
    }

    /// The succeeded pods or indexes that the status has on record.
    pub fn successes(&self) -> u32 {
        self.status.successes(&self.spec)
    }
}
