import { workloadKey } from '../../../workload/key.js';
import { hostnameOf } from '../../../node/labels.js';
import { wasEverEvicted } from '../../../workload/lifecycle.js';
import type { Pod } from '../../../workload/pod.js';
import type { Read } from '../plan.js';
import { canSplit, type Replica } from '../replicas/replica.js';
import type { ClusterIndex, WorkloadSnapshot } from '../snapshot.js';

/** A pod set can have thousands of Jobs, and each is a request. */
const JOBS_READ_AT_EACH_END = 3;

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
  const awaitsOldPods = ({ controller }: Pod): boolean =>
    controller !== undefined && !['Job', 'ReplicaSet'].includes(controller.kind);
  const candidates = earlier.filter((pod) => onSlices.has(pod.podSet));
  const certain = candidates.filter(
    (pod) => splittable.has(pod.podSet) || holdsHost(pod) || awaitsOldPods(pod),
  );
  // Jobs are not watched, so what was read of them decides only when nothing else does.
  return certain.length > 0 ? certain : awaitedByJobs(candidates, cluster);
}

/** A Job that is not read is taken to wait if another of its pod set does. */
function awaitedByJobs(pods: Pod[], cluster: ClusterIndex): Pod[] {
  const samples = samplesOf(pods);
  const waits = (pod: Pod): boolean => {
    const job = cluster.jobOf(pod);
    return typeof job === 'object' && job.waitsForOldPods;
  };
  const read = new Set(samples.map(({ controller }) => controller!.uid));
  const waiting = new Set(samples.filter(waits).map(({ podSet }) => podSet));
  return pods
    .filter(isOfJob)
    .filter((pod) => (read.has(pod.controller!.uid) ? waits(pod) : waiting.has(pod.podSet)));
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

function isOfJob({ controller }: Pod): boolean {
  return controller?.kind === 'Job';
}

/** One pod for each of a pod set's oldest and newest Jobs. Those between are of the same attempts. */
function samplesOf(pods: Pod[]): Pod[] {
  const sorted = pods
    .filter(isOfJob)
    .sort((a, b) => a.createdAt! - b.createdAt! || (a.metadata.name < b.metadata.name ? -1 : 1));
  const byJob = [...new Map(sorted.map((pod) => [pod.controller!.uid, pod])).values()];
  return [...new Set(byJob.map(({ podSet }) => podSet))].flatMap((name) => {
    const own = byJob.filter(({ podSet }) => podSet === name);
    return own.filter((_, at) => Math.min(at, own.length - 1 - at) < JOBS_READ_AT_EACH_END);
  });
}
