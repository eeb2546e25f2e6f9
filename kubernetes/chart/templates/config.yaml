apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "underpass.labels" . | nindent 4 }}
data:
  underpass.toml: {{ include "underpass.config" . | quote }}
