# For databases: a size that holds, and data that outlives a deleted claim.
apiVersion: localpool.dev/v1alpha1
kind: LocalStoragePool
metadata:
  name: databases
spec:
  backend: Image
  reclaimPolicy: Retain
---
apiVersion: localpool.dev/v1alpha1
kind: NodePathConfig
metadata:
  name: databases
spec:
  pool: databases
  paths:
  - {path: /mnt/databases, reserved: 1Gi}
