# Policies for single queues. Without this file, only a check that names a SlicePolicy is affected.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: slicepolicies.slicegate.dev
spec:
  group: slicegate.dev
  scope: Cluster
  names:
    { kind: SlicePolicy, listKind: SlicePolicyList, plural: slicepolicies, singular: slicepolicy }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Activation, type: string, jsonPath: .spec.activationTimeout }
        - { name: Max-Retries, type: integer, jsonPath: .spec.maxRetries }
        - { name: Repair, type: string, jsonPath: .spec.repairTimeout }
        - { name: Move, type: boolean, jsonPath: .spec.moveFailedSlices }
        - { name: Reuse, type: boolean, jsonPath: .spec.reuseSlices }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: >-
            A SlicePolicy sets slicegate's options for the Workloads of each AdmissionCheck that names it in spec.parameters.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              description: >-
                Each field stands for the controller's flag of the same name, and an absent one takes the flag's value. A duration is written like 90s, 10m or 1h30m.
              type: object
              properties:
                activationTimeout:
                  description: How long Slices may take to form before Retry.
                  type: string
                  maxLength: 32
                  pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: duration(self) > duration('0s')
                      message: must be a duration above 0, such as 90s or 10m
                creationFailureTimeout:
                  description: How long a Slice may stay SliceCreationFailed while GKE tries again, before it has failed to form.
                  type: string
                  maxLength: 32
                  pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: duration(self) > duration('0s')
                      message: must be a duration above 0, such as 90s or 10m
                retryDelayOnSliceFailure:
                  description: The wait at a second failure in a row, doubling up to 5m. There is none after a first failure, or when a running job fails.
                  x-kubernetes-int-or-string: true
                  maxLength: 32
                  pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: "type(self) == int ? self == 0 : duration(self) >= duration('0s')"
                      message: must be 0 or a duration with a unit, such as 90s or 10m
                maxRetries:
                  description: Failures in a row after which Retry becomes Rejected; 0 is no limit. A Rejected Workload cannot be reactivated.
                  type: integer
                  minimum: 0
                  maximum: 999999999
                unknownHealthGrace:
                  description: How long a job keeps running while its Slice's health is unknown.
                  x-kubernetes-int-or-string: true
                  maxLength: 32
                  pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: "type(self) == int ? self == 0 : duration(self) >= duration('0s')"
                      message: must be 0 or a duration with a unit, such as 90s or 10m
                podStartGrace:
                  description: How long a running job's pod may be missing, or wait for an assigned node that cannot take it.
                  x-kubernetes-int-or-string: true
                  maxLength: 32
                  pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: "type(self) == int ? self == 0 : duration(self) >= duration('0s')"
                      message: must be 0 or a duration with a unit, such as 90s or 10m
                deadHostGrace:
                  description: How long a Node is silent before its terminating TPU pods are forced out; 0 is off.
                  x-kubernetes-int-or-string: true
                  maxLength: 32
                  pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: "type(self) == int ? self == 0 : duration(self) >= duration('0s')"
                      message: must be 0 or a duration with a unit, such as 90s or 10m
                drainTimeout:
                  description: How long a released Slice waits for its pods to end.
                  x-kubernetes-int-or-string: true
                  maxLength: 32
                  pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: "type(self) == int ? self == 0 : duration(self) >= duration('0s')"
                      message: must be 0 or a duration with a unit, such as 90s or 10m
                reportWorkloadAnnotations:
                  description: Record Slice names and revisions on each Workload. When it is off, they are removed.
                  type: boolean
                repairTimeout:
                  description: How long the repair of a failed Slice may take before Retry; 0 turns repair off.
                  x-kubernetes-int-or-string: true
                  maxLength: 32
                  pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: "type(self) == int ? self == 0 : duration(self) >= duration('0s')"
                      message: must be 0 or a duration with a unit, such as 90s or 10m
                moveFailedSlices:
                  description: Let a repair move a Slice to spare partitions.
                  type: boolean
                keepQueuePosition:
                  description: After a hardware failure, place a job again ahead of the equal-priority jobs that were behind it.
                  type: boolean
                reuseSlices:
                  description: Keep a released Slice for the next job that wants it, and claim idle ones. When it is off, idle Slices are deleted.
                  type: boolean
                idleSliceTtl:
                  description: How long an idle Slice is kept.
                  x-kubernetes-int-or-string: true
                  maxLength: 32
                  pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                  x-kubernetes-validations:
                    - rule: "type(self) == int ? self == 0 : duration(self) >= duration('0s')"
                      message: must be 0 or a duration with a unit, such as 90s or 10m
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slicegate-policies
rules:
  - apiGroups: [slicegate.dev]
    resources: [slicepolicies]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slicegate-policies
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slicegate-policies
subjects:
  - kind: ServiceAccount
    name: slice-controller-controller-manager
    namespace: slice-controller-system
