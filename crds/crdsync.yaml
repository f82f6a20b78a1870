apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: crdsyncs.karpenter-crd-operator.dev
spec:
  group: karpenter-crd-operator.dev
  names:
    kind: CRDSync
    plural: crdsyncs
    singular: crdsync
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.controllerVersion
      name: Controller
      type: string
    - jsonPath: .status.crdVersion
      name: CRDs
      type: string
    - jsonPath: .status.conditions[?(@.type=="Upgradeable")].status
      name: Upgradeable
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps a set of CRDs in step with the version of a Deployment.
        properties:
          spec:
            default: {}
            description: >-
              Which Deployment to follow, and where its CRDs come from. An empty spec means
              "find Karpenter".
            properties:
              acceptLoss:
                description: >-
                  Fields whose values may be erased, by kind and path, such as
                  NodePool.spec.replicas.
                items:
                  maxLength: 1024
                  pattern: ^[A-Z][A-Za-z0-9]*[.].+$
                  type: string
                maxItems: 256
                type: array
              deployment:
                description: >-
                  The Deployment to follow. By default, the one labelled
                  app.kubernetes.io/name=karpenter.
                nullable: true
                properties:
                  container:
                    description: The container whose image tag is the version.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  kind:
                    description: Deployment (the default), DaemonSet or StatefulSet.
                    enum:
                    - Deployment
                    - StatefulSet
                    - DaemonSet
                    - null
                    nullable: true
                    type: string
                  name:
                    description: The Deployment's name.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: The Deployment's namespace.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
              downgrade:
                description: "Whether CRDs of a newer release go back to the Deployment's: Never (the default) or WhenLossless."
                enum:
                - Never
                - WhenLossless
                - null
                nullable: true
                type: string
              groups:
                description: >-
                  The only API groups that this sync writes. By default, it owns Karpenter's, or
                  those of spec.source.chart.
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
                maxItems: 32
                type: array
              helm:
                description: The Helm release that may adopt the CRDs.
                nullable: true
                properties:
                  releaseName:
                    description: By default, the release that already owns the CRDs, then karpenter-crd.
                    maxLength: 53
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  releaseNamespace:
                    description: >-
                      By default, that of the release that already owns the CRDs, then the
                      Deployment's.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
              source:
                description: >-
                  Where releases come from. By default, the operator's --source, then the
                  provider's public registry.
                nullable: true
                properties:
                  chart:
                    description: |-
                      The chart's name within url, which is then a chart repository, an OCI namespace or a folder of archives.
                      Releases are then chart versions.
                    maxLength: 250
                    nullable: true
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9._]*$
                    type: string
                  helmRelease:
                    description: Take the CRDs from Helm's own record of this release, instead of from url.
                    nullable: true
                    properties:
                      name:
                        description: The release's name.
                        maxLength: 53
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: >-
                          The namespace of the release's Secrets, as `helm list -A` shows it. With Flux,
                          its storage namespace.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                  pullSecret:
                    description: A Docker-config Secret in the operator's namespace.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  url:
                    description: >-
                      oci://HOST/PATH, a folder, or an https:// address that contains {version}. With
                      chart, where that chart is.
                    maxLength: 2048
                    minLength: 1
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: >-
                    url must be oci://HOST/PATH, a folder, an https:// address that contains
                    {version}, or with chart, that of a chart repository
                  rule: "!has(self.url) || !self.url.contains('://') || self.url.startsWith('oci://') || (self.url.matches('^https?://') && self.url.contains('{version}') != has(self.chart))"
                - message: chart needs url
                  rule: "!has(self.chart) || has(self.url) || has(self.helmRelease)"
                - message: helmRelease is read from the cluster, so it takes neither url nor pullSecret
                  rule: "!has(self.helmRelease) || !(has(self.url) || has(self.pullSecret))"
              suspend:
                description: Keep reporting, and write no CRD and no object.
                nullable: true
                type: boolean
              version:
                description: A release to use instead of the Deployment's, such as 1.14.1.
                maxLength: 64
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a full version, such as 1.14.1
                  rule: self.matches('^v?[0-9]+[.][0-9]+[.][0-9]+(-[0-9A-Za-z.-]+)?$')
            type: object
            x-kubernetes-validations:
            - message: >-
                a sync for another add-on needs spec.deployment.name and spec.source.url, or
                spec.source.helmRelease
              rule: "!has(self.groups) || size(self.groups) == 0 || self.groups.exists(g, g.startsWith('karpenter.')) || (has(self.source) && has(self.source.helmRelease)) || (has(self.deployment) && has(self.deployment.name) && has(self.source) && has(self.source.url))"
            - message: >-
                spec.source.chart needs spec.deployment.namespace and spec.deployment.name,
                whose chart label it follows
              rule: "!has(self.source) || !has(self.source.chart) || self.source.chart == 'karpenter' || has(self.source.helmRelease) || (has(self.deployment) && has(self.deployment.__namespace__) && has(self.deployment.name))"
            - message: >-
                spec.source.helmRelease needs spec.groups, since whoever can write that
                release's Secret chooses the CRDs
              rule: "!has(self.source) || !has(self.source.helmRelease) || (has(self.groups) && size(self.groups) > 0)"
            - message: >-
                spec.source.helmRelease follows the release's own version, so spec.version
                cannot be set
              rule: "!has(self.source) || !has(self.source.helmRelease) || !has(self.version)"
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              blockers:
                description: What stands in the way.
                items:
                  description: A blocker or a warning.
                  properties:
                    message:
                      type: string
                    object:
                      nullable: true
                      type: string
                    reason:
                      type: string
                    remedy:
                      type: string
                  required:
                  - message
                  - reason
                  - remedy
                  type: object
                type: array
              chart:
                description: The chart whose versions the releases here are. Absent when they are image tags.
                nullable: true
                type: string
              conditions:
                description: Ready, Reconciling, Stalled and Upgradeable.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              controllerVersion:
                description: The version that the Deployment runs.
                nullable: true
                type: string
              crdStates:
                description: The state of each CRD of that release.
                items:
                  properties:
                    digest:
                      description: A digest of the installed CRD's spec.
                      nullable: true
                      type: string
                    name:
                      type: string
                    release:
                      description: The release that this spec is known to be of.
                      nullable: true
                      type: string
                    state:
                      description: Such as Current, Behind, Ahead or AwaitingWebhook.
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              crdVersion:
                description: The release that the installed CRDs belong to.
                nullable: true
                type: string
              crds:
                description: The CRDs that this sync manages.
                items:
                  type: string
                type: array
              deployment:
                description: The Deployment being followed.
                nullable: true
                properties:
                  container:
                    description: The container whose image tag is the version.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  kind:
                    description: Deployment (the default), DaemonSet or StatefulSet.
                    enum:
                    - Deployment
                    - StatefulSet
                    - DaemonSet
                    - null
                    nullable: true
                    type: string
                  name:
                    description: The Deployment's name.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: The Deployment's namespace.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
              migration:
                description: How far a storage migration has come.
                nullable: true
                properties:
                  crd:
                    description: The CRD whose objects are being rewritten.
                    type: string
                  done:
                    format: int64
                    type: integer
                  total:
                    format: int64
                    type: integer
                required:
                - crd
                - done
                - total
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              operatorNamespace:
                description: The operator's namespace, which holds spec.source.pullSecret.
                nullable: true
                type: string
              refusedVersions:
                description: >-
                  Versions that the Deployment cannot safely move to. The upgrade guard reads
                  them.
                items:
                  properties:
                    below:
                      description: The first version past the range. Absent when the range has no end.
                      nullable: true
                      type: string
                    from:
                      description: The first refused version.
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                  required:
                  - from
                  - message
                  - reason
                  type: object
                type: array
              rolledOutVersion:
                description: >-
                  The version whose rollout was last seen finished. During a rollout, the old
                  pods are of this version.
                nullable: true
                type: string
              targetVersion:
                description: The release that crdStates were judged against.
                nullable: true
                type: string
              warnings:
                description: What deserves a look.
                items:
                  description: A blocker or a warning.
                  properties:
                    message:
                      type: string
                    object:
                      nullable: true
                      type: string
                    reason:
                      type: string
                    remedy:
                      type: string
                  required:
                  - message
                  - reason
                  - remedy
                  type: object
                type: array
            type: object
        required:
        - spec
        title: CRDSync
        type: object
    served: true
    storage: true
    subresources:
      status: {}
