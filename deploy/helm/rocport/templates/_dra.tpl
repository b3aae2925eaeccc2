{{/* Each of these is "true" or empty. An upgrade with --reuse-values may have no `dra`. */}}

{{/* Whether node.settings has kubernetes = "dra", with any of TOML's quotes. */}}
{{- define "rocport.choosesDra" -}}
{{- if regexMatch `(?m)^[ \t\x{FEFF}]*["']?kubernetes["']?[ \t]*=[ \t]*["']+\s*dra["']` (toString .Values.node.settings) }}true{{ end -}}
{{- end }}

{{/* Whether the release has the driver or, with no DaemonSet, serves nodes that have it. */}}
{{- define "rocport.hasDra" -}}
{{- $enabled := toString (.Values.dra).enabled -}}
{{- if eq $enabled "false" -}}
{{- else if or (eq $enabled "true") (include "rocport.choosesDra" .) -}}
true
{{- else if .Values.node.enabled -}}
{{- /* A driver stays until it is turned off: without it, a pod that has a claim would never finish terminating. */ -}}
{{- $running := lookup "apps/v1" "DaemonSet" .Release.Namespace (printf "%s-node" (include "rocport.name" .)) -}}
{{- range (((($running).spec).template).spec).containers }}{{ if eq .name "dra" }}true{{ end }}{{ end -}}
{{- end -}}
{{- end }}

{{/* Whether a pod gets a GPU of the release's nodes by a claim. */}}
{{- define "rocport.servesClaims" -}}
{{- include (ternary "rocport.choosesDra" "rocport.hasDra" .Values.node.enabled) . -}}
{{- end }}
