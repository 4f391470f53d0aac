# What repair, --dead-host-grace and --keep-queue-position need. Without this file, a failed Slice
# evicts its job, and a dead host's pods are left to you.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slicegate-repair
rules:
  # The policy below confines these two.
  - apiGroups: ['']
    resources: [pods]
    verbs: [delete, patch]
  - apiGroups: ['']
    resources: [pods/status]
    verbs: [patch]
  # A Job says whether an old pod holds up its successor, and whether more pods will follow.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  # A flavor says where pods may run, and a queue says whom a higher priority could preempt.
  - apiGroups: [kueue.x-k8s.io]
    resources: [resourceflavors, clusterqueues]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slicegate-repair
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slicegate-repair
subjects:
  - kind: ServiceAccount
    name: slice-controller-controller-manager
    namespace: slice-controller-system
---
# RBAC can only grant these on every pod. This narrows them to Kueue's TPU pods, and to three acts:
# deleting one, taking its Job's finalizer off, and ending one that is already terminating.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slicegate-tpu-pods-only
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [pods, pods/status]
        operations: [DELETE, UPDATE]
  matchConditions:
    # It matches any namespace, because kustomize would move the account and leave this text as it is.
    - name: by-slicegate
      expression: >-
        request.userInfo.username.matches(
          '^system:serviceaccount:[^:]+:slice-controller-controller-manager$')
  variables:
    - name: isTerminating
      expression: has(oldObject.metadata.deletionTimestamp)
    - name: part
      expression: "request.operation == 'DELETE' ? 'deletion' : request.?subResource.orValue('')"
    - name: metadata
      expression: '[dyn(oldObject.metadata), dyn(object.metadata)]'
    - name: statuses
      expression: '[dyn(oldObject.status), dyn(object.status)]'
  validations:
    - expression: >-
        'kueue.x-k8s.io/podset' in oldObject.metadata.?labels.orValue({})
        && [oldObject.spec.containers, oldObject.spec.?initContainers.orValue([])].exists(list,
          list.exists(container, 'google.com/tpu' in dyn(container).?resources.?limits.orValue({})))
      reason: Forbidden
      message: slicegate may touch only pods that Kueue has started and that use TPUs
    # The API server fills in the pod's own period, or 0 for a pod that is not running on a node.
    - expression: >-
        variables.part != 'deletion' || variables.isTerminating
        || dyn(request).?options.?gracePeriodSeconds.orValue(1) != 0
        || oldObject.spec.?nodeName.orValue('') == ''
        || oldObject.spec.?terminationGracePeriodSeconds.orValue(30) == 0
        || oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed']
      reason: Forbidden
      message: slicegate may not force the deletion of a pod that is not terminating
    - expression: >-
        variables.part == 'deletion' || (object.spec == oldObject.spec
          && variables.metadata.all(version, version.all(key, key in ['finalizers', 'managedFields']
            || variables.metadata.all(other, key in other && other[key] == version[key])))
          && object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([])
            .filter(name, variables.part == 'status' || name != 'batch.kubernetes.io/job-tracking'))
      reason: Forbidden
      message: slicegate may change nothing in a pod's spec or metadata but its job-tracking finalizer
    - expression: >-
        variables.part != 'status' || (variables.isTerminating && object.status.phase == 'Failed'
          && variables.statuses.all(version, version.all(key, key in ['phase', 'conditions']
            || variables.statuses.all(other, key in other && other[key] == version[key]))))
      reason: Forbidden
      message: slicegate may change a pod's status only to mark a terminating one as Failed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slicegate-tpu-pods-only
spec:
  policyName: slicegate-tpu-pods-only
  validationActions: [Deny]
