{{/*
A cluster has one operator, so every object is named after the chart and not after the release.
The name label is fixed as well: the operator finds Karpenter by that label.
*/}}
{{- define "operator.name" -}}
karpenter-crd-operator
{{- end }}

{{- define "operator.selector" -}}
app.kubernetes.io/name: {{ include "operator.name" . }}
{{- end }}

{{/* Takes root, and optionally labels. The chart's own labels win, so that the selector always matches. */}}
{{- define "operator.labels" -}}
{{- $own := include "operator.selector" . | fromYaml }}
{{- $_ := set $own "app.kubernetes.io/instance" .root.Release.Name }}
{{- $_ := set $own "app.kubernetes.io/version" .root.Chart.AppVersion }}
{{- $_ := set $own "app.kubernetes.io/managed-by" .root.Release.Service }}
{{- merge $own (.labels | default dict) (.root.Values.additionalLabels | default dict) | toYaml }}
{{- end }}

{{/* An object's metadata. Takes root, and optionally name or suffix, namespace or clusterScoped, labels and annotations. */}}
{{- define "operator.metadata" -}}
metadata:
  name: {{ .name | default (list (include "operator.name" .) .suffix | compact | join "-") }}
  {{- if not .clusterScoped }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "operator.labels" . | nindent 4 }}
  {{- with merge dict (.annotations | default dict) (.root.Values.additionalAnnotations | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* A dict as YAML, without its empty fields. */}}
{{- define "operator.fieldsThatAreSet" -}}
{{- $fields := dict }}
{{- range $name, $value := . }}
{{- if $value }}{{ $_ := set $fields $name $value }}{{ end }}
{{- end }}
{{- if $fields }}{{ toYaml $fields }}{{ end }}
{{- end }}
