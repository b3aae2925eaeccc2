{{- if .Values.node.enabled }}
{{- $node := .Values.node }}
{{- $component := list $ "node" }}
{{- $hook := printf "%s/rocport-hook" (clean $node.hookFolder) }}
{{- $isK0s := contains "+k0s" .Capabilities.KubeVersion.Version }}
{{- $kubelet := $node.kubeletFolder | default (ternary "/var/lib/k0s/kubelet" "/var/lib/kubelet" $isK0s) }}
{{- $hasDra := include "rocport.hasDra" . }}
{{- $profile := and (.Values.seccompProfile).enabled (.Files.Get "files/memory-policy.json") }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
data:
  config.toml: {{ $node.settings | toJson }}
  {{- with $profile }}
  memory-policy.json: {{ toJson . }}
  {{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "rocport.metadata" $component | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  {{- with $node.updateStrategy }}
  updateStrategy: {{ toJson . }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "rocport.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "rocport.selector" $component | nindent 8 }}
      annotations:
        checksum/settings: {{ sha256sum $node.settings }}
        {{- with $profile }}
        checksum/seccomp: {{ sha256sum . }}
        {{- end }}
        {{- /* A Prometheus that follows both would have every series twice. */}}
        {{- if not (.Values.serviceMonitor).enabled }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ $node.agent.port | quote }}
        {{- end }}
        kubectl.kubernetes.io/default-container: plugin
    spec:
      serviceAccountName: {{ include "rocport.name" . }}-node
      # Only the agent{{ if $hasDra }} and the DRA driver get{{ else }} gets{{ end }} the token.
      automountServiceAccountToken: false
      priorityClassName: {{ $node.priorityClassName | quote }}
      nodeSelector: {{ toJson $node.nodeSelector }}
      tolerations: {{ toJson $node.tolerations }}
      imagePullSecrets: {{ include "rocport.pullSecrets" . }}
      hostNetwork: {{ $node.hostNetwork }}
      # KFD and the hook know processes by the host's ids.
      hostPID: true
      initContainers:
        {{- if $node.loadDriver }}
        - name: driver
          {{- include "rocport.image" . | nindent 10 }}
          command: [sh, -c, {{ .Files.Get "files/load-driver.sh" | toJson }}]
          resources:
            requests: {cpu: 10m, memory: 8Mi}
          securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: sys, mountPath: /sys, readOnly: true}
        {{- end }}
        {{- if $profile }}
        # By a rename, since the engine reads it whenever a container starts. For the same reason it is never removed.
        - name: seccomp
          {{- include "rocport.image" . | nindent 10 }}
          command: [sh, -ec, "cp /chart/memory-policy.json /profiles/new; mv /profiles/new /profiles/memory-policy.json"]
          resources:
            requests: {cpu: 10m, memory: 8Mi}
          {{- include "rocport.writer" . | nindent 10 }}
          volumeMounts:
            - {name: settings, mountPath: /chart, readOnly: true}
            - {name: profiles, mountPath: /profiles}
        {{- end }}
        # A sidecar starts before the others and stops after them, so the spec never names a missing hook.
        - name: hook
          {{- include "rocport.image" . | nindent 10 }}
          restartPolicy: Always
          command: [deliver-hook, {{ $node.hookFolder | quote }}]
          startupProbe:
            exec: {command: [{{ $hook | quote }}, --help]}
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 120
          resources:
            requests: {cpu: 1m, memory: 8Mi}
          {{- include "rocport.writer" . | nindent 10 }}
          volumeMounts:
            - {name: hook, mountPath: {{ $node.hookFolder | quote }}}
            - {name: cdi, mountPath: /run/cdi}
            - {name: etc, mountPath: /host-etc, readOnly: true}
            - {name: alternatives, mountPath: /alternatives}
      containers:
        - name: plugin
          command: [rocport-plugin, --hook-path, {{ $hook | quote }}]
          args: {{ toJson $node.plugin.args }}
          resources: {{ toJson $node.plugin.resources }}
          {{- include "rocport.daemon" . | nindent 10 }}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            {{- if $hasDra }}
            - {name: dra, mountPath: /var/lib/kubelet/plugins/gpu.amd.com, readOnly: true}
            {{- end }}
        - name: agent
          command:
            - rocport-agent
            - {{ printf "--hook-path=%s" $hook | quote }}
            - {{ printf "--listen=%s:%v" $node.agent.address $node.agent.port | quote }}
            - {{ printf "--usage-namespace=%s" .Release.Namespace | quote }}
            - --usage-account={{ include "rocport.name" . }}-usage
            - --pod-name=$(POD_NAME)
          args: {{ toJson $node.agent.args }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: DS_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $node.agent.port }}}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # A restart does not mend a file that hangs, and would only interrupt the billing.
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          resources: {{ toJson $node.agent.resources }}
          {{- include "rocport.daemon" . | nindent 10 }}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins, readOnly: true}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: opt, mountPath: /opt, readOnly: true}
            - {name: alternatives, mountPath: /etc/alternatives, readOnly: true}
            - {name: holdings, mountPath: /run/rocport}
            - {name: ledger, mountPath: /var/lib/rocport}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- if $hasDra }}
            - {name: dra, mountPath: /var/lib/kubelet/plugins/gpu.amd.com, readOnly: true}
            {{- end }}
        {{- if $hasDra }}
        {{- $dra := .Values.dra | default dict }}
        {{- $port := $dra.port | default 9488 }}
        {{- if eq (int $port) (int $node.agent.port) }}
        {{- fail "dra.port and node.agent.port must differ, since driver and agent are in one pod" }}
        {{- end }}
        # In this pod, so that the hook is there for as long as claims are prepared.
        - name: dra
          command:
            - rocport-dra
            - {{ printf "--hook-path=%s" $hook | quote }}
            - {{ printf "--kubelet-dir=%s" (clean $kubelet) | quote }}
            - --listen=:{{ $port }}
          args: {{ $dra.args | default list | toJson }}
          env:
            - {name: DS_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          # The port is not declared, or Prometheus would look for metrics there.
          readinessProbe:
            httpGet: {path: /healthz, port: {{ $port }}}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: {{ $port }}}
            periodSeconds: 30
            timeoutSeconds: 10
          resources: {{ $dra.resources | default $node.plugin.resources | toJson }}
          {{- include "rocport.daemon" . | nindent 10 }}
            # At the host's own paths, because the driver tells the kubelet where its socket is.
            - {name: dra, mountPath: {{ printf "%s/plugins/gpu.amd.com" $kubelet | clean | quote }}}
            - {name: plugins-registry, mountPath: {{ printf "%s/plugins_registry" $kubelet | clean | quote }}}
            - {name: pod-resources, mountPath: {{ printf "%s/pod-resources" $kubelet | clean | quote }}, readOnly: true}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins, readOnly: true}
            - {name: holdings, mountPath: /run/rocport, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
        {{- end }}
      volumes:
        {{- include "rocport.token" . | nindent 8 }}
        - {name: settings, configMap: {name: {{ include "rocport.name" . }}-node}}
        - {name: sys, hostPath: {path: /sys}}
        - {name: dev, hostPath: {path: /dev}}
        - {name: opt, hostPath: {path: /opt}}
        # AMD's /opt/rocm is a link through /etc/alternatives, which some nodes lack and cannot make. The sidecar copies
        # that one link, so that the agent sees nothing else of /etc.
        - {name: etc, hostPath: {path: /etc}}
        - {name: alternatives, emptyDir: {}}
        - {name: hook, hostPath: {path: {{ $node.hookFolder | quote }}, type: DirectoryOrCreate}}
        - {name: cdi, hostPath: {path: {{ $node.cdiFolder | default "/var/run/cdi" | quote }}, type: DirectoryOrCreate}}
        - {name: holdings, hostPath: {path: /run/rocport, type: DirectoryOrCreate}}
        - {name: node-records, hostPath: {path: /run/rocport-node, type: DirectoryOrCreate}}
        - {name: ledger, hostPath: {path: /var/lib/rocport, type: DirectoryOrCreate}}
        # The kubelet keeps this one here whatever its --root-dir.
        - {name: device-plugins, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
        # With a wrong folder pods still get their GPUs, and the agent says what it lacks.
        - {name: pod-resources, hostPath: {path: {{ printf "%s/pod-resources" $kubelet | quote }}, type: DirectoryOrCreate}}
        {{- if $profile }}
        - {name: profiles, hostPath: {path: {{ printf "%s/seccomp/rocport" $kubelet | quote }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- if $hasDra }}
        - {name: dra, hostPath: {path: {{ printf "%s/plugins/gpu.amd.com" $kubelet | quote }}, type: DirectoryOrCreate}}
        # With a wrong folder no kubelet would find the driver, so the pod waits, and its events name the folder.
        - {name: plugins-registry, hostPath: {path: {{ printf "%s/plugins_registry" $kubelet | quote }}, type: Directory}}
        {{- end }}
{{- end }}
