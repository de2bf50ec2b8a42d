//! `spec.podFailurePolicy` and `spec.successPolicy`.

use jobwright_model::{IndexSet, meta::null_as_default};
use serde::Deserialize;
use smol_str::SmolStr;

use crate::pod::{Exit, Pod};

/// A `podFailurePolicy`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct FailurePolicy {
    #[serde(deserialize_with = "null_as_default")]
    rules: Vec<FailureRule>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FailureRule {
    action: SmolStr,
    on_exit_codes: Option<ExitCodes>,
    on_pod_conditions: Option<Vec<ConditionPattern>>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExitCodes {
    container_name: Option<SmolStr>,
    operator: SmolStr,
    #[serde(deserialize_with = "null_as_default")]
    values: Vec<i32>,
}

#[derive(Debug, Clone, Deserialize)]
struct ConditionPattern {
    r#type: SmolStr,
    status: Option<SmolStr>,
}

/// What a rule does with a failed pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the actions are Kubernetes' own")]
pub enum Action {
    FailJob,
    FailIndex,
    Ignore,
    Count,
}

impl Action {
    /// The action's name in a spec and in metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::FailJob => "FailJob",
            Self::FailIndex => "FailIndex",
            Self::Ignore => "Ignore",
            Self::Count => "Count",
        }
    }
}

/// The rule that decides about a pod, and what it found.
#[derive(Debug)]
pub struct Match<'a> {
    /// What the rule does.
    pub action: Action,
    rule: usize,
    pod: &'a Pod,
    evidence: Evidence<'a>,
}

#[derive(Debug)]
enum Evidence<'a> {
    Exit(&'a Exit),
    Condition(&'a str),
}

impl FailurePolicy {
    /// The first rule that matches. Actions and operators newer than this release match nothing,
    /// as the API asks of its clients.
    pub fn judge<'a>(&'a self, pod: &'a Pod) -> Option<Match<'a>> {
        let trouble = pod.trouble.as_deref()?;
        self.rules.iter().enumerate().find_map(|(number, rule)| {
            let actions = [Action::FailJob, Action::FailIndex, Action::Ignore, Action::Count];
            let action = actions.into_iter().find(|action| action.as_str() == rule.action)?;
            let evidence = match &rule.on_exit_codes {
                Some(codes) => {
                    Evidence::Exit(trouble.exits.iter().find(|exit| codes.matches(exit))?)
                }
                None => rule.on_pod_conditions.iter().flatten().find_map(|pattern| {
                    let wanted = pattern.status.as_deref().unwrap_or("True");
                    let present = trouble
                        .conditions
                        .iter()
                        .any(|(kind, status)| *kind == pattern.r#type && status == wanted);
                    present.then_some(Evidence::Condition(&pattern.r#type))
                })?,
            };
            Some(Match { action, rule: number, pod, evidence })
        })
    }
}

impl ExitCodes {
    fn matches(&self, exit: &Exit) -> bool {
        let listed = self.values.contains(&exit.code);
        self.container_name.as_ref().is_none_or(|name| *name == exit.container)
            && matches!((self.operator.as_str(), listed), ("In", true) | ("NotIn", false))
    }
}

impl Match<'_> {
    /// The message of the condition that fails the Job.
    pub fn message(&self) -> String {
        let Pod { namespace, name, .. } = self.pod;
        let finding = match self.evidence {
            Evidence::Exit(Exit { container, code, .. }) => {
                format!(
                    "Container {container} for pod {namespace}/{name} failed with exit code {code}"
                )
            }
            Evidence::Condition(kind) => format!("Pod {namespace}/{name} has condition {kind}"),
        };
        format!("{finding} matching {} rule at index {}", self.action.as_str(), self.rule)
    }
}

/// A `successPolicy`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct SuccessPolicy {
    #[serde(deserialize_with = "null_as_default")]
    rules: Vec<SuccessRule>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SuccessRule {
    succeeded_indexes: Option<IndexSet>,
    succeeded_count: Option<u32>,
}

impl SuccessPolicy {
    /// The number of the first rule that these indexes satisfy.
    pub fn satisfied_by(&self, succeeded: &IndexSet) -> Option<usize> {
        self.rules.iter().position(|rule| {
            let (have, need) = match &rule.succeeded_indexes {
                Some(listed) => (
                    listed.ranges().map(|range| succeeded.count_in(&range)).sum(),
                    rule.succeeded_count.or(Some(listed.len())),
                ),
                None => (succeeded.len(), rule.succeeded_count),
            };
            need.is_some_and(|need| have >= need.max(1))
        })
    }
}
