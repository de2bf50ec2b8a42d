image:
  # Each service runs <repository>/<service>:<tag>. Build the images with deploy/Dockerfile.
  repository: localhost/jobwright
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
priorityClassName: ""
# Set this if your pods' first address is an IPv6 one.
ipv6: false

# claimed: run the Jobs whose spec.managedBy is jobwright.dev/controller.
# all: run the built-in controller's Jobs too. Switch that controller off first.
scope: claimed

log:
  level: info
  format: json

# OTEL_* variables for all three services, such as
#   OTEL_EXPORTER_OTLP_ENDPOINT: http://collector.observability:4318
# One that holds a secret belongs in a service's extraEnv, with valueFrom.
otel: {}

jobTracker:
  replicas: 1
  # Keys of the service's settings file, such as backoff_base: 2s or pending_timeout: 15m.
  settings: {}
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 1Gi }
  podDisruptionBudget: { enabled: true, maxUnavailable: 1 }
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

backoffScheduler:
  replicas: 1
  # Such as retry_rate: 50.
  settings: {}
  resources:
    requests: { cpu: 10m, memory: 32Mi }
    limits: { memory: 256Mi }
  podDisruptionBudget: { enabled: true, maxUnavailable: 1 }
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

ttlCleaner:
  replicas: 1
  # Such as ttl_after_succeeded: 24h. Setting ttl_pods or ttl_resources also grants the access
  # that they need, for which each entry of ttl_resources names its plural as `resource`.
  settings: {}
  resources:
    requests: { cpu: 20m, memory: 64Mi }
    limits: { memory: 512Mi }
  podDisruptionBudget: { enabled: true, maxUnavailable: 1 }
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

nats:
  # false: use the server under `external`.
  bundled: true
  # 1 or 3, fixed at install. Three keep the ledger through the loss of one disk.
  replicas: 1
  image: nats:2.10.27-alpine
  storage:
    # Leave room for two streams of ledger_max_bytes; NATS uses at most three quarters.
    size: 2Gi
    # Empty means the cluster's default class.
    className: ""
  # false: the passwords come from Secrets that you make with deploy/create-secrets. Choose this
  # wherever the chart is rendered without a cluster (helm template, Argo CD), since every such
  # rendering would invent new passwords.
  createSecrets: true
  # RBAC subjects who may read the ledger with `kubectl jobwright`, such as
  #   - { kind: Group, name: developers }
  historyReaders: []
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}

  external:
    url: ""
    # Copies of each ledger stream.
    streamReplicas: 1
    # The Secret holds, for each <service>:
    #   password:    the keys <service>.user and <service>.password
    #   credentials: the key <service>.creds, a NATS credentials file
    auth: { type: none, secretName: "" }
    # A Secret with the key ca.crt, for a server whose certificate no public authority signed.
    caSecretName: ""
    # A Secret with the keys tls.crt and tls.key, for a server that asks for a client certificate.
    certificateSecretName: ""

networkPolicy:
  enabled: true
  # Peers that may reach the bundled NATS besides the services. A port-forward needs no entry.
  natsClients: []
  # Peers that may reach /metrics.
  metricsClients:
    - namespaceSelector: {}

# Sets spec.managedBy on new Jobs in namespaces labelled jobwright.dev/manage=true.
# Needs Kubernetes 1.36, or 1.34 with the MutatingAdmissionPolicy beta switched on.
admissionPolicy:
  enabled: false

# Gives the services' API requests a priority level, and keeps their Lease renewals out of its queue.
flowSchema:
  enabled: false
  # The level that the built-in Job controller has.
  priorityLevel: workload-high

# These two need the Prometheus Operator; `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
