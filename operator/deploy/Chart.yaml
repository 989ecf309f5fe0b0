# The templates read the kustomize base's files, so the two cannot drift apart.
apiVersion: v2
name: localpool
description: A Kubernetes operator for node-local storage
version: 0.1.1
appVersion: 0.1.1
kubeVersion: ">=1.32.0-0"
