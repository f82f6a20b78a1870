# Upgrades Velero's CRDs with the loss check and migration, with no operator in the cluster. Add this file to the
# Application as a further source, set `skipCrds: true` on the chart, and replace the image.
#
# Argo CD keeps no Helm record, so the CRDs come from the chart repository. Keep spec.version below equal to the chart's
# targetRevision. The Job runs before the sync, and fails it if a value would be lost. It runs again once the new pods
# are healthy, to do what had to wait for them.
#
# A release whose new pods both serve a conversion webhook and need its new API version to start takes the operator,
# since those CRDs are written during the rollout, when no hook runs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: crd-sync
  namespace: velero
  annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/sync-wave: "-1"}
data:
  crdsync.yaml: |
    apiVersion: karpenter-crd-operator.dev/v1alpha1
    kind: CRDSync
    metadata: {name: velero}
    spec:
      version: 12.1.0
      deployment: {namespace: velero, name: velero}
      source: {url: "https://vmware-tanzu.github.io/helm-charts", chart: velero}
      groups: [velero.io]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: crd-sync
  namespace: velero
  annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/sync-wave: "-1"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: velero-crd-sync
  annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/sync-wave: "-1"}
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
  - apiGroups: [velero.io]
    resources: ["*"]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: velero-crd-sync
  annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/sync-wave: "-1"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: velero-crd-sync}
subjects:
  - {kind: ServiceAccount, name: crd-sync, namespace: velero}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: crd-sync
  namespace: velero
  annotations: {argocd.argoproj.io/hook: "PreSync,PostSync"}
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: crd-sync
      restartPolicy: Never
      volumes:
        - {name: spec, configMap: {name: crd-sync}}
      containers:
        - name: sync
          image: registry.example/karpenter-crd-operator:0.1.0
          args: [sync, --filename=/spec/crdsync.yaml, --output=json]
          volumeMounts:
            - {name: spec, mountPath: /spec}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
