{{- /* Users' jobs depend on these objects, so Helm never deletes them. */}}
{{- define "slicegate.kept" -}}
name: {{ quote (last .) }}
labels: {{- include "slicegate.labels" (first .) | nindent 2 }}
annotations: { helm.sh/resource-policy: keep }
{{- end }}

{{- $setup := .Values.kueueSetup }}
{{- if $setup.enabled }}
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {{- include "slicegate.kept" (list $ "tpu-partitions") | nindent 2 }}
spec:
  levels:
    {{- range $setup.topologyLevels }}
    - nodeLabel: {{ quote . }}
    {{- end }}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {{- include "slicegate.kept" (list $ "tpu7x") | nindent 2 }}
spec:
  topologyName: tpu-partitions
  nodeLabels:
    cloud.google.com/gke-tpu-accelerator: tpu7x
  tolerations:
    - { key: google.com/tpu, operator: Exists, effect: NoSchedule }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {{- include "slicegate.kept" (list $ "cpu-only") | nindent 2 }}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {{- include "slicegate.kept" (list $ "tpu-slices") | nindent 2 }}
spec:
  controllerName: accelerator.gke.io/slice
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {{- include "slicegate.kept" (list $ $setup.clusterQueue) | nindent 2 }}
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
      - name: tpu-slices
  preemption:
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [google.com/tpu, cpu, memory, ephemeral-storage]
      flavors:
        - name: cpu-only
          resources:
            - { name: google.com/tpu, nominalQuota: 0 }
            - { name: cpu, nominalQuota: {{ toJson $setup.quotas.cpuOnly.cpu }} }
            - { name: memory, nominalQuota: {{ toJson $setup.quotas.cpuOnly.memory }} }
            - { name: ephemeral-storage, nominalQuota: {{ toJson ($setup.quotas.cpuOnly.ephemeralStorage | default 0) }} }
        - name: tpu7x
          resources:
            - { name: google.com/tpu, nominalQuota: {{ toJson $setup.quotas.tpu7x.chips }} }
            - { name: cpu, nominalQuota: {{ toJson $setup.quotas.tpu7x.cpu }} }
            - { name: memory, nominalQuota: {{ toJson $setup.quotas.tpu7x.memory }} }
            - { name: ephemeral-storage, nominalQuota: {{ toJson ($setup.quotas.tpu7x.ephemeralStorage | default 0) }} }
{{- range $setup.localQueues }}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  {{- include "slicegate.kept" (list $ .name) | nindent 2 }}
  namespace: {{ quote .namespace }}
spec:
  clusterQueue: {{ quote $setup.clusterQueue }}
{{- end }}
{{- end }}
