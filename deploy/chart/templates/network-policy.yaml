{{- if .Values.networkPolicy.enabled }}
  {{- $policy := include "slicegate.read" (list $ "network-policy/network-policy.yaml") | fromJsonArray | first }}
  {{- with .Values.networkPolicy.webhookFrom }}{{ $_ := set (first $policy.spec.ingress) "from" . }}{{ end }}
  {{- with .Values.networkPolicy.metricsFrom }}{{ $_ := set (last $policy.spec.ingress) "from" . }}{{ end }}
  {{- with .Values.networkPolicy.apiServerTo }}{{ $_ := set (first $policy.spec.egress) "to" . }}{{ end }}
  {{- include "slicegate.write" (list $ $policy) }}
{{- end }}
