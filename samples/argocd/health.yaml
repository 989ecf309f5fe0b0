# Merge this into Argo CD's own ConfigMap, so that it reads the conditions of pools, configs and moves.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.localpool.dev_LocalStoragePool: &health |
    local status = obj.status or {}
    local health = {status = "Progressing", message = "waiting for localpool"}
    if status.observedGeneration ~= obj.metadata.generation then
      return health
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.status == "True" and condition.type == "Stalled" then
        return {status = "Degraded", message = condition.message}
      elseif condition.type == "Ready" then
        health.message = condition.message
        if condition.status == "True" then
          health.status = "Healthy"
        end
      end
    end
    return health
  resource.customizations.health.localpool.dev_NodePathConfig: *health
  resource.customizations.health.localpool.dev_VolumeMove: *health
