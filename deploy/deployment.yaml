apiVersion: apps/v1
kind: Deployment
metadata:
  name: slice-controller-controller-manager
  namespace: slice-controller-system
  labels:
    app.kubernetes.io/name: slice-controller
    control-plane: controller-manager
spec:
  replicas: 2
  # A standby is ready without the Lease, so new pods come up while an old one still leads.
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      app.kubernetes.io/name: slice-controller
      control-plane: controller-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: slice-controller
        control-plane: controller-manager
    spec:
      serviceAccountName: slice-controller-controller-manager
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: slice-controller
      containers:
        - name: manager
          image: slicegate
          command: [/manager]
          args:
            - --leader-elect
            - --health-probe-bind-address=:8081
            - --metrics-bind-address=:8443
            # The policy of GKE's guide, so that an upgrade changes none.
            - --activation-timeout=60m
            - --feature-gates=UseRetryMechanismForSliceCreation=true
            - --default-slice-health-node-affinity=HEALTHY_AND_DEGRADED
            - --reuse-slices=true
            - --add-preferred-node-affinity=true
            # It frees a job from the pods of a dead host: see docs/tasks/dead-hosts.md.
            - --dead-host-grace=5s
            # For `slicegate cubes`. It changes no decision.
            - --record-failures
            # These two take effect once you turn quarantine on: see docs/concepts/reuse-and-quarantine.md.
            - --max-probes=16
            - --max-quarantine-duration=8h
          ports:
            - { name: webhook-server, containerPort: 9443, protocol: TCP }
            - { name: metrics, containerPort: 8443, protocol: TCP }
            - { name: probes, containerPort: 8081, protocol: TCP }
          startupProbe:
            httpGet: { path: /healthz, port: 8081 }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: 8081 }
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: 8081 }
            periodSeconds: 5
            timeoutSeconds: 5
          # The API server keeps calling a pod's webhooks for a moment after it leaves the Service.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          # From the benchmark: see "Sizing" in docs/reference/performance.md.
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: slice-controller-controller-manager
  namespace: slice-controller-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: slice-controller
      control-plane: controller-manager
