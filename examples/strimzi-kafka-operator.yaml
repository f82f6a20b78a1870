# Keeps the CRDs of Strimzi in step with its chart's version.
# The operator needs the chart value   rbac.extraGroups: [kafka.strimzi.io, core.strimzi.io]
apiVersion: karpenter-crd-operator.dev/v1alpha1
kind: CRDSync
metadata:
  name: strimzi-kafka-operator
spec:
  # As a release named strimzi-kafka-operator has it. Change these two to match yours.
  deployment:
    namespace: kafka
    name: strimzi-cluster-operator
  source:
    url: https://strimzi.io/charts
    chart: strimzi-kafka-operator
  groups: [kafka.strimzi.io, core.strimzi.io]
