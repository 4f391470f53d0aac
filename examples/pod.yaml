# One pod on a 2x2x1 Slice. If the Slice fails, Kueue deletes the pod, and you create it again.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  labels:
    kueue.x-k8s.io/queue-name: tpu
  annotations:
    cloud.google.com/gke-tpu-slice-topology: 2x2x1
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: python:3.13-slim
      command: [sleep, '600']
      resources:
        limits:
          google.com/tpu: 4
