# Prometheus alert rules for rocport-agent. docs/metrics.md describes the metrics.
groups:
  - name: rocport-gpus
    rules:
      - alert: GpuUnhealthy
        expr: rocport_gpu_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} is unhealthy: {{ $labels.reason }}"
          remedy: Run rocport doctor on the node, and read the kernel log.

      # The tenant's labels are dropped, so that a new pod does not restart the wait.
      - alert: GpuNearCriticalTemperature
        expr: >-
          max without (namespace, pod, container)
          (rocport_gpu_temperature_celsius >= (rocport_gpu_temperature_critical_celsius > 0) - 5)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} is at {{ $value }} °C ({{ $labels.sensor }})"
          remedy: Check fans and airflow.

      - alert: GpuCorrectableErrorsRising
        expr: increase(rocport_gpu_ras_correctable_errors_total[1h]) > 100
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} keeps correcting errors in {{ $labels.block }}"
          remedy: Plan to replace the card.

      - alert: GpuPcieErrors
        expr: >-
          sum without (severity) (increase(rocport_gpu_pcie_errors_total{severity=~"fatal|nonfatal"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} had PCIe errors that were not corrected"
          remedy: Reseat the card, and check its riser.

      - alert: GpuMemoryOverrun
        expr: >-
          rocport_container_gpu_memory_used_bytes > rocport_container_gpu_memory_booked_bytes
          and on (instance, gpu) rocport_gpu_info{pool="shared"}
          or rocport_container_gpu_share_exceeded == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} ({{ $labels.container }}) uses more of {{ $labels.gpu }} than it booked"
          remedy: Raise its amd.com/gpu-mem, or stop it. A pool with on_overrun = "stop" does that by itself.

  - name: rocport-agent
    rules:
      # Whatever the job is called: a target that is down now and served our metrics within the last day.
      - alert: RocportAgentDown
        expr: up == 0 and on (job, instance) last_over_time(rocport_ledger_writable[1d])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "rocport-agent on {{ $labels.instance }} does not answer"
          remedy: Read its log. Pods that ask for a share wait for it.

      - alert: RocportTaskFailing
        expr: rocport_agent_task_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The task {{ $labels.task }} of rocport-agent fails on {{ $labels.instance }}"
          remedy: The agent's log gives the cause.

      - alert: RocportLedgerNotWritable
        expr: rocport_ledger_writable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The usage ledger on {{ $labels.instance }} cannot be written"
          remedy: Make room in /var/lib/rocport before the next reboot, which loses the holdings that wait.

      - alert: RocportHoldingsLost
        expr: rocport_ledger_lost_holdings_total > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} holdings on {{ $labels.instance }} will not be billed"
          remedy: Make room in /var/lib/rocport and /run. `rocport usage` says when they were lost.

      - alert: RocportGpuUnusable
        expr: rocport_container_gpu_usable == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.container }} on {{ $labels.instance }} holds {{ $labels.gpu }} and cannot use it"
          remedy: The agent's log says whether the GPU has vanished, or CDI is off in the container engine.

      - alert: RocportLedgerDamaged
        expr: rocport_ledger_damaged_files > 0
        labels: {severity: warning}
        annotations:
          summary: "A damaged usage ledger was set aside on {{ $labels.instance }}"
          remedy: Recover what it holds, then move it out of /var/lib/rocport.
