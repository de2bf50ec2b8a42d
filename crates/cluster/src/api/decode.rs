//! Decoding one object of a list or a watch, so that a bad one spoils no other.

use jobwright_model::{Decoded, Undecodable, meta::Metadata, text::clip};
use opentelemetry::KeyValue;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use tracing::warn;

use super::{Api, Call, outline::Outline};

const LONGEST_CAUSE: usize = 300;

impl Api {
    /// Logs and counts an object that cannot be decoded.
    pub(crate) fn decode<T: DeserializeOwned>(&self, list: &Call, object: &RawValue) -> Decoded<T> {
        serde_json::from_str(object.get()).map_err(|error| {
            let object = Undecodable::new(salvage(object), clip(&error.to_string(), LONGEST_CAUSE));
            warn!(
                resource = %list.resource,
                namespace = object.metadata.namespace.as_str(),
                name = object.metadata.name.as_str(),
                error = object.cause,
                "leaving an undecodable object alone"
            );
            self.0.undecodable.add(1, &[KeyValue::new("resource", list.resource.to_string())]);
            object
        })
    }

    pub(crate) fn decode_outline<T: DeserializeOwned>(
        &self,
        list: &Call,
        outline: &Outline,
    ) -> Decoded<T> {
        // Strings, numbers and maps with strings as keys cannot fail to be written.
        self.decode(list, &serde_json::value::to_raw_value(outline).unwrap_or_default())
    }
}

/// The object's metadata, or failing that what says which object it is and who owns it.
fn salvage(object: &RawValue) -> Metadata {
    fn field<T: DeserializeOwned + Default>(value: &Value) -> T {
        T::deserialize(value).unwrap_or_default()
    }
    let whole: Value = serde_json::from_str(object.get()).unwrap_or_default();
    let metadata = &whole["metadata"];
    Metadata::deserialize(metadata).unwrap_or_else(|_| Metadata {
        name: field(&metadata["name"]),
        namespace: field(&metadata["namespace"]),
        uid: field(&metadata["uid"]),
        resource_version: field(&metadata["resourceVersion"]),
        finalizers: field(&metadata["finalizers"]),
        owner_references: field(&metadata["ownerReferences"]),
        ..Metadata::default()
    })
}

#[cfg(test)]
mod tests {
    use jobwright_model::Version;
    use serde_json::{json, value::to_raw_value};

    use super::*;

    #[test]
    fn an_object_with_garbled_metadata_is_still_known_by_its_uid() {
        let metadata = json!({ "name": "a", "uid": "u", "resourceVersion": "7", "labels": 5 });
        let salvaged = salvage(&to_raw_value(&json!({ "metadata": metadata })).unwrap());
        assert_eq!((salvaged.uid.as_str(), salvaged.resource_version), ("u", Version(7)));
        assert_eq!(salvage(&to_raw_value(&json!([])).unwrap()), Metadata::default());
    }
}
