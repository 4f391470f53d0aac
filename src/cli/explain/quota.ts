import { ACTIVE_CONDITION } from '../../admission/reconcilers/admission-check.js';
import { findCondition, isTrue } from '../../conditions/conditions.js';
import { hasReservation, reservedAt } from '../../workload/lifecycle.js';
import { ADMISSION_CHECKS, type Workload } from '../../workload/workload.js';
import { checksOf, CLUSTER_QUEUES, type ClusterQueue, LOCAL_QUEUES } from '../inspect/queues.js';
import { hides, type Reader } from '../inspect/reader.js';
import { kueueMessageOf, workloadStateOf } from '../inspect/workload-state.js';
import { stampOf } from '../inspect/time.js';
import type { Quota } from './explanation.js';
import type { CommandSnapshot } from './plan.js';

/** The queues through which a Workload asks for quota. An object is null if it does not exist. */
export interface Queues {
  hasLocalQueue?: boolean;
  clusterQueueName?: string;
  clusterQueue?: ClusterQueue | null;
}

export async function readQueues(reader: Reader, workload: Workload): Promise<Queues> {
  const name = workload.spec.queueName;
  if (workloadStateOf(workload) !== 'queued' || !name) return {};
  const local = await reader.get(LOCAL_QUEUES, { namespace: workload.metadata.namespace, name });
  if (local === null) return { hasLocalQueue: false };
  const clusterQueueName = local?.spec?.clusterQueue;
  if (!clusterQueueName) return {};
  const clusterQueue = await reader.get(CLUSTER_QUEUES, { name: clusterQueueName });
  return { hasLocalQueue: true, clusterQueueName, clusterQueue };
}

export function quotaOf(workload: Workload, queues: Queues): Quota {
  const admission = hasReservation(workload) ? workload.status?.admission : undefined;
  // A finished Workload keeps its admission on record, and holds nothing.
  const reserved = admission !== undefined && workloadStateOf(workload) !== 'finished';
  const flavors = admission?.podSetAssignments?.flatMap(({ flavors }) =>
    Object.values(flavors ?? {}),
  );
  return {
    reserved,
    since: reserved ? stampOf(reservedAt(workload)) : null,
    localQueue: workload.spec.queueName ?? null,
    clusterQueue: admission?.clusterQueue ?? queues.clusterQueueName ?? null,
    flavors: [...new Set(flavors)],
    message: kueueMessageOf(workload) ?? null,
  };
}

/** Why no quota will ever come by waiting, with what to do about it. */
export function obstacleOf(
  workload: Workload,
  { hasLocalQueue, clusterQueueName, clusterQueue }: Queues,
  { view, gaps }: CommandSnapshot,
): { cause: string; fix: string } | undefined {
  const { namespace } = workload.metadata;
  if (hasLocalQueue === false) {
    return {
      cause: `LocalQueue ${workload.spec.queueName} does not exist in ${namespace}`,
      fix: 'Create that LocalQueue, or submit the job to one that exists.',
    };
  }
  if (clusterQueue === null) {
    return {
      cause: `ClusterQueue ${clusterQueueName} does not exist`,
      fix: 'Create that ClusterQueue, or submit the job to another queue.',
    };
  }
  const fix = 'Run slicegate doctor, which looks at the queue, its checks and the controller.';
  const names = clusterQueue
    ? checksOf(clusterQueue)
    : (workload.status?.admissionChecks ?? []).map(({ name }) => name);
  const inactive = names.find(
    (name) => !isTrue(view.stores.checks.get(name)?.status?.conditions, ACTIVE_CONDITION),
  );
  if (inactive && !hides(gaps, ADMISSION_CHECKS)) {
    const state = view.stores.checks.get(inactive) ? 'is not Active' : 'does not exist';
    return { cause: `AdmissionCheck ${inactive} ${state}, which halts the whole queue`, fix };
  }
  const active = findCondition(clusterQueue?.status?.conditions, ACTIVE_CONDITION);
  return active?.status === 'False'
    ? { cause: `ClusterQueue ${clusterQueueName} is not active: ${active.message}`, fix }
    : undefined;
}
