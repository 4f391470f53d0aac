# Right result: it runs in the queue that the chart's kueueSetup or examples/kueue-setup.yaml creates.
# That ClusterQueue must therefore cover ephemeral-storage, or the chart must have a value to add it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scratch
  labels: { kueue.x-k8s.io/queue-name: tpu }
spec:
  selector: { matchLabels: { app: scratch } }
  template:
    metadata:
      labels: { app: scratch }
      annotations: { cloud.google.com/gke-tpu-slice-topology: 2x2x1 }
    spec:
      containers:
        - {
            name: main,
            image: example,
            resources: { limits: { google.com/tpu: 4, ephemeral-storage: 20Gi } },
          }
