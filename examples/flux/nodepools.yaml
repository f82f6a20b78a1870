# Applies your NodePools only once the CRDs are those of the running controller.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: karpenter
  namespace: flux-system
spec:
  interval: 10m
  # Flux fails the health check of a CRDSync that is Stalled, and does not look again before this.
  retryInterval: 1m
  sourceRef: {kind: GitRepository, name: flux-system}
  # The folder that holds operator.yaml and karpenter.yaml.
  path: ./karpenter
  prune: true
  healthChecks:
    - {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, name: karpenter, namespace: flux-system}
    - {apiVersion: karpenter-crd-operator.dev/v1alpha1, kind: CRDSync, name: karpenter}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: nodepools
  namespace: flux-system
spec:
  interval: 10m
  dependsOn:
    - name: karpenter
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./nodepools
  prune: false
