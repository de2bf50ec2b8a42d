//! Decoding of replies to writes, which come as protobuf or as JSON.
//!
//! Metadata in protobuf is the cheapest reply that the API server can make. The few fields read
//! here are declared by their numbers in `k8s.io/apimachinery`.

use std::{collections::BTreeMap, time::Duration};

use jobwright_model::{ApiError, Receipt, Uid, Version, text::clip};
use prost::Message;
use serde::Deserialize;

pub(super) const ACCEPT: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

pub(super) const PROTOBUF_MAGIC: &[u8] = b"k8s\0";
/// A longer Retry-After is more likely a fault than advice.
const LONGEST_RETRY_AFTER: u64 = 300;

#[derive(Message)]
struct Envelope {
    #[prost(bytes, tag = "2")]
    object: Vec<u8>,
}

#[derive(Message)]
struct Object {
    #[prost(message, optional, tag = "1")]
    metadata: Option<ObjectMeta>,
}

#[derive(Message)]
struct ObjectMeta {
    #[prost(string, tag = "5")]
    uid: String,
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(message, repeated, tag = "11")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    key: String,
}

#[derive(Deserialize)]
struct JsonObject {
    metadata: JsonMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonMeta {
    uid: Uid,
    resource_version: Version,
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
struct Status {
    #[prost(string, tag = "3")]
    message: String,
    #[prost(string, tag = "4")]
    reason: String,
    #[prost(message, optional, tag = "5")]
    details: Option<Details>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    #[prost(message, repeated, tag = "4")]
    causes: Vec<Cause>,
    #[prost(uint32, tag = "5")]
    retry_after_seconds: u32,
}

#[derive(Message, Deserialize)]
#[serde(default)]
struct Cause {
    #[prost(string, tag = "1")]
    reason: String,
    #[prost(string, tag = "3")]
    field: String,
}

fn from_protobuf<T: Message + Default>(body: &[u8]) -> Option<T> {
    let envelope = Envelope::decode(body.strip_prefix(PROTOBUF_MAGIC)?).ok()?;
    T::decode(envelope.object.as_slice()).ok()
}

/// What the reply to a write says of the object as it was stored.
#[derive(Debug)]
pub(super) struct Stored {
    pub(super) receipt: Receipt,
    labels: Vec<String>,
}

impl Stored {
    pub(super) fn read(body: &[u8]) -> Result<Self, ApiError> {
        let stored = match from_protobuf::<Object>(body).and_then(|object| object.metadata) {
            Some(meta) => meta.resource_version.parse().ok().map(|version| Self {
                receipt: Receipt { uid: meta.uid.into(), version },
                labels: meta.labels.into_iter().map(|label| label.key).collect(),
            }),
            None => serde_json::from_slice(body).ok().map(|JsonObject { metadata }| Self {
                receipt: Receipt { uid: metadata.uid, version: metadata.resource_version },
                labels: metadata.labels.into_iter().flat_map(BTreeMap::into_keys).collect(),
            }),
        };
        stored.ok_or_else(|| ApiError::no_answer("the reply names no UID and resourceVersion"))
    }

    pub(super) fn has_label(&self, label: &str) -> bool {
        self.labels.iter().any(|key| key == label)
    }
}

pub(crate) fn error(code: u16, retry_after_header: Option<u64>, body: &[u8]) -> ApiError {
    let status: Status =
        from_protobuf(body).or_else(|| serde_json::from_slice(body).ok()).unwrap_or_default();
    let details = status.details.unwrap_or_default();
    let message = match status.message {
        message if message.is_empty() => {
            format!("HTTP {code}: {}", clip(String::from_utf8_lossy(body).trim(), 200))
        }
        message => message,
    };
    let seconds = retry_after_header.unwrap_or(details.retry_after_seconds.into());
    let causes = details.causes.into_iter().flat_map(|cause| [cause.reason, cause.field]);
    // Only its reason tells a name that is taken from a lost race.
    let reason = Some(status.reason).filter(|reason| code == 409 && !reason.is_empty());
    ApiError {
        causes: causes.chain(reason).collect(),
        // On a 409 it only suggests waiting for another generated name; ours are not generated.
        retry_after: (seconds > 0 && code != 409)
            .then(|| Duration::from_secs(seconds.min(LONGEST_RETRY_AFTER))),
        ..ApiError::answer(code, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_the_servers_words_causes_and_advice() {
        let body = br#"{"message":"no","details":{"retryAfterSeconds":3,"causes":[{"reason":"NamespaceTerminating"}]}}"#;
        let refusal = error(429, None, body);
        assert_eq!(
            (refusal.message.as_str(), refusal.retry_after),
            ("no", Some(Duration::from_secs(3)))
        );
        assert!(refusal.has_cause("NamespaceTerminating"));
        assert_eq!(error(409, Some(1), body).retry_after, None);
    }

    #[test]
    fn only_its_reason_tells_a_lost_race_from_a_name_that_is_taken() {
        let bodies = [r#"{"reason":"Conflict"}"#, r#"{"reason":"AlreadyExists"}"#, "{}"];
        assert_eq!(
            bodies.map(|body| error(409, None, body.as_bytes()).is_lost_race()),
            [true, false, false]
        );
    }

    #[test]
    fn a_reply_shows_whether_a_label_was_stored() {
        let body =
            br#"{"metadata":{"name":"a","uid":"a","resourceVersion":"1","labels":{"kept":""}}}"#;
        let stored = Stored::read(body).unwrap();
        assert_eq!(["kept", "lost"].map(|label| stored.has_label(label)), [true, false]);
    }

    #[test]
    fn a_load_balancers_page_is_an_error_with_its_text() {
        assert_eq!(
            error(502, None, b"Bad \xff gateway\n").message,
            "HTTP 502: Bad \u{fffd} gateway"
        );
    }

    #[test]
    fn a_garbled_reply_leaves_a_write_unclear() {
        for body in [&b"k8s\0\xff"[..], b"{}", b""] {
            assert!(Stored::read(body).unwrap_err().is_unclear());
        }
    }
}
