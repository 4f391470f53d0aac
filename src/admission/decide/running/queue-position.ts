import type { Policy } from '../../../config/policy.js';
import { priorityOf } from '../../../workload/lifecycle.js';
import type { Queue } from '../../../workload/queues.js';
import type { Workload } from '../../../workload/workload.js';
import type { Decision } from '../plan.js';
import { queueRead } from '../repair/quota.js';
import type { WorkloadSnapshot } from '../snapshot.js';

/** On a Workload whose priority is raised by one: the priority that it had. */
export const ORIGINAL_PRIORITY = 'slicegate.dev/original-priority';

const HIGHEST_PRIORITY = 2 ** 31 - 1;

export function isPriorityRaised({ metadata }: Workload): boolean {
  return metadata.annotations?.[ORIGINAL_PRIORITY] !== undefined;
}

/** The priority and its annotation change in one write, so a crash cannot part them. */
export function withPriority(workload: Workload, isRaised: boolean): Workload {
  if (isRaised === isPriorityRaised(workload)) return workload;
  const { [ORIGINAL_PRIORITY]: original, ...annotations } = workload.metadata.annotations ?? {};
  const current = priorityOf(workload);
  if (isRaised) annotations[ORIGINAL_PRIORITY] = String(current);
  // A priority that someone else has set since is theirs, and stays.
  const restored = current === Number(original) + 1 ? current - 1 : workload.spec.priority;
  return {
    ...workload,
    metadata: { ...workload.metadata, annotations },
    spec: { ...workload.spec, priority: isRaised ? current + 1 : restored },
  };
}

/**
 * Kueue dates a Workload anew when a check evicts it, which sends it to the back of its queue. One
 * more point of priority puts it ahead again. `note` says why that is not done, if it is not.
 */
export function keepQueuePosition(
  snapshot: WorkloadSnapshot,
  policy: Policy,
): Pick<Decision, 'before' | 'evidence'> & { note?: string } {
  const { workload, cluster } = snapshot;
  if (!policy.keepQueuePosition || isPriorityRaised(workload)) return {};
  const read = queueRead(workload);
  const evidence = [read];
  const queue = cluster.queueObject('queue', read.names[0]!);
  const isHighest = priorityOf(workload) >= HIGHEST_PRIORITY;
  const obstacle =
    typeof queue === 'object'
      ? (queueObstacle(queue) ?? (isHighest && 'its priority is the highest that there is'))
      : `ClusterQueue ${read.names[0]} could not be read`;
  return obstacle
    ? { evidence, note: `It does not keep its place in the queue, because ${obstacle}` }
    : { evidence, before: [{ kind: 'priority', isRaised: true }] };
}

/** Why no priority is raised in this queue: it could let a job preempt one that it could not before. */
export function queueObstacle({ metadata, spec }: Queue): string | undefined {
  const {
    withinClusterQueue = 'Never',
    reclaimWithinCohort = 'Never',
    borrowWithinCohort,
  } = spec?.preemption ?? {};
  if (
    !['Never', 'Any'].includes(reclaimWithinCohort) ||
    (borrowWithinCohort?.policy ?? 'Never') !== 'Never'
  )
    return `ClusterQueue ${metadata.name} preempts by priority across its cohort`;
  // An equal job can be admitted while this one is being evicted, even under StrictFIFO.
  return withinClusterQueue === 'Never'
    ? undefined
    : `ClusterQueue ${metadata.name} preempts by priority`;
}
