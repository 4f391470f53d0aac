import type { Cache } from '../../kube/cache.js';
import { isConflict } from '../../kube/errors.js';
import { keyOf } from '../../kube/types.js';
import type { AdmissionCheck } from '../../workload/workload.js';
import { holds, putCondition } from '../conditions.js';
import { edit } from '../loop.js';
import { fit, type Inventory } from './fit.js';
import { evict, holdsQuota, isQueued, mark, reserve } from './lifecycle.js';
import type { ClusterQueue, LocalQueue, Workload } from './types.js';

export interface SchedulerSources extends Inventory {
  workloads: Cache<Workload>;
  checks: Cache<AdmissionCheck>;
  clusterQueues: Cache<ClusterQueue>;
  localQueues: Cache<LocalQueue>;
}

export function queueOf(workload: Workload, sources: SchedulerSources): ClusterQueue | undefined {
  const id = { namespace: workload.metadata.namespace, name: workload.spec.queueName ?? '' };
  return sources.clusterQueues.get(sources.localQueues.get(keyOf(id))?.spec?.clusterQueue ?? '');
}

/** One pass over the queued Workloads, by priority and then by age. */
export async function schedule(sources: SchedulerSources): Promise<void> {
  const { workloads, clusterQueues } = sources;
  for (const queue of clusterQueues.list()) {
    const halt = haltOf(queue, sources);
    const active = halt
      ? { type: 'Active', status: 'False' as const, ...halt }
      : {
          type: 'Active',
          status: 'True' as const,
          reason: 'Ready',
          message: 'it admits Workloads',
        };
    await edit(clusterQueues, queue, (draft) => putCondition(draft, active), 'status');
  }

  // What a preemption frees is not for those further back.
  const preempting = new Set<string | undefined>();
  const failures: unknown[] = [];
  for (const workload of workloads.list().filter(isQueued).sort(byPrecedence)) {
    const queue = queueOf(workload, sources);
    if (preempting.has(queue?.metadata.name)) continue;
    try {
      if ((await consider(workload, queue, sources)) === 'preempts')
        preempting.add(queue?.metadata.name);
    } catch (error) {
      // A malformed Workload must not hold up the others, but a lost race keeps its turn.
      if (isConflict(error)) throw error;
      failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
}

async function consider(
  workload: Workload,
  queue: ClusterQueue | undefined,
  sources: SchedulerSources,
): Promise<'reserved' | 'waits' | 'preempts'> {
  const write = (target: Workload, change: (draft: Workload) => void): Promise<Workload> =>
    edit(sources.workloads, target, change, 'status');
  const hold = async (reason: string, message: string): Promise<'waits'> => {
    await write(workload, (draft) => mark(draft, 'QuotaReserved', 'False', reason, message));
    return 'waits';
  };
  if (!queue)
    return hold(
      'Inadmissible',
      `LocalQueue ${workload.spec.queueName} or its ClusterQueue is missing`,
    );
  if (haltOf(queue, sources))
    return hold('Inadmissible', `ClusterQueue ${queue.metadata.name} is inactive`);

  const holders = sources.workloads.list().filter(holdsQuota);
  const outcome = fit(workload, queue, holders, sources);
  if (typeof outcome !== 'string') {
    await write(workload, (draft) => reserve(draft, queue, outcome));
    return 'reserved';
  }
  await hold('Pending', outcome);
  const victims = victimsFor(workload, queue, holders, sources);
  const message = `preempted for ${keyOf(workload.metadata)}`;
  for (const victim of victims) {
    if (!holds(victim, 'Evicted'))
      await write(victim, (draft) => evict(draft, 'Preempted', message));
  }
  return victims.length > 0 ? 'preempts' : 'waits';
}

function haltOf(
  queue: ClusterQueue,
  sources: SchedulerSources,
): { reason: string; message: string } | undefined {
  for (const { name } of queue.spec?.resourceGroups?.flatMap(({ flavors }) => flavors) ?? []) {
    if (!sources.flavors.get(name))
      return { reason: 'FlavorNotFound', message: `no ResourceFlavor ${name}` };
  }
  for (const { name } of queue.spec?.admissionChecksStrategy?.admissionChecks ?? []) {
    const check = sources.checks.get(name);
    if (holds(check, 'Active')) continue;
    const reason = check ? 'AdmissionCheckInactive' : 'AdmissionCheckNotFound';
    return { reason, message: `AdmissionCheck ${name} is not active` };
  }
  return undefined;
}

function byPrecedence(a: Workload, b: Workload): number {
  const age = ({ metadata }: Workload): string => `${metadata.creationTimestamp} ${metadata.name}`;
  return (b.spec.priority ?? 0) - (a.spec.priority ?? 0) || age(a).localeCompare(age(b));
}

/** Workloads of lower priority whose leaving makes room. Those further ahead are spared first. */
function victimsFor(
  workload: Workload,
  queue: ClusterQueue,
  holders: Workload[],
  inventory: Inventory,
): Workload[] {
  if ((queue.spec?.preemption?.withinClusterQueue ?? 'Never') === 'Never') return [];
  const fitsWithout = (gone: Workload[]): boolean =>
    typeof fit(
      workload,
      queue,
      holders.filter((holder) => !gone.includes(holder)),
      inventory,
    ) !== 'string';
  let victims = holders
    .filter(({ status }) => status?.admission?.clusterQueue === queue.metadata.name)
    .filter(({ spec }) => (spec.priority ?? 0) < (workload.spec.priority ?? 0))
    .sort(
      (a, b) => Number(holds(a, 'Evicted')) - Number(holds(b, 'Evicted')) || byPrecedence(a, b),
    );
  if (!fitsWithout(victims)) return [];
  for (const spared of [...victims]) {
    const others = victims.filter((victim) => victim !== spared);
    if (fitsWithout(others)) victims = others;
  }
  return victims;
}
