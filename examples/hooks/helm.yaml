{{- /*
Makes a chart upgrade its own crds/, with no operator in the cluster. Copy this file into its templates/, and set:

  crdSync:
    image: registry.example/karpenter-crd-operator:0.1.0
    groups: [widgets.example.com]

Before the upgrade, the Job writes what can go ahead of the new pods, or fails the upgrade if a value would be lost.
Afterwards it does the rest, such as dropping an API version that the old pods used; that needs `helm upgrade --wait`.
A workload without the label helm.sh/chart needs a `sync --release` after Helm has ended for that.

A release whose new pods both serve a conversion webhook and need its new API version to start takes the operator,
since those CRDs are written during the rollout, when no hook runs.
*/}}
{{- $name := printf "%s-crd-sync" .Release.Name }}
{{- $clusterWide := printf "%s-%s" .Release.Namespace $name }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade,post-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterWide }}
  annotations: {{ toJson $hook }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions, customresourcedefinitions/status]
    verbs: [get, list, create, update, patch]
  - apiGroups: [apps]
    resources: [deployments, daemonsets, statefulsets]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [karpenter-crd-operator.dev]
    resources: [crdsyncs]
    verbs: [list]
  # The add-on's own objects, which are checked for values that would be lost, and migrated.
  - apiGroups: {{ toJson .Values.crdSync.groups }}
    resources: ["*"]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterWide }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterWide }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
# Helm keeps its record of the release, with the chart's crds/, in a Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ toJson $hook }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ toJson (merge (dict "helm.sh/hook-weight" "1") $hook) }}
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      containers:
        - name: sync
          image: {{ .Values.crdSync.image | quote }}
          args: [sync, "--release={{ .Release.Namespace }}/{{ .Release.Name }}", --output=json]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
