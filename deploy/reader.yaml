# What `slicegate status` and `slicegate explain` read. Nothing is granted until you bind these roles.
# Bind this one in a user's own namespace, with a RoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slicegate-job-reader
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, localqueues]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch]
  # For the `kubectl describe` that `explain` suggests.
  - apiGroups: ['']
    resources: [events]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get, list]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [get, list]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list]
---
# Bind this one with a ClusterRoleBinding. It shows no pod, job or Workload of any namespace, though
# a Slice names the Workload that holds it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slicegate-fleet-reader
rules:
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [accelerator.gke.io]
    resources: [slices]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, resourceflavors]
    verbs: [get, list, watch]
  # The controller's own Deployment and Lease give its options and its leader.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [slice-controller-controller-manager]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [a17d1262.my.domain]
    verbs: [get, list]
