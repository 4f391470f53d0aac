export const QUEUE_LABEL = 'kueue.x-k8s.io/queue-name';
export const LEADER_WORKER_SET_LABEL = 'leaderworkerset.sigs.k8s.io/name';

/** Kueue's annotations on a job. */
export const ELASTIC_JOB = 'kueue.x-k8s.io/elastic-job';
export const MIN_PARALLELISM = 'kueue.x-k8s.io/job-min-parallelism';
export const POD_GROUP_SIZE = 'kueue.x-k8s.io/pod-group-total-count';

/**
 * Kueue's annotations on a pod template. What Kueue calls a pod-set slice is a run of consecutive
 * pods. We call it a run, to keep it apart from a TPU Slice, and give each run one partition.
 */
export const REQUIRED_TOPOLOGY = 'kueue.x-k8s.io/podset-required-topology';
export const PREFERRED_TOPOLOGY = 'kueue.x-k8s.io/podset-preferred-topology';
export const UNCONSTRAINED_TOPOLOGY = 'kueue.x-k8s.io/podset-unconstrained-topology';
export const RUN_TOPOLOGY = 'kueue.x-k8s.io/podset-slice-required-topology';
export const RUN_SIZE = 'kueue.x-k8s.io/podset-slice-size';
export const RUN_CONSTRAINTS = 'kueue.x-k8s.io/podset-slice-required-topology-constraints';
export const GROUP_NAME = 'kueue.x-k8s.io/podset-group-name';
export const POD_INDEX_OFFSET = 'kueue.x-k8s.io/pod-index-offset';
/** Kueue writes this on the templates of a job that it starts, and removes it at an eviction. */
export const ADMITTED_WORKLOAD = 'kueue.x-k8s.io/workload';
/** Kueue's mark on the pods of a queued Deployment, StatefulSet or LeaderWorkerSet. */
export const SUSPENDING_PARENT = 'kueue.x-k8s.io/pod-suspending-parent';

/** Each keeps the pods of a replica on one value of a node label, and other replicas off it. */
export const JOBSET_EXCLUSIVE = 'alpha.jobset.sigs.k8s.io/exclusive-topology';
export const LEADER_WORKER_SET_EXCLUSIVE = 'leaderworkerset.sigs.k8s.io/exclusive-topology';

/** On a Job template of a Kubeflow runtime: which part of a TrainJob overrides it. */
export const TRAINJOB_STEP_LABEL = 'trainer.kubeflow.org/trainjob-ancestor-step';

/** The Pod webhook leaves these out. GKE reports one that can stop their pods as unsafe. */
export const SYSTEM_NAMESPACES = ['kube-system', 'kube-node-lease'];

export const NODE_POOL_LABEL = 'cloud.google.com/gke-nodepool';
/** Lets a template pass GKE's own TPU webhook before it has the topology selector. */
export const SKIP_GKE_CHECK = 'cloud.google.com/skip-tpu-webhook-check';
