{{- if .Values.node.enabled }}
{{- $component := list $ "node" }}
{{- $name := printf "%s-node" (include "rocport.name" .) }}
{{ include "rocport.account" $component }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
rules:
  # Labels, and the annotation that the extender reads.
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  # An event on a pod that uses more than its share, or cannot use its GPU.
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # For bills: labels, images, init containers, and whether a container has started.
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [list, watch]}
  # Whether someone may read usage.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
---
# RBAC cannot say "its own node". A pod's token names the node, so this can.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  validations:
    - expression: >-
        object.metadata.name in request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
      message: the agent may change only the node that it runs on
    - expression: object.spec == oldObject.spec
      message: the agent may not change a node's spec
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
