# Wrong on purpose: 4x4x8 is 128 chips, and 30 pods with 4 each use only 120. The webhook refuses
# it and says what to change, as `slicegate check` does with no cluster.
apiVersion: batch/v1
kind: Job
metadata:
  name: impossible
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  completionMode: Indexed
  parallelism: 30
  completions: 30
  template:
    metadata:
      annotations:
        cloud.google.com/gke-tpu-slice-topology: 4x4x8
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
