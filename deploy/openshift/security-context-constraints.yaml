# NEVER RUN on OpenShift; see docs/how-to/openshift.md.
# Admits the chart's DaemonSet, with or without the DRA driver, for a release named rocport in the namespace rocport.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: rocport-node
allowPrivilegedContainer: true
allowPrivilegeEscalation: true
allowHostDirVolumePlugin: true
allowHostPID: true
allowHostIPC: false
# Both must be true for the chart's node.hostNetwork.
allowHostNetwork: false
allowHostPorts: false
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
volumes: [configMap, emptyDir, hostPath, projected]
users: ["system:serviceaccount:rocport:rocport-node"]
