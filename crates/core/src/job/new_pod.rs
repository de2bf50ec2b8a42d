//! From a pod template and a list of edits to a pod.

use std::{collections::BTreeMap, mem::take, sync::Arc};

use jobwright_events::JobRef;
use jobwright_model::{Uid, meta::null_as_default};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json, value::RawValue};
use smol_str::SmolStr;

use super::template::Template;
use crate::{
    naming,
    pod::IndexFailures,
    resources::{Holder, Size},
};

/// A pod to create.
#[derive(Debug, Clone)]
pub struct NewPod {
    /// Its owner.
    pub job: JobRef,
    /// Its name.
    pub name: SmolStr,
    /// Its completion index.
    pub index: Option<u32>,
    /// The failures of its index so far, if the Job has `backoffLimitPerIndex`.
    pub failures: Option<IndexFailures>,
    /// The failed pod whose backoff it had to wait for.
    pub follows: Option<Uid>,
    pub(crate) template: Arc<Template>,
    pub(crate) edits: Vec<PodEdit>,
}

/// One way in which a pod differs from its template.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum PodEdit {
    Finalizer(&'static str),
    Label(&'static str, String),
    Annotation(&'static str, String),
    Hostname(String),
    /// Gives a variable the value of a label, in each container that does not set it.
    VariableFromLabel {
        name: &'static str,
        label: &'static str,
    },
    Memory(Holder, Size),
    /// Adds a preference for any node but these.
    AvoidNodes(Vec<SmolStr>),
}

/// JSON that is taken apart only where it changes. The rest of a template is copied as text.
#[derive(Serialize)]
#[serde(untagged)]
enum Piece<'a> {
    Text(&'a RawValue),
    Made(Value),
    List(Vec<Piece<'a>>),
    Object(Fields<'a>),
}

type Fields<'a> = BTreeMap<SmolStr, Piece<'a>>;

fn as_text(fields: BTreeMap<SmolStr, &RawValue>) -> Fields<'_> {
    fields.into_iter().map(|(key, it)| (key, Piece::Text(it))).collect()
}

impl<'a> Piece<'a> {
    fn read<T: Deserialize<'a>>(&self) -> Option<T> {
        let Self::Text(text) = self else { return None };
        serde_json::from_str(text.get()).ok()
    }

    /// Its fields, if it is an object. Edits that follow one another find them already taken apart.
    fn fields(&mut self) -> Option<&mut Fields<'a>> {
        if let Some(fields) = self.read() {
            *self = Self::Object(as_text(fields));
        }
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }

    /// Likewise its items, if it is a list.
    fn items(&mut self) -> Option<&mut Vec<Self>> {
        if let Some(items) = self.read::<Vec<&RawValue>>() {
            *self = Self::List(items.into_iter().map(Self::Text).collect());
        }
        if let Self::List(items) = self { Some(items) } else { None }
    }
}

impl NewPod {
    /// The body of the create request. A template of the wrong shape yields a pod that the API
    /// server refuses, saying why.
    pub fn body(&self) -> impl Serialize {
        let Parts { metadata: Inherited { mut labels, mut annotations, mut finalizers }, spec } =
            serde_json::from_str(self.template.raw.get()).unwrap_or_default();
        let mut spec = as_text(spec);
        for edit in self.edits.iter().cloned() {
            match edit {
                PodEdit::Finalizer(name) if finalizers.iter().any(|has| has == name) => {}
                PodEdit::Finalizer(name) => finalizers.push(name.into()),
                PodEdit::Label(key, value) => drop(labels.insert(key.into(), value.into())),
                PodEdit::Annotation(key, value) => {
                    annotations.insert(key.into(), value.into());
                }
                PodEdit::Hostname(name) => {
                    spec.insert("hostname".into(), Piece::Made(name.into()));
                }
                PodEdit::VariableFromLabel { name, label } => {
                    edit_containers(&mut spec, |container| add_variable(container, name, label));
                }
                PodEdit::Memory(None, size) => set_memory(&mut spec, size),
                PodEdit::Memory(Some(name), size) => edit_containers(&mut spec, |container| {
                    if container.get("name").and_then(Piece::read::<SmolStr>).as_ref()
                        == Some(&name)
                    {
                        set_memory(container, size);
                    }
                }),
                PodEdit::AvoidNodes(nodes) => avoid_nodes(&mut spec, &nodes),
            }
        }
        let metadata = json!({
            "name": self.name,
            "generateName": naming::generate_name(&self.job, self.index),
            "namespace": self.job.namespace,
            "labels": labels,
            "annotations": annotations,
            "finalizers": finalizers,
            "ownerReferences": [owner_reference(&self.job)],
        });
        BTreeMap::from([
            ("apiVersion", Piece::Made("v1".into())),
            ("kind", Piece::Made("Pod".into())),
            ("metadata", Piece::Made(metadata)),
            ("spec", Piece::Object(spec)),
        ])
    }
}

/// A template, taken apart as far as every pod needs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts<'a> {
    metadata: Inherited,
    #[serde(borrow)]
    spec: BTreeMap<SmolStr, &'a RawValue>,
}

