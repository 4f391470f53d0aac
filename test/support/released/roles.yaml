# The roles and the Node policy that the first release installed. They must never be updated.
apiVersion: v1
kind: Namespace
metadata:
  name: slice-controller-system
  labels:
    app.kubernetes.io/name: slice-controller
    control-plane: controller-manager
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: slice-controller-controller-manager
  namespace: slice-controller-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slice-controller-manager-role
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status, admissionchecks/status]
    verbs: [patch]
  - apiGroups: [accelerator.gke.io]
    resources: [slices]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [accelerator.gke.io]
    resources: [slices/status]
    verbs: [patch]
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [slice-controller-mutating-webhook-configuration]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slice-controller-manager-rolebinding
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slice-controller-manager-role
subjects:
  - kind: ServiceAccount
    name: slice-controller-controller-manager
    namespace: slice-controller-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slice-controller-leader-election-role
  namespace: slice-controller-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [a17d1262.my.domain]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slice-controller-leader-election-rolebinding
  namespace: slice-controller-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: slice-controller-leader-election-role
subjects:
  - kind: ServiceAccount
    name: slice-controller-controller-manager
    namespace: slice-controller-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slice-controller-webhook-secrets-role
  namespace: slice-controller-system
rules:
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [slice-controller-webhook-server-cert]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slice-controller-webhook-secrets-rolebinding
  namespace: slice-controller-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: slice-controller-webhook-secrets-role
subjects:
  - kind: ServiceAccount
    name: slice-controller-controller-manager
    namespace: slice-controller-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slice-controller-metrics-auth-role
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slice-controller-metrics-auth-rolebinding
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slice-controller-metrics-auth-role
subjects:
  - kind: ServiceAccount
    name: slice-controller-controller-manager
    namespace: slice-controller-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slice-controller-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slicegate-quarantine-only
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [nodes]
        operations: [UPDATE]
  matchConditions:
    - name: by-slicegate
      expression: >-
        request.userInfo.username.matches(
          '^system:serviceaccount:[^:]+:slice-controller-controller-manager$')
  variables:
    - name: versions
      expression: '[dyn(oldObject), dyn(object)]'
    - name: maps
      expression: >-
        [
          {
            'both': dyn(variables.versions.map(node, node.metadata.?labels.orValue({}))),
            'free': dyn(['slicegate.dev/quarantined'])
          },
          {
            'both': dyn(variables.versions.map(node, node.metadata.?annotations.orValue({}))),
            'free': dyn(['slicegate.dev/quarantined-until'])
          },
          {
            'both': dyn(variables.versions.map(node, node.metadata)),
            'free': dyn(['labels', 'annotations', 'managedFields'])
          },
          {
            'both': dyn(variables.versions.map(node, node.?spec.orValue({}))),
            'free': dyn(['taints'])
          }
        ]
    - name: otherTaints
      expression: >-
        variables.versions.map(node, node.?spec.?taints.orValue([]).filter(taint,
          taint.key != 'slicegate.dev/quarantined' || taint.effect != 'NoSchedule'))
  validations:
    - expression: >-
        variables.maps.all(pair, pair.both.all(version, version.all(key,
          key in pair.free
          || (key in pair.both[0] && key in pair.both[1] && pair.both[0][key] == pair.both[1][key]))))
      reason: Forbidden
      message: slicegate may change nothing on a Node but its own quarantine taint, label and annotation
    - expression: variables.otherTaints[0] == variables.otherTaints[1]
      reason: Forbidden
      message: slicegate may change no taint but slicegate.dev/quarantined:NoSchedule
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slicegate-quarantine-only
spec:
  policyName: slicegate-quarantine-only
  validationActions: [Deny]
