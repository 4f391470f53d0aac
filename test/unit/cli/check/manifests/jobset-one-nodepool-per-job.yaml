apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: ported
  labels: { kueue.x-k8s.io/queue-name: tpu }
  annotations: { alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool }
spec:
  failurePolicy: { maxRestarts: 10 }
  replicatedJobs:
    - name: hosts
      replicas: 1
      template:
        spec:
          parallelism: 32
          completions: 32
          template:
            metadata:
              annotations: { cloud.google.com/gke-tpu-slice-topology: 4x4x8 }
            spec:
              containers:
                [
                  {
                    name: main,
                    image: example.invalid/train,
                    resources: { limits: { google.com/tpu: 4 } },
                  },
                ]
