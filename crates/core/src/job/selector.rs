use std::{collections::BTreeMap, fmt};

use jobwright_model::meta::UID_LABELS;
use serde::Deserialize;
use smol_str::SmolStr;

use crate::pod::{Labels, WATCHED_LABEL};

/// A label selector. It displays as the `labelSelector` of a list request.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Wire")]
pub struct Selector(Vec<Requirement>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wire {
    match_labels: BTreeMap<SmolStr, SmolStr>,
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, Deserialize)]
struct Requirement {
    key: SmolStr,
    operator: Operator,
    #[serde(default)]
    values: Vec<SmolStr>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl From<Wire> for Selector {
    fn from(wire: Wire) -> Self {
        let equalities = wire.match_labels.into_iter().map(|(key, value)| Requirement {
            key,
            operator: Operator::In,
            values: vec![value],
        });
        Self(equalities.chain(wire.match_expressions).collect())
    }
}

impl Selector {
    /// Whether it selects only pods that have the [`WATCHED_LABEL`].
    pub fn implies_watched_label(&self) -> bool {
        self.demanded_labels().any(|(key, _)| key == WATCHED_LABEL)
    }

    /// The labels that a selected pod must have, each with the values that will do.
    pub(crate) fn demanded_labels(&self) -> impl Iterator<Item = (&str, &[SmolStr])> {
        let demands = self.0.iter().filter(|it| matches!(it.operator, Operator::In));
        demands.map(|it| (it.key.as_str(), it.values.as_slice()))
    }

    /// Whether it selects only pods that have this UID in a label that the API server sets.
    pub fn is_pinned_to(&self, uid: &str) -> bool {
        self.0.iter().any(|Requirement { key, operator, values }| {
            UID_LABELS.contains(&key.as_str())
                && matches!(operator, Operator::In)
                && values == &[uid]
        })
    }

    /// Whether it selects a pod with these labels.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Requirement { key, operator, values }| {
            let value = labels.get(key);
            let listed = || value.is_some_and(|value| values.iter().any(|listed| listed == value));
            match operator {
                Operator::In => listed(),
                Operator::NotIn => !listed(),
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut comma = "";
        for Requirement { key, operator, values } in &self.0 {
            match (operator, values.as_slice()) {
                (Operator::In, [value]) => write!(f, "{comma}{key}={value}"),
                (Operator::In, _) => write!(f, "{comma}{key} in ({})", values.join(",")),
                (Operator::NotIn, _) => write!(f, "{comma}{key} notin ({})", values.join(",")),
                (Operator::Exists, _) => write!(f, "{comma}{key}"),
                (Operator::DoesNotExist, _) => write!(f, "{comma}!{key}"),
            }?;
            comma = ",";
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_operator_matches_and_prints_as_the_api_server_reads_it() {
        let selector: Selector = serde_json::from_value(json!({
            "matchLabels": { "a": "1" },
            "matchExpressions": [
                { "key": "b", "operator": "In", "values": ["1", "2"] },
                { "key": "c", "operator": "NotIn", "values": ["1"] },
                { "key": "d", "operator": "Exists" },
                { "key": "e", "operator": "DoesNotExist" },
            ],
        }))
        .unwrap();
        assert_eq!(selector.to_string(), "a=1,b in (1,2),c notin (1),d,!e");
        let matches = |pairs: &[(&str, &str)]| selector.matches(&pairs.iter().copied().collect());
        assert!(matches(&[("a", "1"), ("b", "2"), ("d", "")]));
        assert!(!matches(&[("a", "1"), ("b", "3"), ("d", "")]));
        assert!(!matches(&[("a", "1"), ("b", "2"), ("c", "1"), ("d", "")]));
        assert!(!matches(&[("a", "1"), ("b", "2"), ("dd", "")]));
        assert!(!matches(&[("a", "1"), ("b", "2"), ("d", ""), ("e", "")]));
    }
}
