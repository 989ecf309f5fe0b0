apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local-path
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
    defaultVolumeType: local
provisioner: rancher.io/local-path
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: by-name
provisioner: rancher.io/local-path
parameters:
  nodePath: /mnt/données
  pathPattern: "{{ .PVC.Namespace }}/{{ .PVC.Name }}"
  permPattern: "0700"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: local-path-config
data:
  config.json: |-
    {"NodePathMap": [{"Node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "Paths": ["/mnt/données", "/etc"]}]}
  setup: |-
    mkdir -p "$VOL_DIR"
