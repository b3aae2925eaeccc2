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
  # The condition AmdGpuUnhealthy.
  - {apiGroups: [""], resources: [nodes/status], verbs: [get, patch]}
  # Events on a GPU's health, and on a pod that uses more than its share or cannot use its GPU.
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # For bills: labels, images, init containers, and whether a container has started.
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [list, watch]}
  # Whether someone may read usage.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- if include "rocport.hasDra" . }}
  # For the DRA driver, which also gets its Node.
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
---
{{ include "rocport.policy" (list $ "dra" `{apiGroups: [resource.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [resourceslices]}`) }}
  validations:
    - expression: "[object, oldObject].all(slice, slice == null || slice.spec.driver == 'gpu.amd.com')"
      message: the driver may change only the slices of gpu.amd.com
    - expression: >-
        [object, oldObject].all(slice, slice == null || slice.spec.?nodeName.orValue("") in
          request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]))
      message: the driver may change only the slices of the node that it runs on
{{- end }}
{{- if include "rocport.policyVersion" . }}
---
# RBAC cannot say "its own keys on its own node", and NodeRestriction holds only kubelets.
{{ include "rocport.policy" (list $ "node" `{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}`) }}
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
    - {name: old_status, expression: "dyn(oldObject).?status.orValue({})"}
    - {name: new_status, expression: "dyn(object).?status.orValue({})"}
  validations:
    - expression: {{ include "rocport.isOwnNode" (list $ "object.metadata.name") }}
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
    - expression: >-
        [variables.old_status, variables.new_status].all(status, status.all(key, key == "conditions" ||
          key in variables.old_status && key in variables.new_status &&
            variables.old_status[key] == variables.new_status[key]))
      message: the agent may change nothing of a node's status but its own condition
    - expression: >-
        variables.old_status.?conditions.orValue([]).filter(each, each.type != "AmdGpuUnhealthy") ==
        variables.new_status.?conditions.orValue([]).filter(each, each.type != "AmdGpuUnhealthy")
      message: the agent may change only its own condition
---
{{ include "rocport.policy" (list $ "events" `{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}`) }}
  validations:
    - expression: {{ include "rocport.isOwnNode" (list $ `object.?source.?host.orValue("")`) }}
      message: the agent may post events only from the node that it runs on
    - expression: >-
        object.involvedObject.kind == "Pod" || object.involvedObject.kind == "Node" &&
          object.involvedObject.name == object.?source.?host.orValue("")
      message: the agent may post events only on pods and on its own node
{{- end }}
{{- end }}
