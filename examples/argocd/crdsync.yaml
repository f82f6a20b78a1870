# Keep this in Git to see the state of the CRDs in Argo CD.
apiVersion: karpenter-crd-operator.dev/v1alpha1
kind: CRDSync
metadata:
  name: karpenter
  annotations:
    # The operator installs this kind when it starts.
    argocd.argoproj.io/sync-options: SkipDryRunOnMissingResource=true
spec:
  deployment: {namespace: kube-system, name: karpenter}
