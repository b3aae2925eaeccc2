# Prometheus alert rules for rocport-agent. docs/reference/metrics.md describes the metrics.
groups:
  - name: rocport-gpus
    # The agent may take 33 seconds to see an error. With a scrape every 10, the alert fires within a minute.
    interval: 10s
    rules:
      # It follows the agent's verdict and not the error counters, so it ends when old counts are accepted.
      - alert: GpuUnhealthy
        expr: rocport_gpu_healthy == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.gpu }} on {{ or $labels.node $labels.instance }} is unhealthy: {{ $labels.reason }}"
          remedy: >-
            Run `rocport health` on the node, and read the kernel log. If the errors are old and you trust the card,
            run `rocport health accept {{ $labels.gpu }}`.

      # The wait outlasts an upgrade of the plugin.
      - alert: GpuNotAllocatable
        expr: rocport_gpu_allocatable == 0 and on (job, instance, gpu) rocport_gpu_healthy == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ or $labels.node $labels.instance }} is healthy, but no pod can get it"
          remedy: Run `kubectl rocport`, and read the log of rocport-plugin or rocport-dra on the node.

      # The tenant's labels are dropped, so that a new pod does not restart the wait.
      - alert: GpuNearCriticalTemperature
        expr: >-
          max without (namespace, pod, container)
          (rocport_gpu_temperature_celsius >= (rocport_gpu_temperature_critical_celsius > 0) - 5)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ or $labels.node $labels.instance }} is at {{ $value }} °C ({{ $labels.sensor }})"
          remedy: Check fans and airflow.

      - alert: GpuCorrectableErrorsRising
        expr: increase(rocport_gpu_ras_correctable_errors_total[1h]) > 100
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ or $labels.node $labels.instance }} keeps correcting errors in {{ $labels.block }}"
          remedy: Plan to replace the card.

      - alert: GpuPcieErrors
        expr: >-
          sum without (severity) (increase(rocport_gpu_pcie_errors_total{severity=~"fatal|nonfatal"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ or $labels.node $labels.instance }} had PCIe errors that were not corrected"
          remedy: Reseat the card, and check its riser.

      - alert: GpuMemoryOverrun
        expr: >-
          rocport_container_gpu_memory_used_bytes > rocport_container_gpu_memory_booked_bytes
          and on (instance, gpu) rocport_gpu_info{pool="shared"}
          or rocport_container_gpu_share_exceeded == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} ({{ $labels.container }}) uses more of {{ $labels.gpu }} on {{ or $labels.node $labels.instance }} than it booked"
          remedy: Raise its amd.com/gpu-mem, or stop it. A pool with on_overrun = "stop" does that by itself.

  - name: rocport-agent
    rules:
      # In a job of another name, a target is ours if it served our metrics within the last day.
      - alert: RocportAgentDown
        expr: up{job="rocport"} == 0 or (up == 0 and on (job, instance) last_over_time(rocport_ledger_writable[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "rocport-agent on {{ or $labels.node $labels.instance }} does not answer"
          remedy: Read its log. Pods that ask for a share wait for it.

      # An agent whose pod has gone is no target, so it is never down. The last clause spares a node that has left the
      # cluster, where kube-state-metrics tells of that.
      - alert: RocportAgentMissing
        expr: >-
          group by (node) (last_over_time(rocport_ledger_writable{node!=""}[1h]))
          unless on (node) (up and on (job, instance) last_over_time(rocport_ledger_writable[1d]))
          unless on (node) (last_over_time(kube_node_info[2h]) unless on (node) kube_node_info)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} had rocport-agent within the last hour, and has none now"
          remedy: Find out why the node has no running pod of rocport's DaemonSet.

      - alert: RocportTaskFailing
        expr: rocport_agent_task_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The task {{ $labels.task }} of rocport-agent fails on {{ or $labels.node $labels.instance }}"
          remedy: The agent's log gives the cause.

      - alert: RocportLedgerNotWritable
        expr: rocport_ledger_writable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The usage ledger on {{ or $labels.node $labels.instance }} cannot be written"
          remedy: Make room in /var/lib/rocport before the next reboot, which loses the holdings that wait.

      - alert: RocportHoldingsLost
        expr: rocport_ledger_lost_holdings_total > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} holdings on {{ or $labels.node $labels.instance }} will not be billed"
          remedy: Make room in /var/lib/rocport and /run. `rocport usage` says when they were lost.

      - alert: RocportGpuUnusable
        expr: rocport_container_gpu_usable == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.container }} on {{ or $labels.node $labels.instance }} holds {{ $labels.gpu }} and cannot use it"
          remedy: The agent's log says whether the GPU has vanished, or CDI is off in the container engine.

      - alert: RocportLedgerDamaged
        expr: rocport_ledger_damaged_files > 0
        labels: {severity: warning}
        annotations:
          summary: "A damaged usage ledger was set aside on {{ or $labels.node $labels.instance }}"
          remedy: Recover what it holds, then move it out of /var/lib/rocport.
