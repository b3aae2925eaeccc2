{{- /* Values that would otherwise do nothing, in silence. An upgrade with --reuse-values may lack any of them. */}}
{{- if eq (toString .Values.enabled) "false" }}
{{- fail (printf "enabled is false, and only a parent chart can act on that: give its dependency `condition: %s.enabled`" .Chart.Name) }}
{{- end }}
{{- if not .Values.node.enabled }}
{{- if (.Values.serviceMonitor).enabled }}
{{- fail "serviceMonitor.enabled needs node.enabled. Scrape agents that run as host services as docs/how-to/scrape-metrics.md shows" }}
{{- end }}
{{- if (.Values.seccompProfile).enabled }}
{{- fail "seccompProfile.enabled needs node.enabled. On nodes with the packages, copy the profile as docs/reference/device-plugin.md shows" }}
{{- end }}
{{- end }}
{{- if and (.Values.memoryUnitPolicy).enabled (not (include "rocport.policyVersion" .)) }}
{{- fail "memoryUnitPolicy.enabled needs admission policies: Kubernetes 1.30, or 1.29 with ValidatingAdmissionPolicy turned on" }}
{{- end }}
