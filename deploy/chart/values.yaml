# These defaults are what we recommend for a new fleet. See docs/reference/helm.md.

image:
  # Required: where you pushed the image, without a tag.
  repository: ''
  # The default is the chart's appVersion. A digest here is taken as one.
  tag: ''
  # With a digest, such as sha256:..., the tag is ignored.
  digest: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The flags of `slicegate run`, without their dashes. docs/reference/flags.md lists them all.
flags:
  activation-timeout: 60m
  # GKE tries again at least once a minute, so this is several tries before the job goes elsewhere.
  creation-failure-timeout: 5m
  default-slice-health-node-affinity: HEALTHY_AND_DEGRADED
  reuse-slices: true
  add-preferred-node-affinity: true
  form-replacements: true
  dead-host-grace: 5s
  taint-failed-partitions: true
  record-failures: true
  quarantine-after: 2
  quarantine-after-run-failures: 3
  max-probes: 16
  max-quarantine-duration: 8h
  avoid-hand-made-slices: true
  drain-on-maintenance: true
featureGates:
  UseRetryMechanismForSliceCreation: true
  # Turn it off if any ClusterQueue reaches the TPU nodes without slicegate's check.
  MoveFailedSlices: true

replicas: 2
# See "Sizing" in docs/reference/performance.md.
resources:
  requests: { cpu: 500m, memory: 256Mi }
  limits: { memory: 1Gi }
env: []
podLabels: {}
podAnnotations: {}

nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        app.kubernetes.io/name: slice-controller
priorityClass:
  # Creates the PriorityClass `slicegate`, and runs the pods under it.
  create: false
  # The name of a PriorityClass to use. With `create`, the new class gets this name.
  name: ''

networkPolicy:
  enabled: false
  # Each is a list of NetworkPolicy peers. An empty list allows any peer on that port.
  webhookFrom: []
  metricsFrom: []
  apiServerTo: []

certManager:
  # Has cert-manager issue the certificate. Otherwise the controller makes and renews its own.
  enabled: false
  # An issuer of yours that fills in ca.crt, such as { kind: ClusterIssuer, name: internal }.
  # Without one, the chart creates a certificate authority.
  issuerRef: {}

monitoring:
  interval: 30s
  # Whether the alerts are installed along with the scraping.
  alerts: true
  prometheusOperator:
    enabled: false
    # The labels by which your Prometheus selects ServiceMonitors and PrometheusRules.
    labels: {}
  googleManagedPrometheus:
    enabled: false
    # On Autopilot, this is gke-gmp-system.
    collectorNamespace: gmp-system
  # A ConfigMap with the Grafana dashboard, labelled for Grafana's sidecar.
  dashboard: false

# The Topology, flavors, AdmissionCheck and queues of examples/kueue-setup.yaml.
kueueSetup:
  enabled: false
  clusterQueue: tpu-fleet
  # The namespaces must exist.
  localQueues:
    - { name: tpu, namespace: default }
  # Set these to what your fleet has.
  quotas:
    cpuOnly: { cpu: 1000, memory: 4Ti, ephemeralStorage: 100Ti }
    tpu7x: { chips: 9216, cpu: 500k, memory: 2Pi, ephemeralStorage: 20Pi }
  # From large to small. Before GKE 1.36, take out the four levels between the cube and the hostname.
  topologyLevels:
    - cloud.google.com/gce-topology-block
    - cloud.google.com/gke-tpu-partition-4x4x4-id
    - cloud.google.com/gke-tpu-partition-2x4x4-id
    - cloud.google.com/gke-tpu-partition-2x2x4-id
    - cloud.google.com/gke-tpu-partition-2x2x2-id
    - cloud.google.com/gke-tpu-partition-2x2x1-id
    - kubernetes.io/hostname
