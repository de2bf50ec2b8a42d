//! The typed messages that Jobwright's services exchange over NATS.
//!
//! Subjects and payloads are a public interface. A payload is a JSON object with a `version`;
//! readers ignore fields that they do not know. Any message may be lost, late or repeated.

mod cause;
mod job;
mod record;
mod retry;
pub mod subject;

pub use cause::{Cause, Causes, LeftOut};
pub use job::{JobDeleted, JobFinished, Outcome, PodFailure};
use jobwright_model::Uid;
pub use record::{Details, JobRecord, NeededMemory, Origin, Owner};
pub use retry::{
    FURTHEST_TURN, IGNORED_FAILURE_FLOOR, RetryDue, RetryId, RetryScheduled, RetryTurn, RetryWanted,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smol_str::SmolStr;

/// The payload version that this release writes and reads.
pub const VERSION: u32 = 1;

/// Names one Job for all time.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobRef {
    /// Its namespace.
    pub namespace: SmolStr,
    /// Its name, which a later Job may have too.
    pub name: SmolStr,
    /// Its identity.
    pub uid: Uid,
}

/// Something said on the bus.
pub trait Message: Serialize + DeserializeOwned {
    /// The part of the subject that follows `jobwright.v1.` in every message of this type.
    const TOPIC: &'static str;

    /// The subject that this message is published on.
    fn subject(&self) -> String;

    /// The subscription that hears every message of this type.
    fn filter() -> String {
        format!("{}.{}.>", subject::PREFIX, Self::TOPIC)
    }

    /// The payload.
    fn encode(&self) -> Result<Vec<u8>, serde_json::Error> {
        #[derive(Serialize)]
        struct Payload<'a, M> {
            version: u32,
            #[serde(flatten)]
            message: &'a M,
        }
        serde_json::to_vec(&Payload { version: VERSION, message: self })
    }

    /// Reads a payload.
    fn decode(payload: &[u8]) -> Result<Self, DecodeError> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        match serde_json::from_slice::<Header>(payload)?.version {
            VERSION => Ok(serde_json::from_slice(payload)?),
            other => Err(DecodeError::Version(other)),
        }
    }
}

/// Why a payload could not be read.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// It is not the JSON of this message.
    #[error("malformed payload: {0}")]
    Malformed(#[from] serde_json::Error),
    /// It is of a version that this release does not know.
    #[error("payload version {0} is not supported; this release reads version {VERSION}")]
    Version(u32),
}
