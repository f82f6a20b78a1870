# Keeps the CRDs of Velero in step with its chart's version.
# The operator needs the chart value   rbac.extraGroups: [velero.io]
apiVersion: karpenter-crd-operator.dev/v1alpha1
kind: CRDSync
metadata:
  name: velero
spec:
  # As a release named velero has it. Change these two to match yours.
  deployment:
    namespace: velero
    name: velero
  source:
    url: https://vmware-tanzu.github.io/helm-charts
    chart: velero
  groups: [velero.io]
