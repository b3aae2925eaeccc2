{{- if (.Values.memoryUnitPolicy).enabled }}
{{- $component := list $ "memory-unit" }}
apiVersion: {{ include "rocport.policyVersion" . }}
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
spec:
  policyName: {{ include "rocport.name" . }}-memory-unit
  validationActions: [Deny]
---
apiVersion: {{ include "rocport.policyVersion" . }}
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
spec:
  # It only gives advice, and sees every pod of the cluster.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      # So that the author reads the message, and not a controller.
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    {{- range $name, $object := dict "wrong" "object" "wrongBefore" "oldObject" }}
    # The kubelet lists at most 65,536 units, so a larger number is one of bytes.
    - name: {{ $name }}
      expression: >-
        [dyn({{ $object }}).spec].map(spec, spec.?jobTemplate.spec.orValue(spec))
          .map(spec, spec.?template.spec.orValue(spec))
          .map(pod, pod.?initContainers.orValue([]) + pod.containers)[0]
          .map(each, string(each.?resources.limits[?"amd.com/gpu-mem"].orValue("0")))
          .filter(amount, amount.endsWith("i") || quantity(amount).isGreaterThan(quantity("65536")))
    {{- end }}
  validations:
    # What was there before the policy can still be scaled and deleted.
    - expression: size(variables.wrong) == 0 || (oldObject != null && variables.wrong == variables.wrongBefore)
      message: amd.com/gpu-mem counts whole GiB and takes no unit
      messageExpression: >-
        "amd.com/gpu-mem counts whole GiB and takes no unit: write " +
        string(int((quantity(variables.wrong[0]).asApproximateFloat() + 1073741823.0) / 1073741824.0)) +
        ", not " + variables.wrong[0]
{{- end }}
