apiVersion: v1
kind: ServiceAccount
metadata:
  name: localpool-controller
  namespace: localpool-system
  labels: {app.kubernetes.io/name: localpool}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpool-controller
  labels: {app.kubernetes.io/name: localpool}
rules:
- apiGroups: [localpool.dev]
  resources: [localstoragepools, nodepathconfigs]
  verbs: [get, list, watch]
- apiGroups: [localpool.dev]
  resources: [localstoragepools/status, nodepathconfigs/status, volumemoves/status]
  verbs: [patch]
- apiGroups: [localpool.dev]
  resources: [poolnodes, poolvolumes, poolmoves]
  verbs: [get, list, watch, create, patch, delete]
# VolumeMoves are created and deleted only for evacuate, and for recovery.stranded: Move.
- apiGroups: [localpool.dev]
  resources: [volumemoves]
  verbs: [get, list, watch, create, delete]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshots]
  verbs: [get, list, watch]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotcontents]
  verbs: [get, list, watch, patch]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotcontents/status]
  verbs: [patch]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotclasses]
  verbs: [list, watch, create]
# Claims are created and deleted only to re-place one whose volume was never used, and for localpool.dev/release-after.
- apiGroups: [""]
  resources: [persistentvolumes, persistentvolumeclaims]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [persistentvolumeclaims/status]
  verbs: [patch]
# Pods are created to mount a dangling claim, and to bring back a bare pod that had to go.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, delete]
- apiGroups: [""]
  resources: [pods/eviction, events]
  verbs: [create]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
# Quotas are read before a volume grows by itself, and when one refuses the dry run that comes before a deletion.
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [list]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: localpool-controller
  labels: {app.kubernetes.io/name: localpool}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: localpool-controller}
subjects:
- {kind: ServiceAccount, name: localpool-controller, namespace: localpool-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localpool-controller
  namespace: localpool-system
  labels: {app.kubernetes.io/name: localpool}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [localpool-controller]
  verbs: [get, update, patch]
- apiGroups: [storage.k8s.io]
  resources: [csistoragecapacities]
  verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: localpool-controller
  namespace: localpool-system
  labels: {app.kubernetes.io/name: localpool}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: localpool-controller}
subjects:
- {kind: ServiceAccount, name: localpool-controller, namespace: localpool-system}
