apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: localpool-agent
  namespace: localpool-system
  labels: {app.kubernetes.io/name: localpool, app.kubernetes.io/component: agent}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: localpool, app.kubernetes.io/component: agent}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: localpool, app.kubernetes.io/component: agent}
    spec:
      serviceAccountName: localpool-agent
      priorityClassName: system-node-critical
      # The process that ends a pause must outlive this container.
      hostPID: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
      - operator: Exists
      containers:
      - name: agent
        image: localpool:dev
        imagePullPolicy: IfNotPresent
        args: [agent]
        env:
        # Otherwise glibc keeps the freed memory of each thread apart.
        - {name: MALLOC_ARENA_MAX, value: "1"}
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        - name: KUBELET_DIR
          value: /var/lib/kubelet
        ports:
        - {name: http, containerPort: 8080}
        - {name: transfer, containerPort: 9443}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          # For about 30 volumes on the node; see docs/performance.md. There is no limit, since
          # each move needs more for as long as it runs.
          requests: {cpu: 10m, memory: 24Mi}
        securityContext:
          privileged: true
          runAsUser: 0
          readOnlyRootFilesystem: true
        volumeMounts:
        # Paths are picked up live, so any directory of the node may be needed.
        - {name: host, mountPath: /host, mountPropagation: Bidirectional}
        - {name: dev, mountPath: /dev}
      volumes:
      - name: host
        hostPath: {path: /, type: Directory}
      - name: dev
        hostPath: {path: /dev, type: Directory}
