# Karpenter, with its CRDs left to the operator. Add the values that your cluster needs.
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: karpenter
  namespace: flux-system
spec:
  type: oci
  url: oci://public.ecr.aws/karpenter
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: karpenter
  namespace: flux-system
spec:
  interval: 10m
  dependsOn:
    - name: karpenter-crd-operator
  releaseName: karpenter
  targetNamespace: kube-system
  install: {crds: Skip}
  upgrade:
    crds: Skip
    # Rolls back an upgrade that the guard refuses.
    remediation: {remediateLastFailure: true}
  chart:
    spec:
      chart: karpenter
      version: 1.14.1
      sourceRef: {kind: HelmRepository, name: karpenter}
  values:
    settings:
      clusterName: my-cluster
