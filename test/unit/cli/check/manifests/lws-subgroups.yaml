apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: { name: split, labels: { kueue.x-k8s.io/queue-name: tpu } }
spec:
  leaderWorkerTemplate:
    size: 9
    subGroupPolicy: { subGroupPolicyType: LeaderExcluded, subGroupSize: 4 }
    leaderTemplate:
      spec: { containers: [{ name: router, image: example.invalid/route }] }
    workerTemplate:
      metadata: { annotations: { cloud.google.com/gke-tpu-slice-topology: 2x2x4 } }
      spec:
        {
          containers:
            [
              {
                name: main,
                image: example.invalid/serve,
                resources: { limits: { google.com/tpu: 4 } },
              },
            ],
        }
