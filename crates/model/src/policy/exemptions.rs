//! Objects that another tool waits for, or would create and run again if they vanished.

use crate::meta::Metadata;

const ANNOTATIONS: [&str; 5] = [
    "helm.sh/hook",
    "argocd.argoproj.io/hook",
    "argocd.argoproj.io/tracking-id",
    // Config Sync and kpt.
    "config.k8s.io/owning-inventory",
    "configmanagement.gke.io/managed",
];

const LABELS: [&str; 7] = [
    "argocd.argoproj.io/instance",
    // Argo CD's label tracking. Other tools set it too, and an object in doubt is kept.
    "app.kubernetes.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
    // Fleet.
    "objectset.rio.cattle.io/hash",
    "kapp.k14s.io/app",
    "kueue.x-k8s.io/multikueue-origin",
];

/// Whether only a TTL on the object itself may delete it.
pub fn is_exempt_from_default_ttl(metadata: &Metadata) -> bool {
    metadata.namespace == "kube-system"
        || metadata.controller().is_some()
        || ANNOTATIONS.iter().any(|key| metadata.annotations.contains_key(*key))
        || LABELS.iter().any(|key| metadata.labels.contains_key(*key))
}
