# A claim on the pool in pool.yaml, and a pod that writes to it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: notes
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Mi
---
apiVersion: v1
kind: Pod
metadata:
  name: writer
spec:
  containers:
  - name: writer
    image: busybox:stable
    command: [sh, -c, 'date >>/notes/started; trap exit TERM; sleep 86400 & wait']
    volumeMounts:
    - {name: notes, mountPath: /notes}
  volumes:
  - name: notes
    persistentVolumeClaim: {claimName: notes}
