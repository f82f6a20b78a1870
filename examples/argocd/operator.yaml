# The operator. Replace the two registry.example addresses with where you pushed the chart and the image.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: karpenter-crd-operator
  namespace: argocd
spec:
  project: default
  source:
    repoURL: registry.example/charts
    chart: karpenter-crd-operator
    targetRevision: 0.1.0
    helm:
      valuesObject:
        image:
          repository: registry.example/karpenter-crd-operator
  destination:
    server: https://kubernetes.default.svc
    namespace: karpenter-crd-operator
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
