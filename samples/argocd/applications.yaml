# The operator from its chart, and its pools.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: localpool, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/localpool.git
    path: operator/deploy
    helm:
      valuesObject:
        image: {repository: registry.example.com/localpool}
  destination: {name: in-cluster, namespace: localpool-system}
  syncPolicy:
    automated: {prune: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
    managedNamespaceMetadata:
      labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: pools, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/localpool.git
    path: samples/homelab
  destination: {name: in-cluster}
  syncPolicy:
    automated: {prune: true}
    retry: {limit: 5}
