{{- if (.Values.networkPolicy).enabled }}
{{- $policy := .Values.networkPolicy }}
{{- range $part := list "node" "extender" }}
{{- if (get $.Values $part).enabled }}
{{- $component := list $ $part }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  podSelector:
    matchLabels:
      {{- include "rocport.selector" $component | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # The kubelet's probes need no rule, since a pod's own node can always reach it.
  ingress:
    {{- if eq $part "node" }}
    - ports: [{protocol: TCP, port: {{ $.Values.node.agent.port }}}]
      from:
        {{- if not $policy.scrapers }}
        - podSelector: {}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
        {{- end }}
        {{- range concat ($policy.scrapers | default list) ($policy.controlPlane | default list) }}
        - {{ toJson . }}
        {{- end }}
    {{- else }}
    - ports: [{protocol: TCP, port: {{ $.Values.extender.port }}}]
      {{- with $policy.controlPlane }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
  egress:
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
        {{- range $policy.apiServerPorts | default (list 443 6443 8443 16443) }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
{{- end }}
{{- end }}
{{- end }}
