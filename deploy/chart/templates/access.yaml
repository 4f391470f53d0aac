{{- /* With cert-manager, the controller gets no right to the Secret or the webhook configuration. */}}
{{- $certManager := .Values.certManager.enabled }}
{{- range $file := list "rbac.yaml" "node-policy.yaml" "repair.yaml" "reader.yaml" "flow-schema.yaml" }}
{{- range $object := include "slicegate.read" (list $ $file) | fromJsonArray }}
  {{- if and $certManager (eq .kind "ClusterRole") }}
    {{- $rules := list }}
    {{- range .rules }}
      {{- if not (has "mutatingwebhookconfigurations" (.resources | default list)) }}
        {{- $rules = append $rules . }}
      {{- end }}
    {{- end }}
    {{- $_ := set $object "rules" $rules }}
  {{- end }}
  {{- if not (and $certManager (contains "webhook-secrets" .metadata.name)) }}
    {{- include "slicegate.write" (list $ $object) }}
  {{- end }}
{{- end }}
{{- end }}
