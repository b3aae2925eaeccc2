# For a parent chart, whose dependency names it as its `condition`.
enabled: true
# Names and labels use this in place of "rocport", so that a parent can have the chart twice.
nameOverride: ""

image:
  # Where you pushed or imported what deploy/image/build makes.
  repository: localhost/rocport
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Those of global.imagePullSecrets are added.
  pullSecrets: []

# More variables for the containers that talk to the API server, such as KUBERNETES_SERVICE_HOST.
extraEnv: []

# The DaemonSet of plugin, agent and DRA driver. It is privileged. Turn it off where the nodes run them as systemd services.
node:
  enabled: true
  # A folder of the host that is writable and not noexec. The engine runs the hook from it as root.
  hookFolder: /opt/rocport
  # The kubelet's --root-dir. Empty means /var/lib/kubelet, and on k0s /var/lib/k0s/kubelet.
  kubeletFolder: ""
  # A folder in which the engine looks for CDI specs.
  cdiFolder: /var/run/cdi
  # Load amdgpu with the node's own modprobe, where there is an AMD GPU and the module is not blacklisted.
  loadDriver: false
  # The text of config.toml for those programs: pools, card_nodes, and kubernetes = "dra".
  # With on_overrun = "stop" in a pool, the agent keeps CAP_KILL.
  settings: ""
  # With the host's network, udev's events arrive at once, and metrics are served on the node's address.
  hostNetwork: false
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
  priorityClassName: system-node-critical
  # The DaemonSet's, such as {type: OnDelete}. It cannot have maxSurge, since a node can run only one of these pods.
  updateStrategy: {}
  plugin:
    args: []
    resources:
      requests: {cpu: 10m, memory: 32Mi}
      limits: {memory: 256Mi}
  agent:
    args: []
    # Where metrics are served. Empty means every address of the pod.
    address: ""
    port: 9487
    resources:
      requests: {cpu: 10m, memory: 48Mi}
      limits: {memory: 256Mi}

# The driver for Dynamic Resource Allocation, which needs Kubernetes 1.34. It offers GPUs only if node.settings has
# kubernetes = "dra". Otherwise it stands by, so that pods which still have claims can end.
dra:
  # With auto it comes with that setting, and stays until this is false. With true and no DaemonSet, only the classes come.
  enabled: auto
  # Install the DeviceClasses with it. Turn this off if the cluster has them already, as from another release.
  deviceClasses: true
  args: []
  # Where the kubelet asks for its health.
  port: 9488
  # Empty means those of the plugin.
  resources: {}

usage:
  # Who else than the cluster's administrators may run `kubectl rocport usage`, as subjects of a RoleBinding:
  # [{kind: Group, name: finance}]
  readers: []

# The scheduler extender, for nodes with more than one shared GPU. kube-scheduler must be told to call it.
extender:
  enabled: false
  # A Secret with tls.crt, tls.key, and ca.crt, which signs kube-scheduler's client certificate.
  tlsSecret: ""
  port: 9410
  # A fixed address for the Service, since kube-scheduler seldom uses the cluster's DNS.
  clusterIP: ""
  args: []
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}

# The RuntimeClass "rocport". Its nodes need the Debian package and `rocport configure containerd` or `crio`.
runtimeClass:
  enabled: false
  nodeSelector: {}

# Has the Prometheus Operator scrape the agents. It takes the place of the pods' prometheus.io annotations.
serviceMonitor:
  enabled: false
  # Those by which your Prometheus selects it, such as {release: kube-prometheus-stack}.
  labels: {}
  # With more, a failing GPU's alert can take over a minute.
  interval: 10s

# The alerts of files/monitoring/alerts.yml, for the Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}

# The dashboard of files/monitoring/dashboard.json, as a ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  # Empty means {grafana_dashboard: "1"}.
  labels: {}
  annotations: {}
  # Empty means the release's.
  namespace: ""

# Limits the traffic of the chart's pods. It does nothing for a DaemonSet with node.hostNetwork.
networkPolicy:
  enabled: false
  # Who may read metrics, as a NetworkPolicy's peers. Empty means the pods of this namespace and of "monitoring".
  scrapers: []
  # The API server and kube-scheduler, as peers: [{ipBlock: {cidr: 10.0.0.0/28}}]. While it is empty,
  # `kubectl rocport usage` cannot reach the agents, and only its client certificates guard the extender.
  controlPlane: []
  # The pods may connect to these TCP ports, and to DNS. Empty means 443, 6443, 8443 and 16443.
  apiServerPorts: []

# Puts the seccomp profile rocport/memory-policy.json on each node, for pods that call mbind and its kin.
seccompProfile:
  enabled: false

# An admission policy that refuses `amd.com/gpu-mem: 3Gi`, and says to write 3. It needs Kubernetes 1.30.
memoryUnitPolicy:
  enabled: false

# The pod that `helm test` runs.
validation:
  # On DRA nodes it claims a GPU of the class gpu.amd.com instead.
  resource: amd.com/gpu
