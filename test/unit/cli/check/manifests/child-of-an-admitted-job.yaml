apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: tune
  labels: { kueue.x-k8s.io/queue-name: tpu }
  ownerReferences:
    - {
        apiVersion: trainer.kubeflow.org/v1alpha1,
        kind: TrainJob,
        name: tune,
        uid: 00000000-0000-0000-0000-000000000001,
        controller: true,
      }
spec:
  replicatedJobs:
    - name: node
      replicas: 1
      template:
        spec:
          template:
            metadata:
              labels: { kueue.x-k8s.io/podset: node }
              annotations:
                cloud.google.com/gke-tpu-slice-topology: 2x2x1
                kueue.x-k8s.io/podset-unconstrained-topology: 'true'
                kueue.x-k8s.io/workload: trainjob-tune-00000
            spec:
              nodeSelector: { cloud.google.com/gke-tpu-topology: 2x2x1 }
              containers:
                [
                  {
                    name: main,
                    image: example.invalid/train,
                    resources: { limits: { google.com/tpu: 4 } },
                  },
                ]
