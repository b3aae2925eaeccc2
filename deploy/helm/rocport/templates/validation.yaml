{{- $byClaim := include "rocport.servesClaims" . -}}
apiVersion: v1
kind: Pod
metadata:
  {{- include "rocport.metadata" (list $ "validation") | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: test
    # A pod that failed stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  imagePullSecrets: {{ include "rocport.pullSecrets" . }}
  tolerations: {{ toJson .Values.node.tolerations }}
  {{- if .Values.runtimeClass.enabled }}
  runtimeClassName: rocport
  {{- end }}
  {{- if $byClaim }}
  {{- if .Values.node.enabled }}
  nodeSelector: {{ toJson .Values.node.nodeSelector }}
  {{- end }}
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: {{ include "rocport.name" . }}-validation}
  {{- end }}
  containers:
    - name: check-gpus
      {{- include "rocport.image" . | nindent 6 }}
      command: [check-gpus]
      resources:
        {{- if $byClaim }}
        claims: [{name: gpu}]
        {{- else }}
        limits: {{ dict .Values.validation.resource 1 | toJson }}
        {{- end }}
      {{- include "rocport.restricted" . | nindent 6 }}
