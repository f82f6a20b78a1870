# Keeps the CRDs of the Secrets Store CSI Driver in step with its chart's version.
# The operator needs the chart value   rbac.extraGroups: [secrets-store.csi.x-k8s.io]
apiVersion: karpenter-crd-operator.dev/v1alpha1
kind: CRDSync
metadata:
  name: secrets-store-csi-driver
spec:
  # As a release named secrets-store-csi-driver has it. Change these two to match yours.
  deployment:
    kind: DaemonSet
    namespace: kube-system
    name: secrets-store-csi-driver
  source:
    url: https://kubernetes-sigs.github.io/secrets-store-csi-driver/charts
    chart: secrets-store-csi-driver
  groups: [secrets-store.csi.x-k8s.io]
