{{/* The API version of admission policies. Empty on Kubernetes 1.29, unless its administrator has turned them on. */}}
{{- define "rocport.policyVersion" -}}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version -}}
admissionregistration.k8s.io/v1
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/ValidatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1beta1
{{- end -}}
{{- end }}

{{/* A policy for the node pod's account, with its binding. Takes (list $ COMPONENT RULE), and ends inside spec. */}}
{{- define "rocport.policy" -}}
{{- $root := first . }}
{{- $component := slice . 0 2 }}
{{- $name := include "rocport.name" $root -}}
apiVersion: {{ include "rocport.policyVersion" $root }}
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
spec:
  policyName: {{ $name }}-{{ last $component }}
  validationActions: [Deny]
---
apiVersion: {{ include "rocport.policyVersion" $root }}
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {{ last . }}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ $root.Release.Namespace }}:{{ $name }}-node"
{{- end }}

{{/* CEL for whether a name is that of the token's node. Takes (list $ EXPRESSION). */}}
{{- define "rocport.isOwnNode" -}}
{{- /* A pod's token names its node from 1.30, and before that only behind a feature gate. */}}
{{- $unnamed := ternary (last .) "" (semverCompare "<1.30.0-0" (first .).Capabilities.KubeVersion.Version) }}
{{- printf `%s in request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([%s])` (last .) $unnamed | toJson }}
{{- end }}
