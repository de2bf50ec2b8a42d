//! One trace follows a failed pod through the scheduler to its replacement.

use std::collections::HashMap;

use jobwright_core::Request;
use jobwright_events::{RetryId, RetryWanted};
use jobwright_model::Uid;
use jobwright_runtime::trace::{continue_from, traceparent};
use tracing::{Span, info_span};

/// Failures whose trace is remembered, at least; at most twice as many.
const REMEMBERED: usize = 4096;

/// The latest `traceparent` of recent failures, by failed pod. Empty while traces are off.
#[derive(Default)]
pub(crate) struct Traces {
    recent: HashMap<Uid, String>,
    older: HashMap<Uid, String>,
}

impl Traces {
    /// The `traceparent` for a question to the scheduler. Repeats stay in the first one's trace.
    pub(crate) fn asking(&mut self, wanted: &RetryWanted) -> Option<String> {
        let RetryId { job, index, failed_pod } = &wanted.retry;
        let parent = self.get(failed_pod).map(str::to_owned).or_else(|| {
            traceparent(&info_span!(
                parent: None,
                "pod failed",
                k8s.namespace.name = %job.namespace,
                k8s.job.name = %job.name,
                k8s.job.uid = %job.uid,
                k8s.pod.uid = %failed_pod,
                index,
                streak = wanted.streak,
            ))
        })?;
        self.remember(failed_pod, parent.clone());
        Some(parent)
    }

    /// Makes the replacement a child of the scheduler's span. Every tracker hears every answer,
    /// but only the one that asked keeps it.
    pub(crate) fn granted(&mut self, retry: &RetryId, traceparent: Option<String>) {
        if let Some(parent) = traceparent.filter(|_| self.get(&retry.failed_pod).is_some()) {
            self.remember(&retry.failed_pod, parent);
        }
    }

    /// The span of a request that continues a trace.
    pub(crate) fn span(&self, request: &Request) -> Span {
        let Request::CreatePod(pod) = request else { return Span::none() };
        pod.follows.as_ref().and_then(|failed_pod| self.get(failed_pod)).map_or_else(
            Span::none,
            |parent| {
                let span = info_span!(
                    parent: None,
                    "create replacement pod",
                    k8s.namespace.name = %pod.job.namespace,
                    k8s.job.name = %pod.job.name,
                    k8s.pod.name = %pod.name,
                );
                continue_from(span, Some(parent))
            },
        )
    }

    fn get(&self, failed_pod: &Uid) -> Option<&str> {
        self.recent.get(failed_pod).or_else(|| self.older.get(failed_pod)).map(String::as_str)
    }

    fn remember(&mut self, failed_pod: &Uid, traceparent: String) {
        if self.recent.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(failed_pod.clone(), traceparent);
    }
}
