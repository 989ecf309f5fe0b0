apiVersion: v1
kind: ServiceAccount
metadata:
  name: localpool-agent
  namespace: localpool-system
  labels: {app.kubernetes.io/name: localpool}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpool-agent
  labels: {app.kubernetes.io/name: localpool}
rules:
- apiGroups: [localpool.dev]
  resources: [poolnodes, poolvolumes]
  verbs: [get, list, watch]
- apiGroups: [localpool.dev]
  resources: [poolnodes/status, poolvolumes/status]
  verbs: [patch]
# The agent reads a PV itself before it erases anything.
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [get]
# The same for a snapshot.
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotcontents]
  verbs: [get]
# The source of a move stays in the trash while the node of the new copy is not Ready.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: localpool-agent
  labels: {app.kubernetes.io/name: localpool}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: localpool-agent}
subjects:
- {kind: ServiceAccount, name: localpool-agent, namespace: localpool-system}
