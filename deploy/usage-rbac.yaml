# For `kubectl rocport usage` where the agents are services of the hosts. The Helm chart brings its own.
apiVersion: v1
kind: Namespace
metadata: {name: rocport}
---
# An agent answers to a token of this account. It may do nothing else.
apiVersion: v1
kind: ServiceAccount
metadata: {name: rocport-usage, namespace: rocport}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rocport-usage}
rules:
  - {apiGroups: [rocport], resources: [usage], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: rocport-usage}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rocport-usage}
subjects:
  - {kind: ServiceAccount, name: rocport-usage, namespace: rocport}
---
# What an agent needs beyond a kubelet's rights: the labels of namespaces, and a place on the roster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rocport-usage-agent}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: rocport-usage-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rocport-usage-agent}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: rocport-usage-agent, namespace: rocport}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: rocport-usage-agent, namespace: rocport}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rocport-usage-agent}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
# Members of the group rocport:usage-readers may make the bill. nodes/proxy also opens the kubelets' own API, through
# which any container can be entered, so give this only to administrators.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: rocport-usage-reader}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: rocport-usage-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rocport-usage-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "rocport:usage-readers"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: rocport-usage-reader, namespace: rocport}
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [rocport-usage], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: rocport-usage-reader, namespace: rocport}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rocport-usage-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "rocport:usage-readers"}
