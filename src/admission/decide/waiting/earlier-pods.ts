import { workloadKey } from '../../../workload/key.js';
import { hostnameOf } from '../../../node/labels.js';
import type { Pod } from '../../../workload/pod.js';
import type { Read } from '../plan.js';
import { canSplit, type Replica } from '../replicas/replica.js';
import type { ClusterIndex, WorkloadSnapshot } from '../snapshot.js';

/** A pod set can have thousands of Jobs, and each is a request. */
const JOBS_READ_AT_EACH_END = 3;

export interface EarlierPods {
  earlierPods: Pod[];
  /** The reads of their Jobs, if the answer rests on those. */
  jobReads: Read[];
}

/** The pods of an earlier attempt that could misplace or block the new ones, were the job to start now. */
export function harmfulEarlierPods(snapshot: WorkloadSnapshot, replicas: Replica[]): EarlierPods {
  const { workload, cluster } = snapshot;
  const earlier = cluster.terminatingPodsOf(workloadKey(workload.metadata));
  if (earlier.length === 0) return { earlierPods: [], jobReads: [] };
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
  if (certain.length > 0) return { earlierPods: certain, jobReads: [] };
  const samples = samplesOf(candidates);
  return {
    earlierPods: awaitedByJobs(candidates, samples, cluster),
    jobReads: samples.length > 0 ? [{ kind: 'jobs', pods: samples }] : [],
  };
}

/** A Job that is not read is taken to wait if another of its pod set does. */
function awaitedByJobs(pods: Pod[], samples: Pod[], cluster: ClusterIndex): Pod[] {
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
