# The classes of rocport-dra's GPUs. The chart installs this file; without the chart, give it to `kubectl apply -f`.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.amd.com
spec:
  selectors:
    - cel: {expression: "device.driver == 'gpu.amd.com'"}
  # The API server drops this unless the gate DRAExtendedResource is on.
  extendedResourceName: amd.com/gpu
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.amd.com-shared
spec:
  selectors:
    # AMD's driver has the same name and lacks the attribute, and one missing attribute would stop a pod's scheduling.
    - cel:
        expression: device.driver == 'gpu.amd.com' && device.attributes['gpu.amd.com'].?sharing.orValue('') == 'memory'
