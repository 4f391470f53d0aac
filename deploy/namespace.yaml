apiVersion: v1
kind: Namespace
metadata:
  name: slice-controller-system
  labels:
    app.kubernetes.io/name: slice-controller
    control-plane: controller-manager
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
