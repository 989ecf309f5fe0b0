# Bound to nobody: a move can take a claim to another pool, past the quota of its class.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localpool-mover
  labels: {app.kubernetes.io/name: localpool}
rules:
- apiGroups: [localpool.dev]
  resources: [volumemoves]
  verbs: [get, list, watch, create, update, patch, delete]
