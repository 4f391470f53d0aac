{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.googleManagedPrometheus.enabled }}
{{- /* This name becomes the `job` label, which the dashboard selects by. */}}
apiVersion: monitoring.googleapis.com/v1
kind: PodMonitoring
metadata: {{- include "slicegate.metadata" (list $ "slice-controller-controller-manager-metrics-service") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "slicegate.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      scheme: https
      interval: {{ $monitoring.interval }}
      authorization:
        credentials:
          secret: { name: slicegate-scraper-token, key: token }
      tls:
        serverName: {{ include "slicegate.webhookHost" . }}
        ca:
          secret:
            name: {{ include "slicegate.certificateSecret" . }}
            key: ca.crt
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "slicegate.metadata" (list $ "slicegate-collector") | nindent 2 }}
rules:
  - apiGroups: ['']
    resources: [secrets]
    resourceNames:
      - slicegate-scraper-token
      - {{ include "slicegate.certificateSecret" . }}
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "slicegate.metadata" (list $ "slicegate-collector") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: slicegate-collector
subjects:
  - kind: ServiceAccount
    name: collector
    namespace: {{ quote $monitoring.googleManagedPrometheus.collectorNamespace }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.googleapis.com/v1
kind: Rules
metadata: {{- include "slicegate.metadata" (list $ "slicegate") | nindent 2 }}
spec:
  groups:
    {{- range (include "slicegate.read" (list $ "monitoring/alerts.yaml") | fromJsonArray | first).spec.groups }}
    - {{- set . "interval" $monitoring.interval | toYaml | nindent 6 }}
    {{- end }}
{{- end }}
{{- end }}
