{{- if .Values.node.enabled }}
{{- $name := include "rocport.name" . }}
{{- $namespace := .Release.Namespace | quote }}
# An agent answers `kubectl rocport usage` for a token of this account, which may do nothing else.
{{ include "rocport.account" (list $ "usage") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "rocport.metadata" (list $ "usage") | nindent 2 }}
rules:
  - {apiGroups: [rocport], resources: [usage], verbs: [get]}
---
# An agent can add itself to the roster, and change neither that nor the settings.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "rocport.metadata" (list $ "roster") | nindent 2 }}
  namespace: {{ $namespace }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "rocport.metadata" (list $ "roster") | nindent 2 }}
  namespace: {{ $namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-roster}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-node, namespace: {{ $namespace }}}
{{- if include "rocport.policyVersion" . }}
---
# RBAC cannot limit the names of new objects, and in a shared namespace others trust a ConfigMap by its name.
{{ include "rocport.policy" (list $ "roster" "CREATE" "configmaps") }}
  validations:
    - expression: object.metadata.name.startsWith("rocport-roster.")
      message: the agent may only add to the roster
{{- end }}
{{- /* An upgrade with --reuse-values has no `usage`. */}}
{{- with (.Values.usage).readers }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "rocport.metadata" (list $ "reader") | nindent 2 }}
  {{- if eq $kind "Role" }}
  namespace: {{ $namespace }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [{{ $name }}-usage], verbs: [create]}
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
  {{- else }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "rocport.metadata" (list $ "reader") | nindent 2 }}
  {{- if eq $kind "Role" }}
  namespace: {{ $namespace }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}-reader}
subjects: {{ toJson $.Values.usage.readers }}
{{- end }}
{{- end }}
{{- end }}
