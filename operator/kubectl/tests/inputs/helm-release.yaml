apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: storage
spec:
  chart:
    spec:
      chart: ./deploy/chart/local-path-provisioner
  values:
    storageClass:
      reclaimPolicy: Retain
    nodePathMap:
      - node: DEFAULT_PATH_FOR_NON_LISTED_NODES
        paths: [/mnt/db]
