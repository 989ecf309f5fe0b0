apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: storage
spec:
  source:
    path: deploy/chart/local-path-provisioner
    helm:
      values: |
        storageClass:
          reclaimPolicy: Delete
        nodePathMap:
          - node: DEFAULT_PATH_FOR_NON_LISTED_NODES
            paths: [/mnt/old]
      parameters:
        - name: storageClass.reclaimPolicy
          value: Retain
        - name: nodePathMap[0].paths[0]
          value: /mnt/db
