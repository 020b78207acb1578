{{- $monitor := .Values.monitoring.serviceMonitor }}
{{- $rule := .Values.monitoring.prometheusRule }}
{{- $dashboard := .Values.monitoring.dashboard }}

{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: stowage-bridge
  namespace: {{ include "stowage.namespace" . }}
  {{- include "stowage.marks" (dict "root" . "labels" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "stowage.bridgeSelector" . | nindent 6 }}
  endpoints:
    - { port: metrics, path: /metrics, interval: {{ $monitor.interval | default "30s" }} }
{{- end }}

{{- if $rule.enabled }}
{{- $runbook := $rule.runbookUrl | default "docs/runbook.md" | splitList "#" | first }}
{{- $file := .Files.Get "monitoring/rules.yaml" | fromYaml }}
{{- range $file.groups }}
  {{- range .rules }}
    {{- $_ := set .annotations "runbook_url" (replace "docs/runbook.md" $runbook .annotations.runbook_url) }}
  {{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: stowage
  namespace: {{ include "stowage.namespace" . }}
  {{- include "stowage.marks" (dict "root" . "labels" $rule.labels) | nindent 2 }}
spec:
  {{- toYaml $file | nindent 2 }}
{{- end }}

{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: stowage-dashboard
  namespace: {{ include "stowage.namespace" . }}
  {{- include "stowage.marks" (dict "root" . "labels" ($dashboard.labels | default (dict "grafana_dashboard" "1"))) | nindent 2 }}
data:
  stowage.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
