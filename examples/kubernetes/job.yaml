# PyTorch on two GPUs of one node, with a process for each. Put your training in place of train.py.
#   kubectl apply --filename job.yaml
#   kubectl logs --follow job/train
apiVersion: v1
kind: ConfigMap
metadata:
  name: train
data:
  train.py: |
    import os

    import torch
    import torch.distributed as dist

    # The container sees only its own GPUs, numbered from 0. On ROCm, PyTorch keeps the names "cuda" and "nccl".
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    total = torch.ones(1, device="cuda")
    dist.all_reduce(total)
    print(f"{torch.cuda.get_device_name()} is one of {total.item():.0f} GPUs")
    dist.destroy_process_group()
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        # This keeps ROCm from placing memory by NUMA node. To allow that, set seccompProfile.enabled in the chart and
        # write {type: Localhost, localhostProfile: rocport/memory-policy.json}.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: train
          # It has a ROCm of its own, so the node needs only the driver.
          image: rocm/pytorch:rocm7.2_ubuntu24.04_py3.12_pytorch_release_2.9.1
          command: [torchrun, --standalone, --nproc-per-node=2, /code/train.py]
          env:
            # For the caches of compiled kernels.
            - {name: HOME, value: /tmp}
          resources:
            requests: {cpu: 1, memory: 2Gi}
            limits:
              # Of the node's free GPUs, the plugin prefers the two that are best connected.
              amd.com/gpu: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: code, mountPath: /code}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: code, configMap: {name: train}}
        - {name: tmp, emptyDir: {}}
        # RCCL and data loaders need more than the usual 64 MiB.
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 8Gi}}
