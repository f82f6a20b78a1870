# As commit 1512aa5 left it during a blocked rollback, with fewer refusedVersions and another source folder.
apiVersion: karpenter-crd-operator.dev/v1alpha1
kind: CRDSync
metadata:
  name: karpenter
spec:
  deployment: {container: controller, name: karpenter, namespace: kube-system}
  downgrade: WhenLossless
  groups: [karpenter.sh, karpenter.k8s.aws]
  helm: {releaseName: crds, releaseNamespace: infra}
  source: {pullSecret: mirror, url: /releases}
  suspend: false
  version: 1.7.0
status:
  blockers:
    - message: NodePool "static" sets spec.replicas, which the CRDs of 1.7.0 would erase.
      object: NodePool "static"
      reason: ValueWouldBeLost
      remedy: Remove the field or the object first, or keep the CRDs of 1.8.0. A status field is removed with kubectl edit --subresource=status.
  conditions:
    - lastTransitionTime: "2027-01-02T15:47:10Z"
      message: &blocked >-
        NodePool "static" sets spec.replicas, which the CRDs of 1.7.0 would erase. Remove the field or the object first,
        or keep the CRDs of 1.8.0. A status field is removed with kubectl edit --subresource=status.
      observedGeneration: 2
      reason: ValueWouldBeLost
      status: "False"
      type: Ready
    - lastTransitionTime: "2027-01-02T15:47:07Z"
      message: ""
      observedGeneration: 2
      reason: ValueWouldBeLost
      status: "False"
      type: Reconciling
    - lastTransitionTime: "2027-01-02T15:47:10Z"
      message: *blocked
      observedGeneration: 2
      reason: ValueWouldBeLost
      status: "True"
      type: Stalled
    - lastTransitionTime: "2027-01-02T15:47:10Z"
      message: The wanted release is not in place yet.
      observedGeneration: 2
      reason: NotChecked
      status: Unknown
      type: Upgradeable
  controllerVersion: 1.7.0
  crdVersion: 1.8.0
  crds: [ec2nodeclasses.karpenter.k8s.aws, nodeclaims.karpenter.sh, nodeoverlays.karpenter.sh, nodepools.karpenter.sh]
  deployment: {container: controller, name: karpenter, namespace: kube-system}
  observedGeneration: 2
  refusedVersions:
    - below: 0.33.6
      from: 0.0.0
      message: >-
        NodePool "static" is stored as v1, which that release does not serve. Run 0.33.x first, with its conversion
        webhook on if it has one and spec.downgrade: WhenLossless (or --allow-downgrade). Go on once the objects are
        migrated, which the CRDSync shows as Ready and sync by exiting 0.
      reason: StoredVersionDropped
