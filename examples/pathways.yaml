# Pathways on two cubes: a head without TPUs runs the program, and workers lend it their chips.
# Fill in REGISTRY, BUCKET, and PATHWAYS with the folder in which Google publishes its images.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pathways
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  coordinator:
    replicatedJob: head
  # The program exits when it loses a Slice. Without restarts, that ends the job for good.
  failurePolicy:
    maxRestarts: 100
  # The workers never exit by themselves.
  successPolicy:
    operator: All
    targetReplicatedJobs: [head]
  replicatedJobs:
    - name: head
      template:
        spec:
          parallelism: 1
          completions: 1
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              initContainers:
                - name: resource-manager
                  image: PATHWAYS/server
                  restartPolicy: Always
                  args:
                    - --node_type=resource_manager
                    - --server_port=29001
                    - --instance_type=tpu7x:4x4x4 # The workers' shape,
                    - --instance_count=2 # and their replicas.
                    - --gcs_scratch_location=gs://BUCKET/scratch
                  env:
                    - { name: TPU_SKIP_MDS_QUERY, value: 'true' }
                    - { name: JOBSET_NAME, value: pathways }
                    - { name: REPLICATED_JOB_NAME, value: head }
                    - { name: HOST_ADDRESS, value: &head pathways-head-0-0.pathways }
                - name: proxy
                  image: PATHWAYS/proxy_server
                  restartPolicy: Always
                  args:
                    - --server_port=29000
                    - --resource_manager_address=pathways-head-0-0.pathways:29001
                    - --gcs_scratch_location=gs://BUCKET/scratch
              containers:
                - name: program
                  image: REGISTRY/maxtext
                  command: [python3, -m, maxtext.trainers.pre_train.train]
                  args:
                    - src/maxtext/configs/base.yml
                    - run_name=pathways
                    - base_output_directory=gs://BUCKET/runs
                    - dataset_type=synthetic
                    - enable_single_controller=true
                  env:
                    - { name: JAX_PLATFORMS, value: proxy }
                    - { name: JAX_BACKEND_TARGET, value: 'grpc://127.0.0.1:29000' }
                    - { name: XCLOUD_ENVIRONMENT, value: GCP }
                  resources:
                    requests: { cpu: 24, memory: 128Gi }
    - name: workers
      replicas: 2
      template:
        spec:
          parallelism: 16
          completions: 16
          backoffLimit: 64
          template:
            metadata:
              # No exclusive-topology here: each replica has a Slice to itself already.
              annotations:
                cloud.google.com/gke-tpu-slice-topology: 4x4x4
            spec:
              restartPolicy: OnFailure
              containers:
                - name: worker
                  image: PATHWAYS/server
                  args:
                    - --server_port=29005
                    - --resource_manager_address=pathways-head-0-0.pathways:29001
                    - --gcs_scratch_location=gs://BUCKET/scratch
                  env:
                    - { name: XCLOUD_ENVIRONMENT, value: GCP }
                    - { name: JOBSET_NAME, value: pathways }
                    - { name: REPLICATED_JOB_NAME, value: workers }
                    - { name: PATHWAYS_HEAD, value: *head }
                    - { name: MEGASCALE_COORDINATOR_ADDRESS, value: *head }
                    - { name: MEGASCALE_NUM_SLICES, value: '2' }
                    - name: MEGASCALE_SLICE_ID
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/job-index']
                  resources:
                    limits:
                      google.com/tpu: 4
