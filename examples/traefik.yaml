# Keeps the CRDs of Traefik in step with its chart's version.
# The operator needs the chart value   rbac.extraGroups: [traefik.io, hub.traefik.io]
apiVersion: karpenter-crd-operator.dev/v1alpha1
kind: CRDSync
metadata:
  name: traefik
spec:
  # As a release named traefik has it. Change these two to match yours.
  deployment:
    namespace: traefik
    name: traefik
  source:
    url: https://traefik.github.io/charts
    chart: traefik
  # Some versions of the chart also ship Gateway API's CRDs. They are left out, and so left alone.
  groups: [traefik.io, hub.traefik.io]
