apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous: {enabled: false}
  x509: {clientCAFile: /etc/sandbox/ca.crt}
authorization: {mode: Webhook}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
# No server answers here, but without an address every pod gets a Warning event.
clusterDNS: [10.96.0.10]
volumePluginDir: /var/lib/kubelet/flex-volumes
volumeStatsAggPeriod: 10s
# The disk is the host's: however full it is, evict no pod and drop no image, as none can be pulled.
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
# Without CAP_SYS_RESOURCE, kubelet can neither lower its OOM score nor raise its limits.
oomScoreAdj: 0
featureGates: {KubeletInUserNamespace: true}
