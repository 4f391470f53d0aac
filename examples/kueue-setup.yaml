# What Kueue needs in order to place TPU jobs and ask slicegate about them. Apply it once.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata:
  name: tpu-partitions
spec:
  # From large to small. Before GKE 1.36, nodes lack the four labels between the cube and the
  # hostname: take those levels out, or Kueue will find no node.
  levels:
    - nodeLabel: cloud.google.com/gce-topology-block
    - nodeLabel: cloud.google.com/gke-tpu-partition-4x4x4-id
    - nodeLabel: cloud.google.com/gke-tpu-partition-2x4x4-id
    - nodeLabel: cloud.google.com/gke-tpu-partition-2x2x4-id
    - nodeLabel: cloud.google.com/gke-tpu-partition-2x2x2-id
    - nodeLabel: cloud.google.com/gke-tpu-partition-2x2x1-id
    - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: tpu7x
spec:
  topologyName: tpu-partitions
  nodeLabels:
    cloud.google.com/gke-tpu-accelerator: tpu7x
  tolerations:
    - { key: google.com/tpu, operator: Exists, effect: NoSchedule }
---
# For pods without TPUs, such as a Ray head. Beside a flavor like this, with no Topology, Kueue
# gives tpu7x only to pods that ask for a topology, as those with a shape do.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: cpu-only
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: tpu-slices
spec:
  controllerName: accelerator.gke.io/slice
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: tpu-fleet
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
      - name: tpu-slices
  preemption:
    withinClusterQueue: LowerPriority
  resourceGroups:
    # Kueue never admits a pod that asks for a resource which is not listed here.
    - coveredResources: [google.com/tpu, cpu, memory, ephemeral-storage]
      # Kueue takes the first flavor that fits. Set the quotas to what your fleet has.
      flavors:
        - name: cpu-only
          resources:
            - { name: google.com/tpu, nominalQuota: 0 }
            - { name: cpu, nominalQuota: 1000 }
            - { name: memory, nominalQuota: 4Ti }
            - { name: ephemeral-storage, nominalQuota: 100Ti }
        - name: tpu7x
          resources:
            - { name: google.com/tpu, nominalQuota: 9216 }
            - { name: cpu, nominalQuota: 500k }
            - { name: memory, nominalQuota: 2Pi }
            - { name: ephemeral-storage, nominalQuota: 20Pi }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: tpu
  namespace: default
spec:
  clusterQueue: tpu-fleet
