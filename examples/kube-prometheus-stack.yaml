# Keeps the CRDs of the Prometheus Operator in step with its chart's version.
# The operator needs the chart value   rbac.extraGroups: [monitoring.coreos.com]
apiVersion: karpenter-crd-operator.dev/v1alpha1
kind: CRDSync
metadata:
  name: kube-prometheus-stack
spec:
  # As a release named kube-prometheus-stack has it. Change these two to match yours.
  deployment:
    namespace: monitoring
    name: kube-prometheus-stack-operator
  source:
    url: https://prometheus-community.github.io/helm-charts
    chart: kube-prometheus-stack
  # They are in a subchart, which Helm's record of a release does not hold. So helmRelease and --release will not do.
  groups: [monitoring.coreos.com]
