{{- if .Values.node.enabled }}
{{- $component := list $ "node" }}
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
{{- if include "rocport.policyVersion" . }}
---
# RBAC cannot say "its own keys on its own node", and NodeRestriction holds only kubelets.
{{ include "rocport.policy" (list $ "node" "UPDATE" "nodes") }}
  variables:
    {{- range $map := list "labels" "annotations" }}
    - {name: old_{{ $map }}, expression: "oldObject.metadata.?{{ $map }}.orValue({})"}
    - {name: new_{{ $map }}, expression: "object.metadata.?{{ $map }}.orValue({})"}
    - name: changed_{{ $map }}
      expression: >-
        variables.old_{{ $map }}.filter(key, !(key in variables.new_{{ $map }})) +
        variables.new_{{ $map }}.filter(key, !(key in variables.old_{{ $map }}) ||
          variables.old_{{ $map }}[key] != variables.new_{{ $map }}[key])
    {{- end }}
  validations:
    {{- /* A pod's token names its node from 1.30, and before that only behind a feature gate. */}}
    - expression: >-
        object.metadata.name in request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue(
          [{{ if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}object.metadata.name{{ end }}])
      message: the agent may change only the node that it runs on
    - expression: object.spec == oldObject.spec
      message: the agent may not change a node's spec
    {{- range list "ownerReferences" "finalizers" "generateName" }}
    - expression: object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
      message: the agent may not change a node's {{ . }}
    {{- end }}
    {{- $kinds := list "device-id" "product-name" "vram" "simd-count" "cu-count" "family" "gfx-target" "firmware"
          "driver-version" "driver-src-version" "rocm-version" "compute-memory-partition"
          "compute-partitioning-supported" "memory-partitioning-supported" "sharing" "replicas" }}
    - expression: >-
        variables.changed_labels.all(key, key.matches("^(beta[.])?amd[.]com/gpu[.]({{ join "|" $kinds }})([.]|$)"))
      message: the agent may change only its own labels
    - expression: variables.changed_annotations.all(key, key in ["rocport/gpus", "rocport/usage"])
      message: the agent may change only its own annotations
{{- end }}
{{- end }}
