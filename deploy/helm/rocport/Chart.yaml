apiVersion: v2
name: rocport
description: AMD GPUs for pods, on nodes where packages cannot be installed
type: application
# ./release puts in the version, which is in the file VERSION.
version: 0.0.0
# The node pod uses a sidecar container, and the kubelet passes CDI names on.
kubeVersion: ">=1.29.0-0"
keywords: [amd, gpu, rocm, device-plugin, dra]
