{{- /* Neither the Secret's data nor a caBundle is rendered, so an upgrade or a sync leaves them alone. */}}
{{- range include "slicegate.read" (list $ "services.yaml") | fromJsonArray }}
  {{- if not (and $.Values.certManager.enabled (eq .kind "Secret")) }}
    {{- include "slicegate.write" (list $ .) }}
  {{- end }}
{{- end }}

{{- $configuration := include "slicegate.read" (list $ "webhooks.yaml") | fromJsonArray | first }}
{{- if .Values.certManager.enabled }}
  {{- $source := print .Release.Namespace "/slicegate" }}
  {{- $_ := set $configuration.metadata "annotations" (dict "cert-manager.io/inject-ca-from" $source) }}
{{- end }}
{{- include "slicegate.write" (list $ $configuration) }}
