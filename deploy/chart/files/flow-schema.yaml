# Without this, the API server queues Lease renewals with the controller's other requests, and a
# burst of writes could cost the leader its Lease. `leader-election` is a built-in priority level.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: slicegate-leader-election
spec:
  matchingPrecedence: 210
  priorityLevelConfiguration: { name: leader-election }
  distinguisherMethod: { type: ByUser }
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: slice-controller-controller-manager
            namespace: slice-controller-system
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ['*']
          verbs: [get, create, update]
