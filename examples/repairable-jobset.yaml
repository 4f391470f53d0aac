# Four cubes. When one Slice fails, slicegate forms it again and the other three keep running.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: elastic
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  failurePolicy:
    maxRestarts: 10
  replicatedJobs:
    - name: workers
      replicas: 4
      template:
        spec:
          completionMode: Indexed
          parallelism: 16
          completions: 16
          # A repair deletes a replica's 16 pods. Counted by index, that is one failure each, so the
          # Job replaces them soon and JobSet leaves the other replicas alone.
          backoffLimitPerIndex: 10
          template:
            metadata:
              annotations:
                cloud.google.com/gke-tpu-slice-topology: 4x4x4
                slicegate.dev/recovery: repair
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
