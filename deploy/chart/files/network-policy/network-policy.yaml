# The probes need no rule, because a NetworkPolicy never blocks the pod's own node.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: slicegate
  namespace: slice-controller-system
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: slice-controller
      control-plane: controller-manager
  policyTypes: [Ingress, Egress]
  ingress:
    # The webhooks.
    - ports: [{ port: 9443, protocol: TCP }]
    # The metrics.
    - ports: [{ port: 8443, protocol: TCP }]
  egress:
    # The API server. A pod is given its IP address, so the controller needs no DNS.
    - ports: [{ port: 443, protocol: TCP }, { port: 6443, protocol: TCP }]
