{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{- if not $.Values.service.enabled }}
{{- fail "serviceMonitor.enabled needs service.enabled." }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "operator.metadata" (dict "root" $ "labels" .labels) }}
spec:
  selector:
    matchLabels:
      {{- include "operator.selector" $ | nindent 6 }}
  endpoints:
    {{- merge (dict "port" "http-metrics" "path" "/metrics") .endpoint | list | toYaml | nindent 4 }}
{{- end }}
{{- end }}
{{- with .Values.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "operator.metadata" (dict "root" $ "labels" .labels) }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "operator.metadata" (dict "root" $ "suffix" "dashboard" "labels" .labels "annotations" .annotations) }}
data:
  {{ include "operator.name" $ }}.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
