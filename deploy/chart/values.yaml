# Each comment that starts with "--" becomes a row of docs/chart-values.md.

image:
  # -- Where you pushed the image. The default is a placeholder that cannot be pulled.
  repository: registry.example/karpenter-crd-operator
  # -- Empty means the chart's `appVersion`.
  tag: ""
  # -- `sha256:…`, to pin the image.
  digest: ""
  # -- `Always`, `IfNotPresent` or `Never`.
  pullPolicy: IfNotPresent
# -- Secrets for pulling the operator's image, as `[{name: …}]`.
imagePullSecrets: []

source:
  # -- Passed as `--source`. Set at most one of `url`, `configMap` and `volume`; with none, the provider's public registry is used.
  url: ""
  # -- A ConfigMap of `NAME-VERSION.tgz` archives, mounted as the source.
  configMap: ""
  # -- Any volume without its name, mounted as the source: `{persistentVolumeClaim: {claimName: releases}}`.
  volume: {}
  # -- A `kubernetes.io/dockerconfigjson` Secret with the password for `source.url`. ECR and ACR can [do without](install.md#cloud-logins).
  pullSecret: ""
  ca:
    # -- A ConfigMap with PEM certificates to trust for the source, beside the public roots.
    configMap: ""
    # -- The same from a Secret. Set at most one of the two.
    secret: ""
    # -- The key that holds the certificates.
    key: ca.crt

proxy:
  # -- `HTTP_PROXY`. Sources and logins do not use it.
  httpProxy: ""
  # -- `HTTPS_PROXY`.
  httpsProxy: ""
  # -- `NO_PROXY`, separated by commas.
  noProxy: ""

# -- Create the CRDSync `karpenter` when there is none. Turn it off if you keep your own in Git.
defaultCRDSync: true
# -- One replica works and the others wait for the Lease.
replicas: 1
# -- How long the Lease outlives a replica that dies.
leaseSeconds: 15

guards:
  # -- Refuse to delete a Karpenter CRD while NodeClaims exist. Both [guards](upgrading.md#guards) are left out below Kubernetes 1.30.
  crdDeletion: true
  # -- The CRDs that it covers. Default: NodeClaim, NodePool, NodeOverlay, and the NodeClass of AWS and of Azure.
  crds:
    - nodeclaims.karpenter.sh
    - nodepools.karpenter.sh
    - nodeoverlays.karpenter.sh
    - ec2nodeclasses.karpenter.k8s.aws
    - aksnodeclasses.karpenter.azure.com
  # -- Refuse to move Karpenter to a version that the operator would block.
  upgrade: true

log:
  # -- `text` or `json`.
  format: text
  # -- `error`, `warn`, `info` or `debug`.
  level: info

rbac:
  # -- Create the roles and bindings. See [Permissions](install.md#permissions).
  create: true
  # -- Further API groups whose objects the operator may read and rewrite, for [other add-ons](add-ons.md).
  extraGroups: []
  # -- Namespaces in which the operator may read every Secret, for `spec.source.helmRelease`. Each must exist.
  helmReleaseNamespaces: []

serviceAccount:
  # -- Create the ServiceAccount.
  create: true
  # -- The ServiceAccount that the Pod runs as.
  name: karpenter-crd-operator
  # -- Annotations on the ServiceAccount alone, such as those of a [cloud login](install.md#cloud-logins).
  annotations: {}

# -- Labels on every object, and on the Pods.
additionalLabels: {}
# -- Annotations on every object, but not on the Pods. Do not put scrape annotations here.
additionalAnnotations: {}
# -- Labels on the Pods alone, such as `azure.workload.identity/use: "true"`.
podLabels: {}
# -- Annotations on the Pods alone.
podAnnotations: {}

# -- The container's port for probes and metrics, on IPv4 and IPv6.
port: 8080
service:
  # -- Create a Service for the metrics.
  enabled: true
  # -- The Service's port.
  port: 8080
  # -- Annotations on the Service alone.
  annotations: {}

resources:
  requests:
    # -- The operator is idle between upgrades.
    cpu: 10m
    # -- Enough for a migration.
    memory: 32Mi
  limits:
    # -- The [limits on a release](crdsync.md#limits) are set to fit in this.
    memory: 128Mi

# -- The Pod's priority class. `system-cluster-critical` keeps it running on a full cluster.
priorityClassName: ""
# -- The Pod's node selector. Default: Linux nodes.
nodeSelector:
  kubernetes.io/os: linux
# -- The Pod's affinity. Default: off the nodes that Karpenter manages, since the operator must run when Karpenter is broken.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: karpenter.sh/nodepool, operator: DoesNotExist}
            - {key: karpenter.sh/provisioner-name, operator: DoesNotExist}
# -- The Pod's tolerations. Default: `CriticalAddonsOnly`, as Karpenter's own.
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
# -- Spread constraints. One without a `labelSelector` gets the operator's. Default: prefer different nodes.
topologySpreadConstraints:
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
# -- With `Default` the node's resolver is used, which works while CoreDNS waits for a node but knows no Service.
dnsPolicy: ClusterFirst
# -- The Pod's `dnsConfig`.
dnsConfig: {}
# -- Entries for the Pod's `/etc/hosts`.
hostAliases: []

# -- The Pod's security context. Default: user 65532 and the runtime's seccomp profile.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
# -- The container's security context. Default: a read-only root, and no capabilities.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# -- Further [options of `run`](cli.md#run).
extraArgs: []
# -- Further environment variables, as in a container's `env`.
extraEnv: []
# -- Further volumes, such as the source of a second CRDSync.
extraVolumes: []
# -- Where to mount them.
extraVolumeMounts: []

podDisruptionBudget:
  # -- Create a PodDisruptionBudget. It is of use with two replicas or more.
  enabled: false
  # -- A number or a percentage.
  maxUnavailable: 1

networkPolicy:
  # -- Create a NetworkPolicy.
  enabled: false
  # -- The peers that may reach `port`. Empty means any.
  from: []
  # -- Egress rules. Default: DNS, TCP 443 and 6443 for the API server and the source, and the EKS Pod Identity Agent. Add your proxy's port.
  egress:
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
    - to:
        - ipBlock: {cidr: 169.254.170.23/32}
        - ipBlock: {cidr: "fd00:ec2::23/128"}
      ports:
        - {protocol: TCP, port: 80}

serviceMonitor:
  # -- Create a ServiceMonitor for the Prometheus Operator. See [Monitoring](monitoring.md).
  enabled: false
  # -- Labels that your Prometheus selects ServiceMonitors by.
  labels: {}
  # -- Further fields of its endpoint, such as `interval` or `relabelings`.
  endpoint: {}

prometheusRule:
  # -- Create a PrometheusRule with the [alerts](monitoring.md#alerts).
  enabled: false
  # -- Labels that your Prometheus selects rules by.
  labels: {}

dashboard:
  # -- Create a ConfigMap with the Grafana dashboard.
  enabled: false
  # -- Labels that Grafana's sidecar selects dashboards by. Default: `grafana_dashboard: "1"`.
  labels:
    grafana_dashboard: "1"
  # -- Annotations on that ConfigMap alone, such as the sidecar's folder.
  annotations: {}
