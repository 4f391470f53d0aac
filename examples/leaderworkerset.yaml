# Two model servers. Each group of 4 pods is a Workload of its own, on a 2x2x4 Slice.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 4
    workerTemplate:
      metadata:
        annotations:
          cloud.google.com/gke-tpu-slice-topology: 2x2x4
      spec:
        nodeSelector:
          cloud.google.com/gke-tpu-accelerator: tpu7x
        containers:
          - name: server
            image: python:3.13-slim
            command: [sleep, infinity]
            resources:
              limits:
                google.com/tpu: 4
