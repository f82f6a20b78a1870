# Keeps the AWS Load Balancer Controller's CRDs in step with its Deployment.
# The operator needs rights on the objects of each group: add them to the chart value rbac.extraGroups.
apiVersion: karpenter-crd-operator.dev/v1alpha1
kind: CRDSync
metadata:
  name: aws-load-balancer-controller
spec:
  deployment:
    namespace: kube-system
    name: aws-load-balancer-controller
  source:
    # The chart's version is not the controller's (2.8.3 is chart 1.8.3), so this reads the file at the release's git tag.
    url: https://raw.githubusercontent.com/kubernetes-sigs/aws-load-balancer-controller/v{version}/helm/aws-load-balancer-controller/crds/crds.yaml
  # From 2.13 the group gateway.k8s.aws is in gateway-crds.yaml beside it. For that, add a second CRDSync,
  # or use a folder of VERSION/crds/ as the source and list all three groups here.
  groups:
    - elbv2.k8s.aws
    - aga.k8s.aws
