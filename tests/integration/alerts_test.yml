# For `promtool test rules`. Each alert has series that must fire it and near misses that must not.
rule_files: [../../deploy/monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'rocport_gpu_healthy{instance="a",node="n",gpu="bad",reason="vanished"}', values: 0x10}
      - {series: 'rocport_gpu_allocatable{instance="a",node="n",gpu="bad",reason="vanished"}', values: 0x10}
      - {series: 'rocport_gpu_healthy{instance="a",node="n",gpu="accepted"}', values: 1x10}
      - {series: 'rocport_gpu_allocatable{instance="a",node="n",gpu="accepted"}', values: 1 1 0 0 1x7}
      - {series: 'rocport_gpu_ras_uncorrectable_errors_total{instance="a",node="n",gpu="accepted"}', values: 0 4x9}
      - {series: 'rocport_gpu_healthy{instance="a",node="n",gpu="kept-back"}', values: 1x10}
      - {series: 'rocport_gpu_healthy{instance="b",gpu="stranded"}', values: 1x10}
      - {series: 'rocport_gpu_allocatable{instance="b",gpu="stranded"}', values: 0x10}
    alert_rule_test:
      - alertname: GpuUnhealthy
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, node: n, gpu: bad, reason: vanished}
            exp_annotations:
              summary: "bad on n is unhealthy: vanished"
              remedy: >-
                Run `rocport health` on the node, and read the kernel log. If the errors are old and you trust the
                card, run `rocport health accept bad`.
      - {alertname: GpuNotAllocatable, eval_time: 3m}
    promql_expr_test:
      - expr: count by (alertname, gpu) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="GpuUnhealthy",gpu="bad"}', value: 1}
          - {labels: '{alertname="GpuNotAllocatable",gpu="stranded"}', value: 1}

  # The pod on the hot card changes after three minutes. One sensor has no limit.
  - interval: 1m
    input_series:
      - {series: 'rocport_gpu_temperature_celsius{gpu="hot",sensor="edge",pod="one"}', values: 96 96 96 stale}
      - {series: 'rocport_gpu_temperature_critical_celsius{gpu="hot",sensor="edge",pod="one"}', values: 100 100 100 stale}
      - {series: 'rocport_gpu_temperature_celsius{gpu="hot",sensor="edge",pod="two"}', values: _ _ _ 96x9}
      - {series: 'rocport_gpu_temperature_critical_celsius{gpu="hot",sensor="edge",pod="two"}', values: _ _ _ 100x9}
      - {series: 'rocport_gpu_temperature_celsius{gpu="warm",sensor="edge"}', values: 94x12}
      - {series: 'rocport_gpu_temperature_critical_celsius{gpu="warm",sensor="edge"}', values: 100x12}
      - {series: 'rocport_gpu_temperature_celsius{gpu="warm",sensor="mem"}', values: 60x12}
      - {series: 'rocport_gpu_temperature_critical_celsius{gpu="warm",sensor="mem"}', values: 0x12}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m}
      - expr: ALERTS
        eval_time: 6m
        exp_samples:
          - labels: 'ALERTS{alertname="GpuNearCriticalTemperature",alertstate="firing",severity="warning",gpu="hot",sensor="edge"}'
            value: 1

  - interval: 1m
    input_series:
      - {series: 'rocport_gpu_ras_correctable_errors_total{gpu="rising",block="umc"}', values: 0+5x60}
      - {series: 'rocport_gpu_ras_correctable_errors_total{gpu="old",block="umc"}', values: 9000+1x60}
      - {series: 'rocport_gpu_pcie_errors_total{gpu="broken",severity="fatal"}', values: 0x55 1x5}
      - {series: 'rocport_gpu_pcie_errors_total{gpu="broken",severity="nonfatal"}', values: 0x55 1x5}
      - {series: 'rocport_gpu_pcie_errors_total{gpu="noisy",severity="correctable"}', values: 0+9x60}
      - {series: 'rocport_gpu_pcie_errors_total{gpu="old",severity="fatal"}', values: 4x60}
    promql_expr_test:
      - expr: count by (alertname, gpu) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="GpuCorrectableErrorsRising",gpu="rising"}', value: 1}
          - {labels: '{alertname="GpuPcieErrors",gpu="broken"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'rocport_gpu_info{instance="a",gpu="g0",pool="shared"}', values: 1x5}
      - {series: 'rocport_gpu_info{instance="a",gpu="g1",pool="whole"}', values: 1x5}
      - {series: 'rocport_container_gpu_memory_used_bytes{instance="a",gpu="g0",namespace="n",pod="greedy",container="c"}', values: 5x5}
      - {series: 'rocport_container_gpu_memory_booked_bytes{instance="a",gpu="g0",namespace="n",pod="greedy",container="c"}', values: 1x5}
      - {series: 'rocport_container_gpu_memory_used_bytes{instance="a",gpu="g0",pod="exact"}', values: 3x5}
      - {series: 'rocport_container_gpu_memory_booked_bytes{instance="a",gpu="g0",pod="exact"}', values: 3x5}
      - {series: 'rocport_container_gpu_memory_used_bytes{instance="a",gpu="g1",pod="alone"}', values: 9x5}
      - {series: 'rocport_container_gpu_memory_booked_bytes{instance="a",gpu="g1",pod="alone"}', values: 8x5}
      - {series: 'rocport_container_gpu_share_exceeded{instance="a",gpu="g0",namespace="n",pod="greedy",container="c"}', values: 1x5}
      - {series: 'rocport_container_gpu_share_exceeded{instance="a",gpu="g0",namespace="n",pod="joint",container="c"}', values: 1x5}
      - {series: 'rocport_container_gpu_share_exceeded{instance="a",gpu="g0",pod="exact"}', values: 0x5}
    alert_rule_test:
      - alertname: GpuMemoryOverrun
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu: g0, namespace: n, pod: greedy, container: c}
            exp_annotations:
              summary: n/greedy (c) uses more of g0 on a than it booked
              remedy: Raise its amd.com/gpu-mem, or stop it. A pool with on_overrun = "stop" does that by itself.
          - exp_labels: {severity: warning, instance: a, gpu: g0, namespace: n, pod: joint, container: c}
            exp_annotations:
              summary: n/joint (c) uses more of g0 on a than it booked
              remedy: Raise its amd.com/gpu-mem, or stop it. A pool with on_overrun = "stop" does that by itself.

  - interval: 1m
    input_series:
      - {series: 'up{job="gpus",instance="gone"}', values: 1 0x20}
      - {series: 'rocport_ledger_writable{job="gpus",instance="gone"}', values: 1 stale}
      - {series: 'up{job="web",instance="gone"}', values: 0x20}
      - {series: 'rocport_agent_task_up{instance="cut-off",task="node"}', values: 0x20}
      - {series: 'rocport_agent_task_up{instance="fine",task="kubelet"}', values: 1x12 0 0 1x8}
      - {series: 'rocport_ledger_writable{instance="full"}', values: 0x20}
      - {series: 'rocport_ledger_writable{instance="fine"}', values: 1x20}
      - {series: 'rocport_ledger_damaged_files{instance="damaged"}', values: 1x20}
      - {series: 'rocport_ledger_damaged_files{instance="fine"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="RocportAgentDown",instance="gone"}', value: 1}
          - {labels: '{alertname="RocportTaskFailing",instance="cut-off"}', value: 1}
          - {labels: '{alertname="RocportLedgerNotWritable",instance="full"}', value: 1}
          - {labels: '{alertname="RocportLedgerDamaged",instance="damaged"}', value: 1}

  # Agents that never answered, lost their pod, got a pod with another address, and left with their node.
  - interval: 1m
    input_series:
      - {series: 'up{job="rocport",instance="stillborn",node="stillborn"}', values: 0x20}
      - {series: 'up{job="pods",instance="1",node="evicted"}', values: 1 1 stale}
      - {series: 'rocport_ledger_writable{job="pods",instance="1",node="evicted"}', values: 1 1 stale}
      - {series: 'up{job="kubelet",instance="9",node="evicted"}', values: 1x20}
      - {series: 'kube_node_info{node="evicted"}', values: 1x20}
      - {series: 'up{job="pods",instance="2",node="replaced"}', values: 1 1 stale}
      - {series: 'rocport_ledger_writable{job="pods",instance="2",node="replaced"}', values: 1 1 stale}
      - {series: 'up{job="pods",instance="3",node="replaced"}', values: _ _ _ 1x17}
      - {series: 'rocport_ledger_writable{job="pods",instance="3",node="replaced"}', values: _ _ _ 1x17}
      - {series: 'rocport_ledger_writable{job="pods",instance="4",node="left"}', values: 1 1 stale}
      - {series: 'kube_node_info{node="left"}', values: 1 1 stale}
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RocportAgentDown",node="stillborn"}', value: 1}
          - {labels: '{alertname="RocportAgentMissing",node="evicted"}', value: 1}
