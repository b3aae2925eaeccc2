# Loads a node's GPUs for five minutes and checks their results (docs/how-to/load-test.md). It fits the pod
# security level "restricted". The Job fails if the test does, and its log says why:
#   kubectl logs --follow job/rocport-burn
apiVersion: batch/v1
kind: Job
metadata:
  name: rocport-burn
spec:
  # A second try could land on another GPU, and pass.
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # To choose the node:
      # nodeSelector: {kubernetes.io/hostname: NAME}
      tolerations:
        - {key: amd.com/gpu, operator: Exists}
        # A node is usually cordoned while it is tested.
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: burn
          # The chart's image.
          image: localhost/rocport:VERSION
          command: [rocport-burn]
          args: [--seconds=300]
          env:
            - {name: HOME, value: /tmp}
            # Some releases of ROCm ask for an executable stack, which the image's C library otherwise refuses.
            - {name: GLIBC_TUNABLES, value: glibc.rtld.execstack=2}
          resources:
            limits:
              # To load all of a node's GPUs at once, give their number.
              amd.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # For ROCm's compiler.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
