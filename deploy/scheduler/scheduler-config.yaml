# For kube-scheduler --config, with rocport-scheduler on the same host. For TLS, see docs/reference/extender.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
# Above 100 nodes the scheduler would show the extender only a sample, which may lack the one node that has room.
percentageOfNodesToScore: 100
extenders:
  - urlPrefix: http://127.0.0.1:9410
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    # One step of the extender's score then outweighs the scheduler's own liking for empty nodes.
    weight: 20
    nodeCacheCapable: true
    httpTimeout: 30s
    # While the extender is down, pods with shares wait. Other pods never reach it.
    ignorable: false
    managedResources:
      - name: amd.com/gpu-mem
        ignoredByScheduler: false
