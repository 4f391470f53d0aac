{{/*
Objects have the same names as in deploy/, whatever the release is called. A cluster can have only
one slicegate, and fixed names make Helm refuse a second. They also keep the webhook configuration
sorted after Kueue's, which is the order in which the API server calls the two.
*/}}

{{/* Takes (list $ NAME). Gives the objects of files/NAME in the release's namespace, as JSON. */}}
{{- define "slicegate.read" -}}
{{- $root := first . -}}
{{- $text := $root.Files.Get (print "files/" (last .)) | required (print "the chart lacks files/" (last .)) -}}
{{- /* The first replacement quotes the name, which YAML could take for a number. */ -}}
{{- $text = regexReplaceAll "namespace: slice-controller-system" $text "namespace: 'slice-controller-system'" -}}
{{- $text = replace "slice-controller-system" $root.Release.Namespace $text -}}
{{- $objects := list -}}
{{- range regexSplit "(?m)^---\\s*$" $text -1 -}}
{{- $objects = append $objects (fromYaml .) -}}
{{- end -}}
{{- toJson $objects -}}
{{- end -}}

{{/* Takes (list $ OBJECT). Gives the object as a YAML document, with the release's labels. */}}
{{- define "slicegate.write" -}}
{{- $labels := include "slicegate.labels" (first .) | fromYaml }}
{{- include "slicegate.addDefaults" (last .) }}
---
{{ merge (last .) (dict "metadata" (dict "labels" $labels)) | toYaml }}
{{ end -}}

{{/*
Server-side apply compares these fields whole. If the API server had to fill in their defaults, a
sync from git would see a conflict or a difference each time.
*/}}
{{- define "slicegate.addDefaults" -}}
{{- $scope := dict "scope" "*" -}}
{{- range .webhooks }}{{ range .rules }}{{ $_ := merge . $scope }}{{ end }}{{ end -}}
{{- with (.spec).matchConstraints -}}
{{- $_ := merge . (dict "matchPolicy" "Equivalent" "namespaceSelector" dict "objectSelector" dict) -}}
{{- range .resourceRules }}{{ $_ := merge . $scope }}{{ end -}}
{{- end -}}
{{- end -}}

{{- define "slicegate.labels" -}}
app.kubernetes.io/instance: {{ quote .Release.Name }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
app.kubernetes.io/part-of: slicegate
{{- end -}}

{{- define "slicegate.selector" -}}
app.kubernetes.io/name: slice-controller
control-plane: controller-manager
{{- end -}}

{{/* Takes (list $ NAME). Gives the metadata of an object in the release's namespace. */}}
{{- define "slicegate.metadata" -}}
name: {{ last . }}
namespace: {{ quote (first .).Release.Namespace }}
labels: {{- include "slicegate.labels" (first .) | nindent 2 }}
{{- end -}}

{{- define "slicegate.webhookHost" -}}
slice-controller-webhook-service.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "slicegate.certificateSecret" -}}
{{ ternary "slicegate-tls" "slice-controller-webhook-server-cert" .Values.certManager.enabled }}
{{- end -}}

{{- define "slicegate.priorityClass" -}}
{{ .Values.priorityClass.name | default (ternary "slicegate" "" .Values.priorityClass.create) }}
{{- end -}}
