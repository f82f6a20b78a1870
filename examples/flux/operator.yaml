# The operator. Replace the two registry.example addresses with where you pushed the chart and the image.
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: karpenter-crd-operator
  namespace: flux-system
spec:
  type: oci
  url: oci://registry.example/charts
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: karpenter-crd-operator
  namespace: flux-system
spec:
  interval: 10m
  releaseName: karpenter-crd-operator
  targetNamespace: karpenter-crd-operator
  install: {createNamespace: true}
  chart:
    spec:
      chart: karpenter-crd-operator
      version: 0.1.0
      sourceRef: {kind: HelmRepository, name: karpenter-crd-operator}
  values:
    image:
      repository: registry.example/karpenter-crd-operator
