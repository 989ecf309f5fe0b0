# The templates read the kustomize base's files, so the two cannot drift apart.
apiVersion: v2
name: localpool
description: A Kubernetes operator for node-local storage
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
