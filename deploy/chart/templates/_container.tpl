{{- define "operator.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The volumes that the source values ask for, by name. Each is mounted at /NAME. */}}
{{- define "operator.sourceVolumes" -}}
{{- with .Values.source }}
{{- if gt (list .url .configMap .volume | compact | len) 1 }}
{{- fail "Set at most one of source.url, source.configMap and source.volume." }}
{{- end }}
{{- if and .ca.configMap .ca.secret }}
{{- fail "Set at most one of source.ca.configMap and source.ca.secret." }}
{{- end }}
{{- if .configMap }}
releases: {configMap: {name: {{ quote .configMap }}}}
{{- else if .volume }}
releases: {{ toJson .volume }}
{{- end }}
{{- if .ca.configMap }}
source-ca: {configMap: {name: {{ quote .ca.configMap }}}}
{{- else if .ca.secret }}
source-ca: {secret: {secretName: {{ quote .ca.secret }}, items: [{key: {{ quote .ca.key }}, path: {{ quote .ca.key }}}]}}
{{- end }}
{{- if .pullSecret }}
source-auth: {secret: {secretName: {{ quote .pullSecret }}}}
{{- end }}
{{- end }}
{{- end }}

{{- define "operator.args" -}}
{{- $volumes := include "operator.sourceVolumes" . | fromYaml -}}
- run
- --listen=:{{ .Values.port }}
- --lease-seconds={{ .Values.leaseSeconds }}
- --log-format={{ .Values.log.format }}
- --log-level={{ .Values.log.level }}
{{- if hasKey $volumes "releases" }}
- --source=/releases
{{- else if .Values.source.url }}
- {{ print "--source=" .Values.source.url | quote }}
{{- end }}
{{- if hasKey $volumes "source-ca" }}
- --ca-file=/source-ca/{{ .Values.source.ca.key }}
{{- end }}
{{- if hasKey $volumes "source-auth" }}
- --registry-config=/source-auth/.dockerconfigjson
{{- end }}
{{- if not .Values.defaultCRDSync }}
- --no-default-crdsync
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "operator.env" -}}
- name: POD_NAME
  valueFrom:
    fieldRef:
      fieldPath: metadata.name
{{- $proxy := .Values.proxy }}
{{- range $name, $value := dict "HTTP_PROXY" $proxy.httpProxy "HTTPS_PROXY" $proxy.httpsProxy "NO_PROXY" $proxy.noProxy }}
{{- if $value }}
- name: {{ $name }}
  value: {{ quote $value }}
{{- end }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
