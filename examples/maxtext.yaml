# MaxText on two cubes. Fill in REGISTRY and BUCKET. After a restart it resumes from its checkpoint.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: maxtext
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  # All replicas train in step, so one crash restarts them all.
  failurePolicy:
    maxRestarts: 100
  replicatedJobs:
    - name: workers
      replicas: 2
      template:
        spec:
          parallelism: 16
          completions: 16
          backoffLimit: 0
          template:
            metadata:
              annotations:
                cloud.google.com/gke-tpu-slice-topology: 4x4x4
            spec:
              restartPolicy: Never
              containers:
                - name: trainer
                  image: REGISTRY/maxtext
                  command: [python3, -m, maxtext.trainers.pre_train.train]
                  args:
                    - src/maxtext/configs/base.yml
                    - run_name=maxtext
                    - base_output_directory=gs://BUCKET/runs
                    - dataset_type=synthetic
                    - checkpoint_period=100
                  resources:
                    limits:
                      google.com/tpu: 4
