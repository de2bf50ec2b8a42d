{{- if .Values.nats.bundled }}
{{- $name := include "jobwright.name" . }}
# What kubectl-jobwright needs to find NATS, reach it, and see which replicas are live.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "jobwright.metadata" (list . "history-reader") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services, pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-nats-history]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/portforward]
    resourceNames:
      {{- range until (int .Values.nats.replicas) }}
      - {{ $name }}-nats-{{ . }}
      {{- end }}
    verbs: [get, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
{{- with .Values.nats.historyReaders }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "jobwright.metadata" (list $ "history-reader") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-history-reader
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
