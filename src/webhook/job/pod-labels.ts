// The labels that each kind's controller gives its pods, which are in no template.

/** Where a pod is in its job. `index` counts from 0 within the replica. */
export interface PodPlace {
  job: string;
  podSet: string;
  replica: number;
  index: number;
}

export type PodLabels = (place: PodPlace) => Record<string, string>;

/** Stands for a UID, a hash or the like. No selector can name it, and it differs as its parts do. */
function unknown(...parts: number[]): string {
  return `?${parts.join()}`;
}

function under(prefix: string, labels: Record<string, string | number>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(labels).map(([key, value]) => [`${prefix}/${key}`, String(value)]),
  );
}

export const ofJob: PodLabels = ({ job, replica, index }) => {
  const legacy = { 'job-name': job, 'controller-uid': unknown(replica) };
  return {
    ...legacy,
    ...under('batch.kubernetes.io', { ...legacy, 'job-completion-index': index }),
  };
};

export const ofJobSet: PodLabels = (place) => {
  const { job, podSet, replica } = place;
  return {
    ...ofJob({ ...place, job: `${job}-${podSet}-${replica}` }),
    ...under('jobset.sigs.k8s.io', {
      'jobset-name': job,
      'jobset-uid': unknown(),
      'replicatedjob-name': podSet,
      'job-index': replica,
      'job-key': unknown(replica),
      'job-global-index': unknown(replica),
      'job-group-index': unknown(replica),
    }),
  };
};

export const ofLeaderWorkerSet: PodLabels = ({ job, replica, index }) =>
  under('leaderworkerset.sigs.k8s.io', {
    name: job,
    'group-index': replica,
    'group-key': unknown(replica),
    'worker-index': index,
    'template-revision-hash': unknown(),
  });

export const ofRayCluster: PodLabels = ({ job, podSet, replica, index }) =>
  under('ray.io', {
    cluster: job,
    group: podSet,
    'node-type': 'worker',
    'is-ray-node': 'yes',
    'worker-group-replica-index': replica,
    'worker-group-replica-name': unknown(replica),
    'replica-host-index': index,
  });

/** A RayJob or a RayService gives its cluster a random name. */
export const ofRayOwner: PodLabels = (place) => ofRayCluster({ ...place, job: unknown() });

/** Its pods are one replica, or else each is a replica of its own. */
export const ofStatefulSet: PodLabels = ({ job, replica, index }) => ({
  'apps.kubernetes.io/pod-index': String(replica + index),
  'statefulset.kubernetes.io/pod-name': `${job}-${replica + index}`,
  'controller-revision-hash': unknown(),
});

export const ofDeployment: PodLabels = () => ({ 'pod-template-hash': unknown() });
