# The operator, then its pools. Flux reads their conditions, so `wait` needs no health check.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: localpool, namespace: flux-system}
spec:
  url: https://git.example.com/localpool.git
  ref: {branch: main}
  interval: 1h
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: localpool, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: localpool}
  path: ./operator/deploy
  images:
  - {name: localpool, newName: registry.example.com/localpool, newTag: 0.1.1}
  interval: 10m
  prune: true
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: pools, namespace: flux-system}
spec:
  dependsOn: [{name: localpool}]
  sourceRef: {kind: GitRepository, name: localpool}
  path: ./samples/homelab
  interval: 10m
  prune: true
  wait: true
