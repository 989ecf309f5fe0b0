replicaCount: 1
image:
  pullPolicy: Always
storageClassConfigs:
  databases:
    storageClass:
      create: true
      defaultClass: true
      reclaimPolicy: Retain
    nodePathMap:
      - node: DEFAULT_PATH_FOR_NON_LISTED_NODES
        paths: [/mnt/db]
  scratch:
    storageClass:
      create: true
      reclaimPolicy: Delete
    nodePathMap:
      - node: DEFAULT_PATH_FOR_NON_LISTED_NODES
        paths: [/mnt/scratch]
