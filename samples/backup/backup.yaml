# Backs the claim "data" up every night. Each run gets a clone of it, which goes with the run's pod.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 21600
      # A finished pod keeps its clone, and that takes room.
      ttlSecondsAfterFinished: 600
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
              restic cat config >/dev/null 2>&1 || restic init
              restic backup --host data /data
              restic forget --host data --keep-daily 7 --keep-weekly 4 --prune
            envFrom:
            - secretRef: {name: restic}
            volumeMounts:
            - {name: clone, mountPath: /data, readOnly: true}
            - {name: repository, mountPath: /repository}
          volumes:
          - name: clone
            ephemeral:
              volumeClaimTemplate:
                spec:
                  storageClassName: local
                  accessModes: [ReadWriteOnce]
                  dataSource: {kind: PersistentVolumeClaim, name: data}
                  resources:
                    # At least what "data" asks for.
                    requests: {storage: 1Gi}
          - name: repository
            persistentVolumeClaim: {claimName: restic-repository}
