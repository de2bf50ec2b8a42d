//! The parts of object metadata that Jobwright reads. Everything else is skipped while decoding.

use std::{collections::BTreeMap, fmt, num::ParseIntError, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de};
use smol_str::SmolStr;

use crate::{serde_as_text, time};

/// The labels that hold the UID of a pod's Job, unless that has a manual selector.
pub const UID_LABELS: [&str; 2] = ["batch.kubernetes.io/controller-uid", "controller-uid"];
/// The same for its name.
pub const NAME_LABELS: [&str; 2] = ["batch.kubernetes.io/job-name", "job-name"];

/// Whether it is one of the labels that the API server gives a Job, which repeat its name and UID.
pub fn is_generated_label(key: &str) -> bool {
    UID_LABELS.contains(&key) || NAME_LABELS.contains(&key)
}

/// An object's identity. Names are reused; UIDs are not.
pub type Uid = SmolStr;

/// An object's `metadata.annotations`.
pub type Annotations = BTreeMap<SmolStr, String>;

/// A resourceVersion. Those of one resource can be ordered; those of two resources cannot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u64);

impl FromStr for Version {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Version);

/// A record that knows which version of its object it shows.
pub trait Versioned {
    /// The object's resourceVersion.
    fn version(&self) -> Version;
}

/// All that is read of the reply to a write: the rest is what was sent.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Receipt {
    /// The object that was written.
    pub uid: Uid,
    /// Its version after the write.
    #[serde(rename = "resourceVersion")]
    pub version: Version,
}

/// An object's `metadata`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are Kubernetes' own")]
pub struct Metadata {
    pub name: SmolStr,
    #[serde(default)]
    pub namespace: SmolStr,
    pub uid: Uid,
    pub resource_version: Version,
    #[serde(default)]
    pub generation: u64,
    #[serde(default, with = "time")]
    pub creation_timestamp: Option<Timestamp>,
    #[serde(default, with = "time")]
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub labels: BTreeMap<SmolStr, SmolStr>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub annotations: Annotations,
    #[serde(default, deserialize_with = "null_as_default")]
    pub finalizers: Vec<SmolStr>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub owner_references: Vec<OwnerReference>,
}

impl Metadata {
    /// The owner that controls this object.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }
}

/// One of `metadata.ownerReferences`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are Kubernetes' own")]
pub struct OwnerReference {
    pub api_version: SmolStr,
    pub kind: SmolStr,
    pub name: SmolStr,
    pub uid: Uid,
    pub controller: Option<bool>,
}

impl OwnerReference {
    /// Whether the owner is of this kind in Kubernetes' own `batch` group. Others have a `Job` too.
    pub fn is_batch(&self, kind: &str) -> bool {
        self.kind == kind && self.api_version.starts_with("batch/")
    }
}

/// Any object, reduced to its metadata.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct MetadataOnly {
    /// The object's `metadata`.
    pub metadata: Metadata,
}

impl Versioned for Metadata {
    fn version(&self) -> Version {
        self.resource_version
    }
}

impl Versioned for MetadataOnly {
    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

/// Reads `null`, which Go writes for an empty list or map, as the default.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: de::Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
