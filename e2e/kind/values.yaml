# What the tests install: everything that needs no CRD. The plain manifests cover the defaults.
image:
  pullPolicy: Never
nats:
  replicas: 3
  historyReaders:
    - { kind: Group, name: history-readers }
networkPolicy:
  # Lets the tests' pods through to NATS, so that its own checks are what refuses them.
  natsClients:
    - namespaceSelector: {}
admissionPolicy:
  enabled: true
flowSchema:
  enabled: true
grafanaDashboard:
  enabled: true
# Small requests, so that every surge of replicas fits on a two-core node.
jobTracker:
  resources: { requests: { cpu: 20m } }
ttlCleaner:
  settings:
    ttl_pods: true
