apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: slicegate
# This is the highest value outside Kubernetes's own classes.
value: 1000000000
# A preempted pod could be a job's coordinator, and its loss would end the job.
preemptionPolicy: Never
description: Keeps other pods from preempting slicegate, without which no TPU job can start.
