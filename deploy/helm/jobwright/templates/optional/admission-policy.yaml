{{- if .Values.admissionPolicy.enabled }}
{{- $stable := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- $version := $stable | ternary "v1" "v1beta1" }}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "jobwright.clusterMetadata" (list . "claim-jobs") | nindent 2 }}
spec:
  # Should the policy fail, the built-in controller runs the Job.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE]
    namespaceSelector:
      matchLabels:
        jobwright.dev/manage: "true"
      # A Job that repairs Jobwright must not wait for Jobwright.
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [{{ .Release.Namespace | quote }}]
  matchConditions:
    - name: names-no-controller
      expression: "!has(object.spec.managedBy)"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "add", path: "/spec/managedBy", value: "jobwright.dev/controller"}]'
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "jobwright.clusterMetadata" (list . "claim-jobs") | nindent 2 }}
spec:
  policyName: {{ include "jobwright.name" . }}-claim-jobs
{{- end }}
