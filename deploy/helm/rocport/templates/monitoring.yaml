{{- $namespace := .Release.Namespace | quote }}
{{- if (.Values.serviceMonitor).enabled }}
{{- $component := list $ "node" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
  namespace: {{ $namespace }}
spec:
  clusterIP: None
  # An agent that is not ready has the most to tell.
  publishNotReadyAddresses: true
  selector:
    {{- include "rocport.selector" $component | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.node.agent.port }}, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "rocport.labelledMetadata" (append $component .Values.serviceMonitor.labels) | nindent 2 }}
  namespace: {{ $namespace }}
spec:
  selector:
    matchLabels:
      {{- include "rocport.selector" $component | nindent 6 }}
  namespaceSelector: {matchNames: [{{ $namespace }}]}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval | default "10s" }}
      honorLabels: true
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        # In place of the pod's address, so that a series outlasts the pod.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, replacement: rocport, targetLabel: job}
        # In our series these name a GPU's tenant, and an idle GPU must not seem to be the agent's.
        - {action: labeldrop, regex: namespace|pod|container}
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "rocport.labelledMetadata" (list $ "alerts" .Values.prometheusRule.labels) | nindent 2 }}
  namespace: {{ $namespace }}
spec:
  {{- .Files.Get "files/monitoring/alerts.yml" | nindent 2 }}
{{- end }}
{{- if (.Values.dashboard).enabled }}
{{- $dashboard := .Values.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rocport.labelledMetadata" (list $ "dashboard" ($dashboard.labels | default (dict "grafana_dashboard" "1"))) | nindent 2 }}
  namespace: {{ $dashboard.namespace | default .Release.Namespace | quote }}
  {{- with $dashboard.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
data:
  rocport.json: {{ .Files.Get "files/monitoring/dashboard.json" | toJson }}
{{- end }}
