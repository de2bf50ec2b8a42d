//! The pods that no Job controls, by their labels, so that a new Job need not look at them all.

use std::collections::BTreeSet;

use jobwright_model::{Uid, stable_hash};

use crate::{
    job::Selector,
    pod::{Labels, Pod},
};

/// Labels that at least this many pods have are all taken to be equally common.
const MANY: usize = 64;

/// A hash of the Namespace and a label, with each pod that has it.
#[derive(Debug, Default)]
pub(super) struct OrphanIndex(BTreeSet<(u64, Uid)>);

impl OrphanIndex {
    pub(super) fn insert(&mut self, pod: &Pod) {
        self.0.extend(entries(pod));
    }

    pub(super) fn remove(&mut self, pod: &Pod) {
        for entry in entries(pod) {
            self.0.remove(&entry);
        }
    }

    /// The pods that have the rarest label which the selector demands. `None` if it demands none.
    pub(super) fn candidates<'a>(
        &'a self,
        namespace: &'a str,
        selector: &'a Selector,
    ) -> Option<impl Iterator<Item = &'a Uid>> {
        let choices = selector.demanded_labels().map(move |(key, values)| {
            values.iter().flat_map(move |value| {
                let label = hash(namespace, key, value);
                let from_there = self.0.range((label, Uid::default())..);
                from_there.take_while(move |(found, _)| *found == label).map(|(_, uid)| uid)
            })
        });
        choices.min_by_key(|pods| pods.clone().take(MANY).count())
    }
}

fn entries(pod: &Pod) -> impl Iterator<Item = (u64, Uid)> {
    let labels = pod.labels.iter().flat_map(Labels::pairs);
    labels.map(|(key, value)| (hash(&pod.namespace, key, value), pod.uid.clone()))
}

fn hash(namespace: &str, key: &str, value: &str) -> u64 {
    stable_hash(&[namespace, key, value].map(str::as_bytes))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_pods_with_a_selector_s_rarest_label_are_candidates() {
        let pod = |number: u32| Pod {
            uid: number.to_string().into(),
            namespace: "team".into(),
            labels: Some([("app", "all"), ("own", &*number.to_string())].into_iter().collect()),
            ..Pod::default()
        };
        let mut index = OrphanIndex::default();
        (0..1000).for_each(|number| index.insert(&pod(number)));
        index.remove(&pod(8));
        let own = |operator| json!([{"key": "own", "operator": operator, "values": ["7", "8"]}]);
        for (namespace, selector, expected) in [
            (
                "team",
                json!({"matchLabels": {"app": "all"}, "matchExpressions": own("In")}),
                Some(1),
            ),
            ("team", json!({"matchLabels": {"app": "all"}}), Some(999)),
            ("other", json!({"matchLabels": {"app": "all"}}), Some(0)),
            ("team", json!({"matchExpressions": own("NotIn")}), None),
        ] {
            let selector = serde_json::from_value(selector).unwrap();
            assert_eq!(index.candidates(namespace, &selector).map(Iterator::count), expected);
        }
    }
}
