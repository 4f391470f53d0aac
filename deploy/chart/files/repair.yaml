# What repair and --keep-queue-position need. Without this file, a failed Slice evicts its job.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slicegate-repair
rules:
  # The policy below confines this.
  - apiGroups: ['']
    resources: [pods]
    verbs: [delete]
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
# RBAC can only grant `delete` on every pod. This narrows it to Kueue's TPU pods, and forbids force.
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
        resources: [pods]
        operations: [DELETE]
  matchConditions:
    # It matches any namespace, because kustomize would move the account and leave this text as it is.
    - name: by-slicegate
      expression: >-
        request.userInfo.username.matches(
          '^system:serviceaccount:[^:]+:slice-controller-controller-manager$')
  validations:
    - expression: >-
        'kueue.x-k8s.io/podset' in oldObject.metadata.?labels.orValue({})
        && [oldObject.spec.containers, oldObject.spec.?initContainers.orValue([])].exists(list,
          list.exists(container, 'google.com/tpu' in dyn(container).?resources.?limits.orValue({})))
      reason: Forbidden
      message: slicegate may delete only pods that Kueue has started and that use TPUs
    # The API server fills in the pod's own period, or 0 for a pod that is not running on a node.
    - expression: >-
        dyn(request).?options.?gracePeriodSeconds.orValue(1) != 0
        || oldObject.spec.?nodeName.orValue('') == ''
        || oldObject.spec.?terminationGracePeriodSeconds.orValue(30) == 0
        || oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed']
      reason: Forbidden
      message: slicegate may not force the deletion of a pod
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slicegate-tpu-pods-only
spec:
  policyName: slicegate-tpu-pods-only
  validationActions: [Deny]
