apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: { name: routed, labels: { kueue.x-k8s.io/queue-name: tpu } }
spec:
  leaderWorkerTemplate:
    size: 5
    leaderTemplate:
      metadata: { annotations: { cloud.google.com/gke-tpu-slice-topology: 2x2x4 } }
      spec:
        nodeSelector: { cloud.google.com/gke-tpu-accelerator: tpu7x }
        containers: [{ name: router, image: example.invalid/route }]
    workerTemplate:
      metadata: { annotations: { cloud.google.com/gke-tpu-slice-topology: 2x2x4 } }
      spec:
        nodeSelector: { cloud.google.com/gke-tpu-accelerator: tpu7x }
        containers:
          [
            {
              name: main,
              image: example.invalid/serve,
              resources: { limits: { google.com/tpu: 4 } },
            },
          ]
