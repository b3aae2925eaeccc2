# A pod that claims any GPU with at least 48 GiB. It needs Kubernetes 1.34. Give the chart claim.values.yaml first.
#   kubectl apply --filename claim.yaml
#   kubectl logs large-model
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: large-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.amd.com
            selectors:
              # `kubectl get resourceslices --output yaml` shows what else a GPU can be chosen by.
              - cel:
                  expression: device.capacity['gpu.amd.com'].memory.compareTo(quantity('48Gi')) >= 0
---
apiVersion: v1
kind: Pod
metadata:
  name: large-model
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: large-gpu}
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: main
      image: rocm/pytorch:rocm7.2_ubuntu24.04_py3.12_pytorch_release_2.9.1
      command: [python3, -c, "import torch; print(torch.cuda.get_device_properties(0))"]
      env:
        - {name: HOME, value: /tmp}
      resources:
        # This takes the place of a limit on amd.com/gpu.
        claims: [{name: gpu}]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: tmp, emptyDir: {}}
