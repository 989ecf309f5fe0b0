# For `promtool test rules`: each alert fires for its faulty series, and not for the healthy ones.
rule_files: [alerts.yaml]
tests:
- interval: 1m
  input_series:
  - series: localpool_claims{pool="fast", state="lost", reason="DiskMissing", fault="true"}
    values: 2x30
  - series: localpool_claims{pool="fast", state="pending", reason="NoRoom", fault="true"}
    values: 1x30
  - series: localpool_claims{pool="fast", state="dangling", reason="Idle", fault="false"}
    values: 5x30
  - series: localpool_moves{phase="Copying", reason="PeerUnreachable", fault="true"}
    values: 1x30
  - series: localpool_moves{phase="Copying", reason="Copying", fault="false"}
    values: 2x30
  - series: localpool_moves{phase="Failed", reason="DoesNotFit", fault="true"}
    values: 1x30
  - series: localpool_move_total_bytes{move_namespace="shop", move="db", phase="Switching"}
    values: 0x30
  - series: localpool_move_total_bytes{move_namespace="shop", move="logs", phase="Copying"}
    values: 100x30
  - series: localpool_path_healthy{node="a", path="/mnt/x"}
    values: 0x30
  - series: localpool_path_healthy{node="b", path="/mnt/x"}
    values: 1x30
  - series: localpool_path_size_bytes{node="b", path="/mnt/x"}
    values: 100x30
  - series: localpool_path_available_bytes{node="b", path="/mnt/x"}
    values: 5x5 3x25
  - series: localpool_claims{pool="fast", state="degraded", reason="VolumeFull", fault="true"}
    values: 1x30
  - series: localpool_claim_degraded{pool="fast", claim_namespace="shop", claim="db", reason="VolumeFull"}
    values: 1 1 stale
  - series: localpool_claim_growth_stopped{pool="fast", claim_namespace="shop", claim="logs", reason="GrowthLimitReached"}
    values: 1x30
  - series: localpool_automatic_releases_total{pod="one"}
    values: 0x10 1x20
  - series: localpool_volume_used_bytes{claim_namespace="shop", claim="db"}
    values: 89x5 91x25
  - series: localpool_volume_available_bytes{claim_namespace="shop", claim="db"}
    values: 11x5 9x25
  - series: localpool_pool_condition{pool="fast", condition="Ready"}
    values: 1x5 0x25
  - series: localpool_pool_condition{pool="slow", condition="Degraded"}
    values: 0x30
  - series: localpool_operation_errors_total{operation="mount"}
    values: 0+1x30
  - series: localpool_operation_errors_total{operation="grow"}
    values: 0 1x29
  - series: localpool_leader{pod="one"}
    values: 1x10
  - series: localpool_leader{pod="two"}
    values: 0x30
  alert_rule_test:
  - alertname: LocalpoolGrowthStopped
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: warning, claim_namespace: shop, claim: logs, reason: GrowthLimitReached}
      exp_annotations: {summary: Claim shop/logs no longer grows by itself (GrowthLimitReached)}
  - {alertname: LocalpoolReplicaReleased, eval_time: 9m, exp_alerts: []}
  - alertname: LocalpoolReplicaReleased
    eval_time: 12m
    exp_alerts:
    - exp_labels: {severity: info}
      exp_annotations: {summary: "A replica has started again on an empty volume, since its node was lost"}
  - {alertname: LocalpoolClaimStuck, eval_time: 9m}
  - {alertname: LocalpoolDiskAlmostFull, eval_time: 9m}
  - {alertname: LocalpoolVolumeAlmostFull, eval_time: 9m}
  - {alertname: LocalpoolNoLeader, eval_time: 9m}
  - alertname: LocalpoolClaimDegraded
    eval_time: 0m
    exp_alerts:
    - exp_labels: {severity: warning, claim_namespace: shop, claim: db, reason: VolumeFull}
      exp_annotations:
        summary: Claim shop/db is not fit for use (VolumeFull)
        description: "For the fix, run: kubectl localpool why pvc/db -n shop"
  - {alertname: LocalpoolClaimDegraded, eval_time: 2m}
  - alertname: LocalpoolClaimLost
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: critical, pool: fast, reason: DiskMissing}
      exp_annotations: {summary: "2 claims of pool fast cannot reach their data (DiskMissing)"}
  - alertname: LocalpoolClaimStuck
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: warning, pool: fast, state: pending, reason: NoRoom}
      exp_annotations: {summary: "1 claims of pool fast are pending (NoRoom)"}
  - alertname: LocalpoolPathUnhealthy
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: critical, node: a, path: /mnt/x}
      exp_annotations: {summary: "a:/mnt/x has lost its disk, or cannot be used"}
  - alertname: LocalpoolDiskAlmostFull
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: warning, node: b, path: /mnt/x}
      exp_annotations: {summary: "b:/mnt/x has less than 4% left"}
  - alertname: LocalpoolVolumeAlmostFull
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: warning, claim_namespace: shop, claim: db}
      exp_annotations: {summary: "Claim shop/db has less than 10% left"}
  - alertname: LocalpoolMoveStuck
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: warning, phase: Copying, reason: PeerUnreachable}
      exp_annotations: {summary: "1 VolumeMoves get no further than Copying (PeerUnreachable)"}
  - alertname: LocalpoolMoveKeepsPodsDown
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: critical, move_namespace: shop, move: db}
      exp_annotations: {summary: "VolumeMove shop/db has been Switching for 15 minutes"}
  - alertname: LocalpoolPoolNotReady
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: warning, pool: fast}
      exp_annotations: {summary: "No node can serve pool fast"}
  - alertname: LocalpoolOperationsFailing
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: warning, operation: mount}
      exp_annotations: {summary: "The operation mount keeps failing"}
  - alertname: LocalpoolNoLeader
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No localpool controller leads, so nothing is provisioned or grown"}
