groups:
- name: localpool
  rules:
  - alert: LocalpoolClaimLost
    expr: sum by (pool, reason) (localpool_claims{state="lost"}) > 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value }} claims of pool {{ $labels.pool }} cannot reach their data ({{ $labels.reason }})"
  # The agent keeps this from flapping, so there is nothing to wait for.
  - alert: LocalpoolClaimDegraded
    expr: max by (claim_namespace, claim, reason) (localpool_claim_degraded) > 0
    labels: {severity: warning}
    annotations:
      summary: "Claim {{ $labels.claim_namespace }}/{{ $labels.claim }} is not fit for use ({{ $labels.reason }})"
      description: "For the fix, run: kubectl localpool why pvc/{{ $labels.claim }} -n {{ $labels.claim_namespace }}"
  - alert: LocalpoolGrowthStopped
    expr: max by (claim_namespace, claim, reason) (localpool_claim_growth_stopped) > 0
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: "Claim {{ $labels.claim_namespace }}/{{ $labels.claim }} no longer grows by itself ({{ $labels.reason }})"
  - alert: LocalpoolReplicaReleased
    expr: sum(increase(localpool_automatic_releases_total[1h])) > 0
    labels: {severity: info}
    annotations:
      summary: "A replica has started again on an empty volume, since its node was lost"
  - alert: LocalpoolClaimStuck
    expr: sum by (pool, state, reason) (localpool_claims{fault="true", state!~"lost|degraded"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} claims of pool {{ $labels.pool }} are {{ $labels.state }} ({{ $labels.reason }})"
  - alert: LocalpoolMoveStuck
    expr: sum by (phase, reason) (localpool_moves{fault="true", phase!="Failed"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} VolumeMoves get no further than {{ $labels.phase }} ({{ $labels.reason }})"
  - alert: LocalpoolMoveKeepsPodsDown
    expr: count by (move_namespace, move) (localpool_move_total_bytes{phase="Switching"})
    for: 15m
    labels: {severity: critical}
    annotations:
      summary: "VolumeMove {{ $labels.move_namespace }}/{{ $labels.move }} has been Switching for 15 minutes"
  - alert: LocalpoolPathUnhealthy
    expr: min by (node, path) (localpool_path_healthy) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.node }}:{{ $labels.path }} has lost its disk, or cannot be used"
  - alert: LocalpoolDiskAlmostFull
    expr: min by (node, path) (localpool_path_available_bytes / localpool_path_size_bytes) < 0.04
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.node }}:{{ $labels.path }} has less than 4% left"
  - alert: LocalpoolVolumeAlmostFull
    expr: min by (claim_namespace, claim) (localpool_volume_available_bytes / (localpool_volume_available_bytes + localpool_volume_used_bytes)) < 0.1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "Claim {{ $labels.claim_namespace }}/{{ $labels.claim }} has less than 10% left"
  - alert: LocalpoolPoolNotReady
    expr: max by (pool) (localpool_pool_condition{condition="Ready"}) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "No node can serve pool {{ $labels.pool }}"
  - alert: LocalpoolOperationsFailing
    expr: sum by (operation) (rate(localpool_operation_errors_total[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "The operation {{ $labels.operation }} keeps failing"
  - alert: LocalpoolNoLeader
    expr: absent(localpool_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No localpool controller leads, so nothing is provisioned or grown
