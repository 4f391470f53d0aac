{{- /* Helm never upgrades a CRD in crds/, so this is a template. Deleting it would delete every policy. */}}
{{- range include "slicegate.read" (list $ "slicepolicy.yaml") | fromJsonArray }}
  {{- if eq .kind "CustomResourceDefinition" }}
    {{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
  {{- end }}
  {{- include "slicegate.write" (list $ .) }}
{{- end }}
