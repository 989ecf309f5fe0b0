apiVersion: v1
kind: Namespace
metadata:
  name: localpool-system
  labels:
    # The agent mounts filesystems.
    pod-security.kubernetes.io/enforce: privileged
