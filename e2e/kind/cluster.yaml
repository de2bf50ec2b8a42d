kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
# MutatingAdmissionPolicy is a beta API, and so switched off, before Kubernetes 1.36.
featureGates:
  MutatingAdmissionPolicy: true
runtimeConfig:
  admissionregistration.k8s.io/v1beta1: "true"
kubeadmConfigPatches:
  # One short-lived node on a busy machine: no elections to lose, and no data worth an fsync.
  - |
    kind: ClusterConfiguration
    controllerManager:
      extraArgs: { leader-elect: "false" }
    scheduler:
      extraArgs: { leader-elect: "false" }
    etcd:
      local:
        extraArgs: { unsafe-no-fsync: "true" }
