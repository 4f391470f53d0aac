# RBAC can only grant `patch` on a whole Node. This narrows it to the quarantine's own marks.
# Fields are compared by walking the objects, so one that a later Kubernetes adds is covered too.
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
    # In any namespace: kustomize would move the account and leave this text as it is.
    - name: by-slicegate
      expression: >-
        request.userInfo.username.matches(
          '^system:serviceaccount:[^:]+:slice-controller-controller-manager$')
  variables:
    - name: versions
      expression: '[dyn(oldObject), dyn(object)]'
    # Each map of the Node before and after, with the keys in which the two may differ.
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
