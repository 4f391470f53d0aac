# A Kubeflow TrainJob on one cube. It needs Trainer v2.2 and its jax-distributed runtime.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: finetune
  labels:
    kueue.x-k8s.io/queue-name: tpu
spec:
  runtimeRef:
    name: jax-distributed
  trainer:
    image: python:3.13-slim
    command: [sleep, '600']
    numNodes: 16
    resourcesPerNode:
      limits:
        google.com/tpu: 4
  runtimePatches:
    - manager: example.com/shape
      trainingRuntimeSpec:
        template:
          spec:
            replicatedJobs:
              - name: node
                template:
                  spec:
                    template:
                      metadata:
                        annotations:
                          cloud.google.com/gke-tpu-slice-topology: 4x4x4
