apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: localpool.dev
  labels: {app.kubernetes.io/name: localpool}
spec:
  attachRequired: false
  fsGroupPolicy: File
  storageCapacity: true
  volumeLifecycleModes: [Persistent]
