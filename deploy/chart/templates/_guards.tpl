{{/* Not empty where ValidatingAdmissionPolicy is served. Unlike API discovery, the version is also known to `helm template`. */}}
{{- define "operator.guardsSupported" -}}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}true{{ end }}
{{- end }}

{{/*
A policy up to the fields that differ between guards, after its binding. Takes root and suffix.
The policy is checked against every object of its paramKind, and allows all when there is none.
*/}}
{{- define "operator.guard" -}}
{{- $metadata := include "operator.metadata" (dict "root" .root "suffix" .suffix "clusterScoped" true) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ (fromYaml $metadata).metadata.name }}
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  # Under Fail, a paramKind that is not installed would refuse every request that the rules match.
  failurePolicy: Ignore
{{- end }}
