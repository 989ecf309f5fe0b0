# Where restic keeps the backups, and the password that encrypts them. Keep a copy of both outside the
# cluster: without the password nothing can be restored.
apiVersion: v1
kind: Secret
metadata:
  name: restic
stringData:
  # For a bucket, write s3:https://HOST/BUCKET, add AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and
  # remove the volume "repository" from both jobs.
  RESTIC_REPOSITORY: /repository
  RESTIC_PASSWORD: change-me
---
# It must not be on the disk that it protects. Give it a class whose storage is elsewhere.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: restic-repository
spec:
  storageClassName: backups
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 2Gi}
