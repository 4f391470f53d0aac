import { SOURCES, type Stores } from '../../admission/observe/caches.js';
import type { KubeClient } from '../../kube/client.js';
import { stageOf } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';
import { lastEvictionOf } from '../inspect/evictions.js';
import { Reader, storeOf } from '../inspect/reader.js';
import type { StatefulSet } from './plan.js';
import { readStatefulSet } from './stateful-set.js';

export interface RelatedObjects {
  workloads: Stores['workloads'];
  /** The job, if it is a StatefulSet, which has one Workload. */
  statefulSet?: StatefulSet;
  /** False if the user may not read them all. */
  isComplete: boolean;
}

/**
 * The other Workloads, which a Plan for these may look at, as when a repair seeks spare partitions.
 * Few Plans do, so a refusal is not reported as a gap. They also give a preemptor its name.
 */
export async function readRelatedObjects(
  api: KubeClient,
  targets: Workload[],
): Promise<RelatedObjects> {
  const reader = new Reader(api);
  const reserved = targets.filter((workload) => stageOf(workload) === 'reserved');
  const preempted = targets.find((workload) => lastEvictionOf(workload)?.preemptor);
  const [others, statefulSet] = await Promise.all([
    reserved.length > 0 || preempted ? reader.load(SOURCES.workloads) : undefined,
    targets.length === 1 ? readStatefulSet(new Reader(api), targets[0]!) : undefined,
  ]);
  const visible =
    preempted && others?.size === 0
      ? await reader.load(SOURCES.workloads, preempted.metadata.namespace)
      : others;
  const workloads = storeOf([...(visible?.list() ?? []), ...targets]);
  return { workloads, statefulSet, isComplete: reader.gaps.length === 0 };
}
