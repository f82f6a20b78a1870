# Karpenter, with its CRDs left to the operator. Add the values that your cluster needs.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: karpenter
  namespace: argocd
spec:
  project: default
  source:
    repoURL: public.ecr.aws/karpenter
    chart: karpenter
    targetRevision: 1.14.1
    helm:
      skipCrds: true
      valuesObject:
        settings:
          clusterName: my-cluster
  destination:
    server: https://kubernetes.default.svc
    namespace: kube-system
  syncPolicy:
    # Argo CD never prunes a CRD, so those that it applied before skipCrds stay.
    automated: {prune: true, selfHeal: true}
