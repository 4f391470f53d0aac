import { assignedPods } from '../../../workload/assignment.js';
import type { Demand } from '../../../workload/demands.js';
import type { Pod } from '../../../workload/pod.js';
import type { PodSet } from '../../../workload/workload.js';
import type { ReplicaPods } from '../replicas/replica-pods.js';
import { type Replica, sizeOf } from '../replicas/replica.js';
import type { WorkloadSnapshot } from '../snapshot.js';

/** Pods that train together, and that Kueue has spread over too many Slices. */
export interface Split {
  message: string;
  /** What makes Kueue do the same again, with the fix. Undefined if a new assignment may mend it. */
  lastingCause?: string;
  /** When the first of the pods was created. */
  createdAt: number;
}

export const SPLIT_FIX =
  'give each replica a pod set of its own, such as one replicated job or one Ray worker group';

/** The first replica, going by the labels of the job's controller, whose `placed` pods are split. */
export function findSplit(
  { workload }: WorkloadSnapshot,
  pods: ReplicaPods,
  placed: Pod[],
): Split | undefined {
  const groups = new Map<string, { first: Pod; sizes: Map<Replica, number> }>();
  for (const pod of placed) {
    const replica = pod.replica === undefined ? undefined : pods.replicaOf(pod);
    if (!replica || sizeOf(replica) === 1) continue;
    const key = `${pod.podSet}/${pod.replica}`;
    const group = groups.get(key) ?? { first: pod, sizes: new Map<Replica, number>() };
    if (pod.createdAt! < group.first.createdAt!) group.first = pod;
    group.sizes.set(replica, (group.sizes.get(replica) ?? 0) + 1);
    groups.set(key, group);
  }
  for (const key of [...groups.keys()].sort()) {
    const { first, sizes } = groups.get(key)!;
    const { members, shape } = sizes.keys().next().value!.demand;
    const { podSet, tpusPerPod } = members.find((one) => one.podSet.name === first.podSet) ?? {};
    if (!podSet) continue;
    const replicas = podSet.topologyRequest?.subGroupCount;
    const slices = replicas
      ? Math.ceil(((podSet.count ?? 1) * tpusPerPod!) / replicas / shape.chips)
      : 1;
    if (sizes.size <= slices) continue;
    const spread = [...sizes.values()]
      .sort((a, b) => a - b)
      .slice(0, 8)
      .join(' + ');
    return {
      message: `Pod set ${podSet.name}: the pods of replica ${first.replica} lie across ${sizes.size} Slices (${spread}), so it cannot train`,
      lastingCause: lastingCauseOf(podSet, assignedPods(workload, podSet)),
      createdAt: first.createdAt ?? 0,
    };
  }
  return undefined;
}

/** A job that had some pods finish before an eviction is assigned nodes only for the rest. */
export function findUnassignedPods(
  { workload }: WorkloadSnapshot,
  demands: Demand[],
  pods: ReplicaPods,
): string | undefined {
  for (const { podSet } of demands.flatMap(({ members }) => members)) {
    const assigned = assignedPods(workload, podSet);
    if (assigned >= (podSet.count ?? 1)) continue;
    const live = pods.live.filter((pod) => pod.podSet === podSet.name).length;
    if (live > assigned)
      return `Pod set ${podSet.name} has restarted with more pods than the ${assigned} that Kueue assigned nodes to, because the others had finished before an eviction. Kueue cannot requeue it, so delete the Workload; set Kueue's feature gate ReclaimablePods=false to prevent this`;
  }
  return undefined;
}

function lastingCauseOf(
  { count = 1, topologyRequest }: PodSet,
  assigned: number,
): string | undefined {
  if (assigned < count)
    return "Kueue lost the pods' ranks because some had finished before an eviction. Delete the job and submit it again, and set Kueue's feature gate ReclaimablePods=false to prevent it";
  return topologyRequest?.subGroupCount
    ? undefined
    : `Kueue does not know this pod set's replicas. To fix that, ${SPLIT_FIX}`;
}
