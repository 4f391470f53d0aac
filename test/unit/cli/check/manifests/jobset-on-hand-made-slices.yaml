apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: by-hand
  annotations: { alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-tpu-slice }
spec:
  replicatedJobs:
    - name: hosts
      replicas: 3
      template:
        spec:
          parallelism: 16
          completions: 16
          template:
            metadata:
              annotations: { cloud.google.com/gke-tpu-slice-topology: 4x4x4 }
            spec:
              nodeSelector:
                {
                  cloud.google.com/gke-tpu-accelerator: tpu7x,
                  cloud.google.com/gke-tpu-topology: 4x4x4,
                }
              containers:
                [
                  {
                    name: main,
                    image: example.invalid/train,
                    resources: { limits: { google.com/tpu: 4 } },
                  },
                ]
