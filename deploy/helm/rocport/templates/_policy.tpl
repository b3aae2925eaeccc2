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
