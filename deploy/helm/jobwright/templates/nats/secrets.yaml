{{- if and .Values.nats.bundled .Values.nats.createSecrets }}
{{- $name := include "jobwright.name" . }}
{{- /* An upgrade keeps the passwords that the cluster already has. */}}
{{- $services := (lookup "v1" "Secret" .Release.Namespace (printf "%s-nats" $name)).data | default dict }}
{{- $history := (lookup "v1" "Secret" .Release.Namespace (printf "%s-nats-history" $name)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "jobwright.metadata" (list . "nats") | nindent 2 }}
data:
  {{- range list "job-tracker" "backoff-scheduler" "ttl-cleaner" "route" }}
  {{ . }}: {{ get $services . | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
---
# Apart from the others, so that RBAC can hand out this one alone.
apiVersion: v1
kind: Secret
metadata:
  {{- include "jobwright.metadata" (list . "nats-history") | nindent 2 }}
data:
  username: {{ b64enc "history" | quote }}
  password: {{ $history.password | default (randAlphaNum 32 | b64enc) | quote }}
{{- end }}
