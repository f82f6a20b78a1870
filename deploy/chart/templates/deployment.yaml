{{- $volumes := list }}
{{- $mounts := list }}
{{- range $name, $volume := include "operator.sourceVolumes" . | fromYaml }}
{{- $volumes = append $volumes (set $volume "name" $name) }}
{{- $mounts = append $mounts (dict "name" $name "mountPath" (print "/" $name) "readOnly" true) }}
{{- end }}
{{- $spread := list }}
{{- $selector := dict "labelSelector" (dict "matchLabels" (include "operator.selector" . | fromYaml)) }}
{{- range .Values.topologySpreadConstraints }}
{{- $spread = append $spread (hasKey . "labelSelector" | ternary . (merge dict . $selector)) }}
{{- end }}
{{- $pod := pick .Values "affinity" "dnsConfig" "dnsPolicy" "hostAliases" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
{{- $_ := set $pod "securityContext" .Values.podSecurityContext }}
{{- $_ := set $pod "topologySpreadConstraints" $spread }}
{{- $_ := set $pod "volumes" (concat $volumes .Values.extraVolumes) }}
{{- $container := pick .Values "resources" "securityContext" }}
{{- $_ := set $container "volumeMounts" (concat $mounts .Values.extraVolumeMounts) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "operator.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "operator.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "operator.labels" (dict "root" . "labels" .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      containers:
        - name: operator
          image: {{ include "operator.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "operator.args" . | nindent 12 }}
          env:
            {{- include "operator.env" . | nindent 12 }}
          ports:
            - name: http-metrics
              containerPort: {{ .Values.port }}
              protocol: TCP
          livenessProbe:
            httpGet: {path: /healthz, port: http-metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http-metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "operator.fieldsThatAreSet" $container | nindent 10 }}
      {{- include "operator.fieldsThatAreSet" $pod | nindent 6 }}
