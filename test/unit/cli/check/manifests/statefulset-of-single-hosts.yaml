# Right result: ok, with three Slices of 2x2x1, as for a Deployment.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: servers
  labels: { kueue.x-k8s.io/queue-name: tpu }
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector: { matchLabels: { app: servers } }
  template:
    metadata:
      labels: { app: servers }
    spec:
      nodeSelector: { cloud.google.com/gke-tpu-partition-2x2x1-state: HEALTHY }
      containers:
        - { name: main, image: example, resources: { limits: { google.com/tpu: 4 } } }
