# Bound to nobody. With it, every plugin command that only reads works for the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpool-reader
  labels: {app.kubernetes.io/name: localpool}
rules:
- apiGroups: [localpool.dev]
  resources: [localstoragepools, nodepathconfigs, poolnodes, poolvolumes, poolmoves, volumemoves]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes, persistentvolumes, persistentvolumeclaims, pods, events]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csidrivers]
  verbs: [get, list, watch]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshots, volumesnapshotcontents, volumesnapshotclasses]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [localpool-controller]
  verbs: [get, list]
---
# `volumes` asks the agents how full each volume is. A ClusterRole would open every pod to that.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localpool-reader
  namespace: localpool-system
  labels: {app.kubernetes.io/name: localpool}
rules:
- apiGroups: [""]
  resources: [pods/proxy]
  verbs: [get]
---
# Whoever may view a namespace may see the moves of its claims.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpool-view
  labels:
    app.kubernetes.io/name: localpool
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [localpool.dev]
  resources: [volumemoves]
  verbs: [get, list, watch]
