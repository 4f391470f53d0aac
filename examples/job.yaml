# One cube: 4x4x4 is 64 chips, so 16 pods with 4 each.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  completionMode: Indexed
  parallelism: 16
  completions: 16
  # Pods crash together when their Slice fails. Counted for the whole Job, that soon ends it.
  backoffLimitPerIndex: 10
  template:
    metadata:
      annotations:
        cloud.google.com/gke-tpu-slice-topology: 4x4x4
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
