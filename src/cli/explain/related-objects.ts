import { SOURCES } from '../../admission/observe/caches.js';
import type { Stores } from '../../admission/observe/view.js';
import type { KubeClient } from '../../kube/client.js';
import type { KubeObject } from '../../kube/types.js';
import { stageOf } from '../../workload/lifecycle.js';
import { QUEUE_RESOURCES } from '../../workload/queues.js';
import type { Workload } from '../../workload/workload.js';
import { Reader, storeOf } from '../inspect/reader.js';

export interface RelatedObjects {
  workloads: Stores['workloads'];
  queueObjects: Map<string, KubeObject | 'unreadable'>;
  /** False if the user may not read them all. */
  isComplete: boolean;
}

/**
 * The other Workloads, the flavors and the ClusterQueues that a Plan for these Workloads may look
 * at, as when a repair seeks spare partitions. Few Plans do, so a refusal is not reported as a gap.
 */
export async function readRelatedObjects(
  api: KubeClient,
  targets: Workload[],
): Promise<RelatedObjects> {
  const reader = new Reader(api);
  const reserved = targets.filter((workload) => stageOf(workload) === 'reserved');
  const admissions = reserved.map(({ status }) => status!.admission!);
  const names = {
    queue: admissions.map(({ clusterQueue }) => clusterQueue),
    flavor: admissions
      .flatMap(({ podSetAssignments }) => podSetAssignments ?? [])
      .flatMap(({ flavors }) => Object.values(flavors ?? {})),
  };
  const queueObjects = new Map<string, KubeObject | 'unreadable'>();
  const [others] = await Promise.all([
    reserved.length > 0 ? reader.load(SOURCES.workloads) : undefined,
    ...(['queue', 'flavor'] as const).flatMap((kind) =>
      [...new Set(names[kind])].map(async (name) => {
        const object = await reader.get<KubeObject>(QUEUE_RESOURCES[kind], { name });
        queueObjects.set(`${kind}/${name}`, object ?? 'unreadable');
      }),
    ),
  ]);
  const workloads = storeOf([...(others?.list() ?? []), ...targets]);
  return { workloads, queueObjects, isComplete: reader.gaps.length === 0 };
}
