# Three model servers. Each pod is a Workload of its own, on a 2x2x1 Slice, which is one node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: small-model
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  replicas: 3
  selector:
    matchLabels: { app: small-model }
  template:
    metadata:
      labels: { app: small-model }
      annotations:
        cloud.google.com/gke-tpu-slice-topology: 2x2x1
    spec:
      containers:
        - name: server
          image: python:3.13-slim
          command: [sleep, infinity]
          resources:
            limits:
              google.com/tpu: 4
