{{- with .Values.serviceAccount }}
{{- if .create -}}
apiVersion: v1
kind: ServiceAccount
{{ include "operator.metadata" (dict "root" $ "name" .name "annotations" .annotations) }}
{{- end }}
{{- end }}
