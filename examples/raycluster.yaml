# A head without TPUs, and one Slice for each worker replica: numOfHosts is the pods of one Slice.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: notebook
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: head
            image: rayproject/ray:2.49.0
            resources:
              requests: { cpu: 2, memory: 8Gi }
  workerGroupSpecs:
    - groupName: tpu-workers
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      numOfHosts: 16
      rayStartParams: {}
      template:
        metadata:
          annotations:
            cloud.google.com/gke-tpu-slice-topology: 4x4x4
        spec:
          nodeSelector:
            cloud.google.com/gke-tpu-accelerator: tpu7x
          containers:
            - name: worker
              image: rayproject/ray:2.49.0
              resources:
                limits:
                  google.com/tpu: 4
