{{- if .Values.service.enabled -}}
apiVersion: v1
kind: Service
{{ include "operator.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  selector:
    {{- include "operator.selector" . | nindent 4 }}
  ports:
    - name: http-metrics
      port: {{ .Values.service.port }}
      targetPort: http-metrics
      protocol: TCP
{{- end }}
