# Two plain pods that share a 2x2x2 Slice, as a launcher would create them. If the Slice fails,
# Kueue deletes both, and the launcher creates new ones.
apiVersion: v1
kind: Pod
metadata:
  name: launched-0
  labels:
    kueue.x-k8s.io/queue-name: tpu
    kueue.x-k8s.io/pod-group-name: launched
  annotations:
    kueue.x-k8s.io/pod-group-total-count: '2'
    cloud.google.com/gke-tpu-slice-topology: 2x2x2
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: python:3.13-slim
      command: [sleep, '600']
      resources:
        limits:
          google.com/tpu: 4
---
apiVersion: v1
kind: Pod
metadata:
  name: launched-1
  labels:
    kueue.x-k8s.io/queue-name: tpu
    kueue.x-k8s.io/pod-group-name: launched
  annotations:
    kueue.x-k8s.io/pod-group-total-count: '2'
    cloud.google.com/gke-tpu-slice-topology: 2x2x2
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: python:3.13-slim
      command: [sleep, '600']
      resources:
        limits:
          google.com/tpu: 4
