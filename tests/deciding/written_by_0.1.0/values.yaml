# Every value of the chart at commit 1512aa5, with its default.
image:
  repository: registry.example/karpenter-crd-operator
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
source:
  url: ""
  configMap: ""
  volume: {}
  pullSecret: ""
  ca:
    configMap: ""
    secret: ""
    key: ca.crt
proxy:
  httpProxy: ""
  httpsProxy: ""
  noProxy: ""
defaultCRDSync: true
replicas: 1
leaseSeconds: 15
guards:
  crdDeletion: true
  crds:
    - nodeclaims.karpenter.sh
    - nodepools.karpenter.sh
    - nodeoverlays.karpenter.sh
    - ec2nodeclasses.karpenter.k8s.aws
    - aksnodeclasses.karpenter.azure.com
  upgrade: true
log:
  format: text
  level: info
rbac:
  create: true
  extraGroups: []
serviceAccount:
  create: true
  name: karpenter-crd-operator
  annotations: {}
additionalLabels: {}
additionalAnnotations: {}
podLabels: {}
podAnnotations: {}
port: 8080
service:
  enabled: true
  port: 8080
  annotations: {}
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 128Mi
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: karpenter.sh/nodepool, operator: DoesNotExist}
            - {key: karpenter.sh/provisioner-name, operator: DoesNotExist}
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
topologySpreadConstraints:
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
dnsPolicy: ClusterFirst
dnsConfig: {}
hostAliases: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podDisruptionBudget:
  enabled: false
  maxUnavailable: 1
networkPolicy:
  enabled: false
  from: []
  egress:
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
serviceMonitor:
  enabled: false
  labels: {}
  endpoint: {}
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}
