# Only agents may reach the port on which agents serve copies of volumes. They also check each other's keys.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: localpool-agent
  namespace: localpool-system
  labels: {app.kubernetes.io/name: localpool}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: localpool, app.kubernetes.io/component: agent}
  policyTypes: [Ingress]
  ingress:
  - from:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: localpool, app.kubernetes.io/component: agent}
    ports:
    - {protocol: TCP, port: 9443}
  # Probes, metrics, and the usage that the plugin asks for through the API server.
  - ports:
    - {protocol: TCP, port: 8080}
