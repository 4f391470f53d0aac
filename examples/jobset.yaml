# Two Slices: each replica gets a cube of its own, and none starts until both are formed.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  # Pods can crash before GKE marks their Slice FAILED. Without restarts, that ends the job for good.
  failurePolicy:
    maxRestarts: 10
  replicatedJobs:
    - name: workers
      replicas: 2
      template:
        spec:
          completionMode: Indexed
          parallelism: 16
          completions: 16
          backoffLimit: 0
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
