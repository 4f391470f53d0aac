# Ray Serve on a 2x2x4 Slice. Add your applications under serveConfigV2.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: chat
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  serveConfigV2: |
    applications: []
  rayClusterConfig:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: head
              image: rayproject/ray:2.49.0
              ports:
                - { name: serve, containerPort: 8000 }
              resources:
                requests: { cpu: 2, memory: 8Gi }
    workerGroupSpecs:
      - groupName: tpu-workers
        minReplicas: 1
        maxReplicas: 1
        numOfHosts: 4
        rayStartParams: {}
        template:
          metadata:
            annotations:
              cloud.google.com/gke-tpu-slice-topology: 2x2x4
          spec:
            containers:
              - name: worker
                image: rayproject/ray:2.49.0
                resources:
                  limits:
                    google.com/tpu: 4
