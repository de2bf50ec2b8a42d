{{- define "jobwright.flowSubjects" -}}
{{- range list "job-tracker" "ttl-cleaner" }}
- kind: ServiceAccount
  serviceAccount:
    name: {{ include "jobwright.name" $ }}-{{ . }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end -}}

{{- if .Values.flowSchema.enabled }}
# A replica that cannot renew its Lease stops working, so renewals must not queue behind pod writes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "jobwright.clusterMetadata" (list . "leases") | nindent 2 }}
spec:
  matchingPrecedence: 250
  priorityLevelConfiguration:
    name: leader-election
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        {{- include "jobwright.flowSubjects" . | trim | nindent 8 }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: ["*"]
          namespaces: [{{ .Release.Namespace | quote }}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "jobwright.clusterMetadata" (list . "work") | nindent 2 }}
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration:
    name: {{ .Values.flowSchema.priorityLevel | quote }}
  # One busy namespace does not crowd out the rest.
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        {{- include "jobwright.flowSubjects" . | trim | nindent 8 }}
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          verbs: ["*"]
          namespaces: ["*"]
          clusterScope: true
{{- end }}
