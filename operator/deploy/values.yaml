image:
  repository: localpool
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# k0s: /var/lib/k0s/kubelet. MicroK8s: /var/snap/microk8s/common/var/lib/kubelet.
kubeletDir: /var/lib/kubelet

# Each of these, if not empty, replaces the one in controller.yaml or agent.yaml.
controller:
  replicas: 1
  nodeSelector: {}
  tolerations: []
  resources: {}
agent:
  nodeSelector: {}
  tolerations: []
  resources: {}

# These need the Prometheus Operator. Give them the labels that your Prometheus selects.
podMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
