# A quarter of a cube: 2x2x4 is 16 chips, so 4 pods with 4 each.
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  completionMode: Indexed
  parallelism: 4
  completions: 4
  # Pods crash together when their Slice fails. Counted for the whole Job, that soon ends it.
  backoffLimitPerIndex: 10
  template:
    metadata:
      annotations:
        cloud.google.com/gke-tpu-slice-topology: 2x2x4
    spec:
      restartPolicy: Never
      nodeSelector:
        cloud.google.com/gke-tpu-accelerator: tpu7x
      containers:
        - name: trainer
          image: python:3.13-slim
          command: [sleep, '600']
          resources:
            limits:
              google.com/tpu: 4
