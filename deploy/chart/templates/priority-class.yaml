{{- if .Values.priorityClass.create }}
  {{- $class := include "slicegate.read" (list $ "priority-class/priority-class.yaml") | fromJsonArray | first }}
  {{- $_ := set $class.metadata "name" (include "slicegate.priorityClass" .) }}
  {{- include "slicegate.write" (list $ $class) }}
{{- end }}
