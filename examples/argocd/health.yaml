# A patch for the ConfigMap argocd-cm:
#   kubectl -n argocd patch configmap argocd-cm --patch-file examples/argocd/health.yaml
data:
  resource.customizations.health.karpenter-crd-operator.dev_CRDSync: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    local conditions = {Ready = {}, Stalled = {}}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, stalled = conditions.Ready, conditions.Stalled
    if stalled.status == "True" then
      return {status = stalled.reason == "Suspended" and "Suspended" or "Degraded", message = stalled.message}
    end
    return {status = ready.status == "True" and "Healthy" or "Progressing", message = ready.message}
