apiVersion: v1
kind: Namespace
metadata:
  name: localpool-system
  labels:
    app.kubernetes.io/name: localpool
    # The agent mounts filesystems.
    pod-security.kubernetes.io/enforce: privileged
