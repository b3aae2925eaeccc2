{{- if include "rocport.hasDra" . }}
{{- if or (semverCompare "<1.34.0-0" .Capabilities.KubeVersion.Version) (not (.Capabilities.APIVersions.Has "resource.k8s.io/v1")) }}
{{- fail (printf "DRA needs the API resource.k8s.io/v1, of Kubernetes 1.34 or later, and this cluster (%s) does not serve it. Take kubernetes = \"dra\" out of node.settings and set dra.enabled=false; or give `helm template` --kube-version and --api-versions" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- if ne (toString (.Values.dra).deviceClasses) "false" }}
{{ .Files.Get "files/device-classes.yaml" }}
{{- end }}
{{- if include "rocport.servesClaims" . }}
---
# For the pod of `helm test`.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  {{- include "rocport.metadata" (list $ "validation") | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  spec:
    devices:
      requests:
        - {name: gpu, exactly: {deviceClassName: gpu.amd.com}}
{{- end }}
{{- else if and .Values.node.enabled (include "rocport.choosesDra" .) }}
{{- fail "node.settings has kubernetes = \"dra\" and dra.enabled is false, so nothing would offer the GPUs. Set dra.enabled=auto" }}
{{- end }}
