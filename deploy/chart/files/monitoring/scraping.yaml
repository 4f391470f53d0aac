apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: slicegate
  namespace: slice-controller-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: slice-controller
      app.kubernetes.io/component: metrics
  endpoints:
    - port: https
      scheme: https
      interval: 30s
      authorization:
        credentials: { name: slicegate-scraper-token, key: token }
      # Metrics are served with the webhooks' certificate.
      tlsConfig:
        serverName: slice-controller-webhook-service.slice-controller-system.svc
        ca:
          secret: { name: slice-controller-webhook-server-cert, key: ca.crt }
---
# An account that can read metrics and nothing else, so that Prometheus need not send its own token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: slicegate-scraper
  namespace: slice-controller-system
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: slicegate-scraper-token
  namespace: slice-controller-system
  annotations:
    kubernetes.io/service-account.name: slicegate-scraper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slicegate-scraper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slice-controller-metrics-reader
subjects:
  - kind: ServiceAccount
    name: slicegate-scraper
    namespace: slice-controller-system
