import type { Policy } from '../../../config/policy.js';
import type { Queue } from '../../../workload/queues.js';
import type { Workload } from '../../../workload/workload.js';
import type { Decision } from '../plan.js';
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
  const current = workload.spec.priority ?? 0;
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
  const name = workload.status?.admission?.clusterQueue ?? '';
  const evidence: Decision['evidence'] = [{ kind: 'queue-objects', of: 'queue', names: [name] }];
  const queue = cluster.queueObject('queue', name);
  const obstacle =
    typeof queue === 'object'
      ? preemptionRisk(queue, snapshot)
      : `ClusterQueue ${name} could not be read`;
  return obstacle
    ? { evidence, note: `It does not keep its place in the queue, because ${obstacle}` }
    : { evidence, before: [{ kind: 'priority', isRaised: true }] };
}

/** How a higher priority could let the Workload preempt one that it could not have before. */
function preemptionRisk(
  { metadata, spec }: Queue,
  { workload, cluster }: WorkloadSnapshot,
): string | undefined {
  const priority = workload.spec.priority ?? 0;
  if (priority >= HIGHEST_PRIORITY) return 'its priority is the highest that there is';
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
  if (withinClusterQueue === 'Never') return undefined;
  // Under StrictFIFO no equal is admitted while this one heads the queue, so only those that run now count.
  if (spec?.queueingStrategy !== 'StrictFIFO')
    return `ClusterQueue ${metadata.name} preempts by priority and is not StrictFIFO`;
  const peer = cluster
    .workloadsIn(metadata.name)
    .find((other) => other !== workload && [0, 1].includes((other.spec.priority ?? 0) - priority));
  return peer && 'a higher priority would let it preempt a running job of its own priority';
}
