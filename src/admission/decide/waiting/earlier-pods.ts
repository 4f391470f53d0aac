import { workloadKey } from '../../../workload/key.js';
import { hostnameOf } from '../../../node/labels.js';
import { wasEverEvicted } from '../../../workload/lifecycle.js';
import type { Pod } from '../../../workload/pod.js';
import type { Read } from '../plan.js';
import { canSplit, type Replica } from '../replicas/replica.js';
import type { WorkloadSnapshot } from '../snapshot.js';

/** The pods of an earlier attempt that could misplace or block the new ones, were the job to start now. */
export function harmfulEarlierPods(snapshot: WorkloadSnapshot, replicas: Replica[]): Pod[] {
  const { workload, cluster } = snapshot;
  const earlier = cluster.terminatingPodsOf(workloadKey(workload.metadata));
  if (earlier.length === 0) return [];
  const demands = [...new Set(replicas.map(({ demand }) => demand))];
  const podSetsOf = (some: typeof demands): Set<string | undefined> =>
    new Set(some.flatMap(({ members }) => members.map(({ podSet }) => podSet.name)));
  const onSlices = podSetsOf(demands);
  // Kueue counts a terminating pod, finds its rank twice, and then fills the hosts in any order.
  const splittable = podSetsOf(demands.filter((demand) => canSplit(workload, demand)));
  const assigned = new Set<string | undefined>(
    replicas.flatMap(({ placement }) => placement.map(({ hostname }) => hostname)),
  );
  const holdsHost = ({ spec }: Pod): boolean => {
    const node = cluster.nodeByName(spec?.nodeName ?? '');
    return node !== undefined && assigned.has(hostnameOf(node));
  };
  const factsByPodSet = new Map(samplesOf(earlier).map((pod) => [pod.podSet, cluster.jobOf(pod)]));
  const blocksSuccessor = (pod: Pod): boolean => {
    const kind = pod.controller?.kind;
    if (kind !== 'Job') return kind !== undefined && kind !== 'ReplicaSet';
    const job = factsByPodSet.get(pod.podSet);
    return typeof job === 'object' && job.waitsForOldPods;
  };
  return earlier.filter(
    (pod) =>
      onSlices.has(pod.podSet) &&
      (splittable.has(pod.podSet) || holdsHost(pod) || blocksSuccessor(pod)),
  );
}

/** The live reads that show no such pod to be left. A job's first start needs none. */
export function earlierPodReads({ workload, cluster }: WorkloadSnapshot): Read[] {
  const pods = samplesOf(cluster.terminatingPodsOf(workloadKey(workload.metadata)));
  const reads: Read[] = wasEverEvicted(workload) ? [{ kind: 'own-pods' }] : [];
  return pods.length > 0 ? [...reads, { kind: 'jobs', pods }] : reads;
}

/** The read of those Jobs of earlier pods that this leader has not seen yet. */
export function unreadJobs({ workload, cluster }: WorkloadSnapshot): Read[] {
  const earlier = samplesOf(cluster.terminatingPodsOf(workloadKey(workload.metadata)));
  const pods = earlier.filter((pod) => cluster.jobOf(pod) === undefined);
  return pods.length > 0 ? [{ kind: 'jobs', pods }] : [];
}

/** The Jobs of a pod set come from one template, and a restart leaves the oldest last, so its pod speaks for all. */
function samplesOf(pods: Pod[]): Pod[] {
  const ofJobs = pods.filter(({ controller }) => controller?.kind === 'Job');
  const sorted = ofJobs.sort(
    (a, b) => b.createdAt! - a.createdAt! || (a.metadata.name < b.metadata.name ? 1 : -1),
  );
  return [...new Map(sorted.map((pod) => [pod.podSet, pod])).values()];
}
