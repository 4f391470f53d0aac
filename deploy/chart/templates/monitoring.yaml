{{- $monitoring := .Values.monitoring }}
{{- $operator := $monitoring.prometheusOperator }}
{{- $operatorLabels := dict "metadata" (dict "labels" $operator.labels) }}

{{- /* Both kinds of Prometheus scrape as the account in this file. */}}
{{- range include "slicegate.read" (list $ "monitoring/scraping.yaml") | fromJsonArray }}
  {{- if ne .kind "ServiceMonitor" }}
    {{- if or $operator.enabled $monitoring.googleManagedPrometheus.enabled }}
      {{- include "slicegate.write" (list $ .) }}
    {{- end }}
  {{- else if $operator.enabled }}
    {{- $endpoint := first .spec.endpoints }}
    {{- $_ := set $endpoint "interval" $monitoring.interval }}
    {{- $_ := set $endpoint.tlsConfig.ca.secret "name" (include "slicegate.certificateSecret" $) }}
    {{- include "slicegate.write" (list $ (merge . $operatorLabels)) }}
  {{- end }}
{{- end }}

{{- if and $operator.enabled $monitoring.alerts }}
  {{- $rule := include "slicegate.read" (list $ "monitoring/alerts.yaml") | fromJsonArray | first }}
  {{- include "slicegate.write" (list $ (merge $rule $operatorLabels)) }}
{{- end }}

{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slicegate.metadata" (list $ "slicegate-dashboard") | nindent 2 }}
    grafana_dashboard: '1'
data:
  slicegate.json: {{ .Files.Get "files/monitoring/dashboard.json" | toJson }}
{{- end }}
