apiVersion: v1
kind: Service
metadata:
  name: slice-controller-webhook-service
  namespace: slice-controller-system
  labels:
    app.kubernetes.io/name: slice-controller
    app.kubernetes.io/component: webhook
    control-plane: controller-manager
spec:
  selector:
    app.kubernetes.io/name: slice-controller
    control-plane: controller-manager
  ports:
    - { port: 443, targetPort: 9443, protocol: TCP }
---
apiVersion: v1
kind: Service
metadata:
  name: slice-controller-controller-manager-metrics-service
  namespace: slice-controller-system
  labels:
    app.kubernetes.io/name: slice-controller
    app.kubernetes.io/component: metrics
    control-plane: controller-manager
spec:
  selector:
    app.kubernetes.io/name: slice-controller
    control-plane: controller-manager
  ports:
    - { name: https, port: 8443, targetPort: 8443, protocol: TCP }
---
# The controller fills this in. With no `data` here, an apply keeps the certificate in use.
apiVersion: v1
kind: Secret
metadata:
  name: slice-controller-webhook-server-cert
  namespace: slice-controller-system
