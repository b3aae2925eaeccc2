{{- if .Values.extender.enabled }}
{{- $extender := .Values.extender }}
{{- $component := list $ "extender" }}
{{ include "rocport.account" $component }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  {{- with $extender.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "rocport.selector" $component | nindent 4 }}
  ports:
    - {name: https, port: {{ $extender.port }}, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  # Two at once could each bind a pod to the same free memory.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "rocport.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "rocport.selector" $component | nindent 8 }}
    spec:
      serviceAccountName: {{ include "rocport.name" . }}-extender
      automountServiceAccountToken: false
      priorityClassName: system-cluster-critical
      nodeSelector: {{ toJson $extender.nodeSelector }}
      tolerations: {{ toJson $extender.tolerations }}
      imagePullSecrets: {{ include "rocport.pullSecrets" . }}
      containers:
        - name: extender
          {{- include "rocport.image" . | nindent 10 }}
          command:
            - rocport-scheduler
            - --listen=:{{ $extender.port }}
            - --tls-cert=/etc/rocport/tls/tls.crt
            - --tls-key=/etc/rocport/tls/tls.key
            - --client-ca=/etc/rocport/tls/ca.crt
          args: {{ toJson $extender.args }}
          env: {{ toJson .Values.extraEnv }}
          ports:
            - {name: https, containerPort: {{ $extender.port }}}
          readinessProbe:
            httpGet: {scheme: HTTPS, path: /readyz, port: https}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {scheme: HTTPS, path: /healthz, port: https}
            periodSeconds: 30
            timeoutSeconds: 10
          resources: {{ toJson $extender.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "rocport.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/rocport/tls, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        {{- include "rocport.token" . | nindent 8 }}
        - name: tls
          secret:
            secretName: {{ required "extender.tlsSecret must name a Secret: the extender binds pods, so it serves only TLS" $extender.tlsSecret | quote }}
{{- end }}
