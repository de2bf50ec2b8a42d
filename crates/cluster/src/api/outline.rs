//! The little that is read of an object in protobuf, which costs the API server half as much as
//! JSON. The fields are declared by their numbers in `k8s.io/api` and `k8s.io/apimachinery`.
//!
//! An outline turns into the same fields' JSON, so that each type has only one way of being decoded.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jobwright_model::meta::{self, Metadata};
use prost::{DecodeError, Message};
use serde::{Serialize, Serializer};

/// Any object's metadata, and of a Job what says whose it is, when it ended and how long it stays.
#[derive(Message, Serialize)]
pub(crate) struct Outline {
    #[prost(message, required, tag = "1")]
    pub(crate) metadata: ObjectMeta,
    #[prost(message, required, tag = "2")]
    spec: JobSpec,
    #[prost(message, required, tag = "3")]
    status: JobStatus,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ObjectMeta {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, tag = "3")]
    pub(crate) namespace: String,
    #[prost(string, tag = "5")]
    uid: String,
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(uint64, tag = "7")]
    generation: u64,
    #[prost(message, optional, tag = "8")]
    creation_timestamp: Option<Time>,
    #[prost(message, optional, tag = "9")]
    deletion_timestamp: Option<Time>,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "13")]
    owner_references: Vec<OwnerReference>,
    #[prost(string, repeated, tag = "14")]
    finalizers: Vec<String>,
    #[prost(message, repeated, tag = "17")]
    managed_fields: Vec<Manager>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct OwnerReference {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    uid: String,
    #[prost(string, tag = "5")]
    api_version: String,
    #[prost(bool, optional, tag = "6")]
    controller: Option<bool>,
}

#[derive(Message, Serialize)]
struct Manager {
    #[prost(string, tag = "1")]
    manager: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct JobSpec {
    #[prost(message, required, tag = "6")]
    template: Template,
    #[prost(int32, optional, tag = "8")]
    ttl_seconds_after_finished: Option<i32>,
    #[prost(string, optional, tag = "15")]
    managed_by: Option<String>,
}

#[derive(Message, Serialize)]
struct Template {
    #[prost(message, required, tag = "1")]
    metadata: TemplateMeta,
}

#[derive(Message, Serialize)]
struct TemplateMeta {
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
}

#[derive(Message, Serialize)]
struct JobStatus {
    #[prost(message, repeated, tag = "1")]
    conditions: Vec<Condition>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    #[prost(string, tag = "1")]
    r#type: String,
    #[prost(string, tag = "2")]
    status: String,
    #[prost(message, optional, tag = "4")]
    last_transition_time: Option<Time>,
}

#[derive(Clone, Copy, Message)]
struct Time {
    /// A time that is not set is sent as a message without it.
    #[prost(int64, optional, tag = "1")]
    seconds: Option<i64>,
}

impl Time {
    fn get(self) -> Option<Timestamp> {
        Timestamp::from_second(self.seconds?).ok()
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(serializer)
    }
}

/// The fields whose text the API server checks. Others can hold bytes that are not UTF-8.
#[derive(Message)]
struct Checked {
    #[prost(message, required, tag = "1")]
    metadata: CheckedMeta,
}

#[derive(Message)]
struct CheckedMeta {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(string, repeated, tag = "14")]
    finalizers: Vec<String>,
}

impl Outline {
    /// Reads what it can, so that one object spoils no list. A Job then does not look complete.
    pub(super) fn read(bytes: &[u8]) -> Result<Self, DecodeError> {
        Self::decode(bytes).or_else(|_| {
            let CheckedMeta { name, namespace, labels, finalizers } =
                Checked::decode(bytes)?.metadata;
            let metadata =
                ObjectMeta { name, namespace, labels, finalizers, ..ObjectMeta::default() };
            Ok(Self { metadata, ..Self::default() })
        })
    }

    /// Whether it is of a Job that has succeeded, and that nothing holds.
    pub(crate) fn is_of_a_complete_job(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        self.metadata.finalizers.is_empty()
            && conditions.any(|it| it.r#type == "Complete" && it.status == "True")
    }
}

impl From<ObjectMeta> for Metadata {
    fn from(from: ObjectMeta) -> Self {
        let owners = from.owner_references.into_iter().map(|owner| meta::OwnerReference {
            api_version: owner.api_version.into(),
            kind: owner.kind.into(),
            name: owner.name.into(),
            uid: owner.uid.into(),
            controller: owner.controller,
        });
        Self {
            name: from.name.into(),
            namespace: from.namespace.into(),
            uid: from.uid.into(),
            resource_version: from.resource_version.parse().unwrap_or_default(),
            generation: from.generation,
            creation_timestamp: from.creation_timestamp.and_then(Time::get),
            deletion_timestamp: from.deletion_timestamp.and_then(Time::get),
            deletion_grace_period_seconds: None,
            labels: from.labels.into_iter().map(|(key, it)| (key.into(), it.into())).collect(),
            annotations: from.annotations.into_iter().map(|(key, it)| (key.into(), it)).collect(),
            finalizers: from.finalizers.into_iter().map(Into::into).collect(),
            owner_references: owners.collect(),
        }
    }
}
