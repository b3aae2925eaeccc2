# One GPU for nobody in plain Debian. The pod prints what it got, and what ROCm sees.
#   kubectl apply --filename pod.yaml
#   kubectl logs rocminfo
apiVersion: v1
kind: Pod
metadata:
  name: rocminfo
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  # The GPU's nodes will belong to this user, so the pod needs no supplementalGroups.
  securityContext:
    runAsNonRoot: true
    runAsUser: 65534
    runAsGroup: 65534
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: main
      # It has no ROCm, so rocminfo comes from the one under the node's /opt.
      image: debian:13
      command: [sh, -c, "cat /dev/rocport/report && rocminfo"]
      resources:
        limits:
          amd.com/gpu: 1
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
