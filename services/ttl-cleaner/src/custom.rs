//! The `ttl_resources` setting: custom kinds, and the conditions that end them.

use std::str::FromStr;

use jobwright_events::Outcome;
use serde::Deserialize;
use smol_str::SmolStr;

/// The custom kinds that get a TTL.
#[derive(Debug, Clone, Default)]
pub(crate) struct CustomResources(pub(crate) Vec<CustomResource>);

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with group, kind, succeeded and failed")]
pub(crate) struct CustomResource {
    pub(crate) group: SmolStr,
    pub(crate) kind: SmolStr,
    #[serde(default)]
    succeeded: Conditions,
    #[serde(default)]
    failed: Conditions,
}

/// Each is a condition's type, which must be `True`, or `Type=Status`.
#[derive(Debug, Clone, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a condition such as \"Complete\" or \"Succeeded=False\", or a list of them"
)]
enum Conditions {
    One(SmolStr),
    Any(Vec<SmolStr>),
}

impl Default for Conditions {
    fn default() -> Self {
        Self::Any(Vec::new())
    }
}

impl Conditions {
    fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let texts = match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Any(texts) => texts,
        };
        texts.iter().map(|text| {
            let (kind, status) = text.split_once('=').unwrap_or((text, "True"));
            (kind.trim(), status.trim())
        })
    }

    fn contains(&self, kind: &str, status: &str) -> bool {
        self.iter().any(|wanted| wanted.0 == kind && wanted.1.eq_ignore_ascii_case(status))
    }
}

impl CustomResource {
    /// What a condition of this type and status means, if anything.
    pub(crate) fn outcome_of(&self, kind: &str, status: &str) -> Option<Outcome> {
        [(&self.succeeded, Outcome::Succeeded), (&self.failed, Outcome::Failed)]
            .into_iter()
            .find_map(|(conditions, outcome)| conditions.contains(kind, status).then_some(outcome))
    }

    pub(crate) fn label(&self) -> String {
        format!("{}.{}", self.kind, self.group)
    }

    fn check(&self) -> Result<(), &'static str> {
        let in_group =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '.' | '-');
        let all = || self.succeeded.iter().chain(self.failed.iter());
        if !self.group.trim_matches('.').contains('.') || !self.group.chars().all(in_group) {
            Err("expected the group of a custom resource, without a version, such as tekton.dev")
        } else if !self.kind.starts_with(|c: char| c.is_ascii_uppercase()) {
            Err("expected a kind as in a manifest, such as PipelineRun")
        } else if all().next().is_none() {
            Err("expected a condition under succeeded, failed or both")
        } else if all().any(|(kind, status)| kind.is_empty() || status.is_empty()) {
            Err("a condition has an empty type or status")
        } else if self.failed.iter().any(|(kind, status)| self.succeeded.contains(kind, status)) {
            Err("one condition means both succeeded and failed")
        } else {
            Ok(())
        }
    }
}

impl FromStr for CustomResources {
    type Err = String;

    fn from_str(json: &str) -> Result<Self, String> {
        // By way of a value, since positions in the JSON would mean nothing to a file's author.
        let value =
            serde_json::from_str(json).map_err(|error| format!("expected JSON: {error}"))?;
        let serde_json::Value::Array(entries) = value else {
            return Err("expected a list; in the file, write [[ttl_resources]]".into());
        };
        let mut resources = Vec::<CustomResource>::new();
        for (entry, position) in entries.into_iter().zip(1..) {
            let refuse = |reason: &str| format!("entry {position}: {reason}");
            let resource =
                CustomResource::deserialize(entry).map_err(|error| refuse(&error.to_string()))?;
            resource.check().map_err(refuse)?;
            if resources.iter().any(|earlier| earlier.label() == resource.label()) {
                return Err(refuse("this kind is listed twice"));
            }
            resources.push(resource);
        }
        Ok(Self(resources))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(value: &Value) -> Result<CustomResources, String> {
        value.to_string().parse()
    }

    #[test]
    fn a_condition_may_name_its_status_and_have_alternatives() {
        let entry = json!({"group": "a.dev", "kind": "Run", "succeeded": "Done", "failed": ["Done=False", "Lost"]});
        let resource = parse(&json!([entry])).unwrap().0.remove(0);
        assert_eq!(resource.outcome_of("Done", "True"), Some(Outcome::Succeeded));
        assert_eq!(resource.outcome_of("Done", "False"), Some(Outcome::Failed));
        assert_eq!(resource.outcome_of("Lost", "True"), Some(Outcome::Failed));
        assert_eq!(resource.outcome_of("Done", "Unknown"), None);
    }

    #[test]
    fn a_mistake_is_refused_with_its_cause() {
        let good = json!({"group": "a.dev", "kind": "Run", "succeeded": "Done"});
        let with = |key: &str, value: Value| {
            let mut entry = good.clone();
            entry[key] = value;
            json!([entry])
        };
        for (setting, cause) in [
            (good.clone(), "[[ttl_resources]]"),
            (json!([good, good]), "entry 2: this kind is listed twice"),
            (with("group", json!("a.dev/v1")), "without a version"),
            (with("group", json!("batch")), "custom resource"),
            (with("kind", json!("runs")), "PipelineRun"),
            (with("succeeded", json!([])), "expected a condition"),
            (with("succeeded", json!(true)), "expected a condition"),
            (with("failed", json!("")), "empty"),
            (with("failed", json!("Done=true")), "both"),
            (with("faild", json!("Lost")), "faild"),
        ] {
            let error = parse(&setting).unwrap_err();
            assert!(error.contains(cause), "{setting}: {error}");
        }
    }
}
