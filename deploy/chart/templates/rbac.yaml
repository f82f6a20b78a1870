{{/* Rules for the objects of the managed CRDs. Takes root and verbs. */}}
{{- define "operator.objectRules" -}}
- apiGroups: [{{ concat (list "karpenter.sh" "karpenter.k8s.aws" "karpenter.azure.com") .root.Values.rbac.extraGroups | uniq | join ", " }}]
  resources: ["*"]
  verbs: [{{ .verbs }}]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers, capacitybuffers/status]
  verbs: [{{ .verbs }}]
{{- end }}

{{/* Takes root, kind (Role or ClusterRole), and optionally suffix and namespace. */}}
{{- define "operator.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
{{ include "operator.metadata" (dict "root" .root "suffix" .suffix "namespace" .namespace "clusterScoped" (eq .kind "ClusterRole")) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ list (include "operator.name" .) .suffix | compact | join "-" }}
subjects:
  - kind: ServiceAccount
    name: {{ .root.Values.serviceAccount.name }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- if .Values.rbac.create -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "operator.metadata" (dict "root" . "clusterScoped" true) }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments, daemonsets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [karpenter-crd-operator.dev]
    resources: [crdsyncs]
    verbs: [get, list, watch, create]
  - apiGroups: [karpenter-crd-operator.dev]
    resources: [crdsyncs/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  {{- include "operator.objectRules" (dict "root" . "verbs" "get, list, watch, patch") | nindent 2 }}
---
{{ include "operator.binding" (dict "root" . "kind" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "operator.metadata" (dict "root" .) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # RBAC cannot narrow a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "operator.name" . }}]
    verbs: [get, list, watch, update]
---
{{ include "operator.binding" (dict "root" . "kind" "Role") }}
{{- range .Values.rbac.helmReleaseNamespaces | default list | uniq }}
---
# RBAC cannot narrow a list to Helm's own Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "operator.metadata" (dict "root" $ "suffix" "helm-releases" "namespace" .) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
---
{{ include "operator.binding" (dict "root" $ "kind" "Role" "suffix" "helm-releases" "namespace" .) }}
{{- end }}
---
# Enough for `karpenter-crd-operator plan`. Bind it to the people and pipelines that run it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "operator.metadata" (dict "root" . "suffix" "plan" "clusterScoped" true) }}
rules:
  {{- range $group, $resources := dict
    "apiextensions.k8s.io" "customresourcedefinitions"
    "apps" "deployments, daemonsets, statefulsets"
    "" "services"
    "admissionregistration.k8s.io" "validatingwebhookconfigurations, mutatingwebhookconfigurations"
    "karpenter-crd-operator.dev" "crdsyncs"
  }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ $resources }}]
    verbs: [get, list]
  {{- end }}
  # A review stores nothing. It tells Karpenter's Deployment from one that only has its label.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- include "operator.objectRules" (dict "root" . "verbs" "get, list") | nindent 2 }}
{{- end }}
