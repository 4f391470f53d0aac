# One model server of 32 pods on a 4x4x8 Slice. Kueue admits the whole set together.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: large-model
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  replicas: 32
  # The pods wait for each other, so they must not be started one at a time.
  podManagementPolicy: Parallel
  serviceName: large-model
  selector:
    matchLabels: { app: large-model }
  template:
    metadata:
      labels: { app: large-model }
      annotations:
        cloud.google.com/gke-tpu-slice-topology: 4x4x8
    spec:
      containers:
        - name: server
          image: python:3.13-slim
          command: [sleep, infinity]
          resources:
            limits:
              google.com/tpu: 4
