{{- if and .Values.guards.crdDeletion (include "operator.guardsSupported" .) }}
{{- /*
A paramKind names one API version, so each version of NodeClaim has a policy. When a version is
dropped, the API server keeps the NodeClaims that it last saw in it for ever. So a policy only speaks
while the CRD's storedVersions say that its version is alive. Only these CRDs share NodeClaim's versions.
*/}}
{{- $versionedAlike := "oldObject.spec.names.kind in ['NodeClaim', 'NodePool', 'EC2NodeClass']" }}
{{- $alive := dict "v1" (printf "!(%s && oldObject.status.storedVersions == ['v1beta1'])" $versionedAlike) }}
{{- /* A cluster that serves only v1 never returns to v1beta1, and a policy without its kind fills the API server's log. */}}
{{- $apis := .Capabilities.APIVersions }}
{{- if or ($apis.Has "karpenter.sh/v1beta1") (not ($apis.Has "karpenter.sh/v1")) }}
{{- $_ := set $alive "v1beta1" (printf "%s && 'v1beta1' in oldObject.status.storedVersions" $versionedAlike) }}
{{- end }}
{{- range $version, $isAlive := $alive }}
---
{{ include "operator.guard" (dict "root" $ "suffix" (print "crd-deletion-" $version)) }}
  paramKind:
    apiVersion: karpenter.sh/{{ $version }}
    kind: NodeClaim
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        operations: [DELETE]
        # A policy is evaluated once for each NodeClaim, which would slow down the deletion of other CRDs.
        # A request to delete a collection has the empty name.
        resourceNames: {{ append $.Values.guards.crds "" | toJson }}
  matchConditions:
    - name: guarded-crd
      expression: {{ print "oldObject.metadata.name in " (toJson $.Values.guards.crds) | squote }}
    - name: version-is-alive
      expression: {{ quote $isAlive }}
  validations:
    - expression: oldObject.metadata.?annotations[?'karpenter-crd-operator.dev/allow-deletion'].orValue('') == 'true'
      reason: Forbidden
      messageExpression: >-
        'NodeClaim "' + params.metadata.name + '" still exists, and deleting the CRDs of Karpenter terminates its nodes. ' +
        'Delete the NodePools and wait for their NodeClaims to go. To delete this CRD anyway: ' +
        'kubectl annotate crd ' + oldObject.metadata.name + ' karpenter-crd-operator.dev/allow-deletion=true'
{{- end }}
{{- end }}