/// What a pod takes from its template's metadata.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Inherited {
    #[serde(deserialize_with = "null_as_default")]
    labels: Map<String, Value>,
    #[serde(deserialize_with = "null_as_default")]
    annotations: Map<String, Value>,
    #[serde(deserialize_with = "null_as_default")]
    finalizers: Vec<String>,
}

fn edit_containers<'a>(spec: &mut Fields<'a>, mut edit: impl FnMut(&mut Fields<'a>)) {
    for list in ["initContainers", "containers"] {
        let containers = spec.get_mut(list).and_then(Piece::items).into_iter().flatten();
        containers.filter_map(Piece::fields).for_each(&mut edit);
    }
}

fn add_variable(container: &mut Fields<'_>, name: &str, label: &str) {
    #[derive(Deserialize)]
    struct Variable {
        name: SmolStr,
    }

    let mut variables =
        container.get_mut("env").and_then(Piece::items).map(take).unwrap_or_default();
    // Looking for the name is far cheaper than decoding each variable.
    let likely =
        variables.iter().filter(|it| matches!(it, Piece::Text(it) if it.get().contains(name)));
    if !likely.filter_map(Piece::read::<Variable>).any(|set| set.name == name) {
        let source = json!({ "fieldRef": { "fieldPath": format!("metadata.labels['{label}']") } });
        variables.push(Piece::Made(json!({ "name": name, "valueFrom": source })));
    }
    container.insert("env".into(), Piece::List(variables));
}

/// Edits the object at the end of `path`, which is made if it is missing.
fn edit_object<'a>(fields: &mut Fields<'a>, path: &[&str], edit: impl FnOnce(&mut Fields<'a>)) {
    let Some((key, rest)) = path.split_first() else { return edit(fields) };
    let mut inner = fields.get_mut(*key).and_then(Piece::fields).map(take).unwrap_or_default();
    edit_object(&mut inner, rest, edit);
    fields.insert((*key).into(), Piece::Object(inner));
}

fn set_memory(holder: &mut Fields<'_>, Size { limit, request }: Size) {
    for (kind, amount) in [("limits", limit), ("requests", request)] {
        if let Some(amount) = amount {
            edit_object(holder, &["resources", kind], |quantities| {
                quantities.insert("memory".into(), Piece::Made(json!(amount)));
            });
        }
    }
}

/// A preference cannot make a pod unschedulable. It goes by the nodes' names, which their
/// `kubernetes.io/hostname` labels need not equal, and a requirement on a field takes one value.
fn avoid_nodes(spec: &mut Fields<'_>, nodes: &[SmolStr]) {
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    let other_than =
        |node| json!({ "key": "metadata.name", "operator": "NotIn", "values": [node] });
    let requirements: Vec<_> = nodes.iter().map(other_than).collect();
    edit_object(spec, &["affinity", "nodeAffinity"], |affinity| {
        let mut terms =
            affinity.get_mut(PREFERRED).and_then(Piece::items).map(take).unwrap_or_default();
        terms.push(Piece::Made(
            json!({ "weight": 100, "preference": { "matchFields": requirements } }),
        ));
        affinity.insert(PREFERRED.into(), Piece::List(terms));
    });
}

pub(crate) fn owner_reference(job: &JobRef) -> Value {
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "name": job.name,
        "uid": job.uid,
        "controller": true,
        "blockOwnerDeletion": true,
    })
}
