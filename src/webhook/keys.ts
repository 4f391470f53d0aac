export const QUEUE_LABEL = 'kueue.x-k8s.io/queue-name';
export const LEADER_WORKER_SET_LABEL = 'leaderworkerset.sigs.k8s.io/name';

/** Kueue's annotations on a job. */
export const ELASTIC_JOB = 'kueue.x-k8s.io/elastic-job';
export const MIN_PARALLELISM = 'kueue.x-k8s.io/job-min-parallelism';

/** Kueue's annotations on a pod template. Its "slice" is a run of pods, for us one partition's. */
export const REQUIRED_TOPOLOGY = 'kueue.x-k8s.io/podset-required-topology';
export const PREFERRED_TOPOLOGY = 'kueue.x-k8s.io/podset-preferred-topology';
export const UNCONSTRAINED_TOPOLOGY = 'kueue.x-k8s.io/podset-unconstrained-topology';
export const RUN_TOPOLOGY = 'kueue.x-k8s.io/podset-slice-required-topology';
export const RUN_SIZE = 'kueue.x-k8s.io/podset-slice-size';
export const RUN_CONSTRAINTS = 'kueue.x-k8s.io/podset-slice-required-topology-constraints';
export const GROUP_NAME = 'kueue.x-k8s.io/podset-group-name';
export const POD_INDEX_OFFSET = 'kueue.x-k8s.io/pod-index-offset';

/** Lets a template pass GKE's own TPU webhook before it has the topology selector. */
export const SKIP_GKE_CHECK = 'cloud.google.com/skip-tpu-webhook-check';
