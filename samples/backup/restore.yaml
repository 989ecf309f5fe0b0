# Fills the empty claim "data" from the latest backup. Stop the claim's workload first.
apiVersion: batch/v1
kind: Job
metadata:
  name: restore
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
      - name: restic
        image: restic/restic:0.18.0
        command:
        - sh
        - -ec
        - |
          if [ -n "$(ls -A /data)" ]; then
            echo "The claim is not empty, so nothing is restored. Use a new one." >&2
            exit 1
          fi
          restic restore latest --host data --target / --verify
        envFrom:
        - secretRef: {name: restic}
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: repository, mountPath: /repository}
      volumes:
      - name: data
        persistentVolumeClaim: {claimName: data}
      - name: repository
        persistentVolumeClaim: {claimName: restic-repository}
