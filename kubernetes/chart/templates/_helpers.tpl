{{- define "underpass.labels" -}}
app.kubernetes.io/name: underpass
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "underpass.config" -}}
version = 1
metrics.listen = "0.0.0.0:9877"
guard.targets = {{ .Values.guard.targets | quote }}
guard.interval_seconds = {{ .Values.guard.intervalSeconds }}
{{- end }}
