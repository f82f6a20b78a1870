# Keeps the CRDs of KubeRay in step with its chart's version.
# The operator needs the chart value   rbac.extraGroups: [ray.io]
apiVersion: karpenter-crd-operator.dev/v1alpha1
kind: CRDSync
metadata:
  name: kuberay-operator
spec:
  # As a release named kuberay-operator has it. Change these two to match yours.
  deployment:
    namespace: ray-system
    name: kuberay-operator
  source:
    url: https://ray-project.github.io/kuberay-helm
    chart: kuberay-operator
  groups: [ray.io]
