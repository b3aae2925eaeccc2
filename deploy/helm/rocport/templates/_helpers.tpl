{{/* An alias plays no part: it would rename the objects of a release that exists. */}}
{{- define "rocport.application" -}}
{{ .Values.nameOverride | default "rocport" | trunc 30 | trimAll "-" }}
{{- end }}

{{- define "rocport.name" -}}
{{- $application := include "rocport.application" . -}}
{{- if eq $application "rocport" -}}
{{ ternary .Release.Name (printf "%s-rocport" .Release.Name) (contains "rocport" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- else -}}
{{ .Release.Name | trunc (sub 51 (len $application) | int) | trimAll "-." }}-{{ $application }}
{{- end -}}
{{- end }}

{{/* The next three take (list $ COMPONENT). */}}
{{- define "rocport.selector" -}}
app.kubernetes.io/name: {{ include "rocport.application" (first .) | quote }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "rocport.metadata" -}}
name: {{ include "rocport.name" (first .) }}-{{ last . }}
labels:
  {{- include "rocport.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Files.Get "VERSION" | trim | quote }}
{{- end }}

{{/* The same for an object that others find by labels of the user's choice. Takes (list $ COMPONENT LABELS). */}}
{{- define "rocport.labelledMetadata" -}}
{{- $metadata := include "rocport.metadata" (slice . 0 2) | fromYaml -}}
{{- toYaml (mergeOverwrite $metadata (dict "labels" (last . | default dict))) -}}
{{- end }}

{{/* A service account, bound to the ClusterRole of the same name. */}}
{{- define "rocport.account" -}}
{{- $name := printf "%s-%s" (include "rocport.name" (first .)) (last .) -}}
{{- $namespace := (first .).Release.Namespace | quote -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "rocport.metadata" . | nindent 2 }}
  namespace: {{ $namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "rocport.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}
{{- end }}

{{- define "rocport.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default (.Files.Get "VERSION" | trim)) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* With those of a parent chart, which may be plain names. */}}
{{- define "rocport.pullSecrets" -}}
{{- $secrets := .Values.image.pullSecrets | default list -}}
{{- range (.Values.global).imagePullSecrets -}}
{{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) -}}
{{- end -}}
{{ uniq $secrets | toJson }}
{{- end }}

{{/* For a container that only writes to a folder of the host. */}}
{{- define "rocport.writer" -}}
securityContext:
  runAsUser: 0
  runAsGroup: 0
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  # Under SELinux an ordinary container may not write to the host's folders.
  seLinuxOptions: {type: spc_t}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Meets the Pod Security Standard "restricted". */}}
{{- define "rocport.restricted" -}}
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What plugin, agent and DRA driver share. It ends inside volumeMounts, for each to add its own. */}}
{{- define "rocport.daemon" -}}
{{ include "rocport.image" . }}
# The kernel hides a GPU's KFD topology from a process whose device cgroup denies that GPU, and a pod has no way
# to ask for all render nodes but this one.
securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0, readOnlyRootFilesystem: true}
# The usual place is under /dev, which here is the host's.
terminationMessagePath: /termination-log
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: sys, mountPath: /sys, readOnly: true}
  - {name: dev, mountPath: /dev, readOnly: true}
  - {name: settings, mountPath: /etc/rocport, readOnly: true}
  - {name: hook, mountPath: {{ .Values.node.hookFolder | quote }}, readOnly: true}
  - {name: cdi, mountPath: /run/cdi}
  - {name: node-records, mountPath: /run/rocport-node}
{{- end }}

{{/* The volume that Kubernetes would otherwise mount in every container of the pod. */}}
{{- define "rocport.token" -}}
- name: token
  projected:
    sources:
      - serviceAccountToken: {path: token}
      - configMap: {name: kube-root-ca.crt}
{{- end }}
