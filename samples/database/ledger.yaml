# The shape of a replicated database. Put your own image and command in.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ledger
  annotations:
    # Raise this to grow every replica. The claim template below cannot be edited.
    localpool.dev/size.data: 400Mi
spec:
  replicas: 3
  serviceName: ledger
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      securityContext: {runAsUser: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      # A local volume is lost with its node, so no two replicas share one.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {app: ledger}
      containers:
      - name: database
        image: busybox:stable
        command: [sh, -ec, 'date >>/data/started; trap exit TERM; sleep 86400 & wait']
        volumeMounts:
        - {name: data, mountPath: /data}
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      storageClassName: databases
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 300Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ledger
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: ledger}
