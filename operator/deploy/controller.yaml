apiVersion: apps/v1
kind: Deployment
metadata:
  name: localpool-controller
  namespace: localpool-system
  labels: {app.kubernetes.io/name: localpool, app.kubernetes.io/component: controller}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: localpool, app.kubernetes.io/component: controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: localpool, app.kubernetes.io/component: controller}
    spec:
      serviceAccountName: localpool-controller
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      # Leave a dead node sooner than the default five minutes.
      tolerations:
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: localpool:dev
        imagePullPolicy: IfNotPresent
        args: [controller]
        env:
        # Otherwise glibc keeps the freed memory of each thread apart.
        - {name: MALLOC_ARENA_MAX, value: "1"}
        - {name: LOCALPOOL_LOG_LEVEL, value: info}
        # Keep this the same as storageCapacity in driver.yaml.
        - {name: LOCALPOOL_STORAGE_CAPACITY, value: "true"}
        - name: POD_NAME
          valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
        ports:
        - {name: http, containerPort: 8080}
        # Ten minutes to start, for a slow node that starts all of its pods at once.
        startupProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 1
          timeoutSeconds: 10
          failureThreshold: 600
        # A restart only adds to the load of a busy node, so it takes two minutes of silence.
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 12
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 2
          timeoutSeconds: 10
        resources:
          # The CPU is its share on a busy node, where it has to renew its lease in time.
          # The memory is for up to 2,000 volumes; see docs/performance.md.
          requests: {cpu: 100m, memory: 40Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
