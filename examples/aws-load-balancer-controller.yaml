# Keeps the CRDs of the AWS Load Balancer Controller in step with its chart's version.
# The operator needs the chart value   rbac.extraGroups: [elbv2.k8s.aws, aga.k8s.aws, gateway.k8s.aws]
apiVersion: karpenter-crd-operator.dev/v1alpha1
kind: CRDSync
metadata:
  name: aws-load-balancer-controller
spec:
  # As a release named aws-load-balancer-controller has it. Change these two to match yours.
  deployment:
    namespace: kube-system
    name: aws-load-balancer-controller
  source:
    url: https://aws.github.io/eks-charts
    chart: aws-load-balancer-controller
  groups: [elbv2.k8s.aws, aga.k8s.aws, gateway.k8s.aws]
