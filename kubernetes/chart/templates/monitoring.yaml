{{- $labels := merge (include "underpass.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.operator }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "underpass.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # A figure names the accelerated pod, and not the daemon's.
      honorLabels: true
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data: {{- (.Files.Glob "files/dashboard.json").AsConfig | nindent 2 }}
{{- end }}
