import { ACTIVE_CONDITION } from '../../admission/reconcilers/admission-check.js';
import { findCondition, isTrue } from '../../conditions/conditions.js';
import { hasReservation, reservedAt } from '../../workload/lifecycle.js';
import { TPU_RESOURCE } from '../../node/resources.js';
import { ADMISSION_CHECKS, type Workload } from '../../workload/workload.js';
import { uncoveredResourceOf } from '../inspect/dead-ends.js';
import type { Kubectl } from '../inspect/options.js';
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

interface QuotaObstacle {
  cause: string;
  fix: string;
  commands?: string[];
}

/** Why no quota will ever come by waiting, with what to do about it. */
export function obstacleOf(
  workload: Workload,
  queues: Queues,
  { view, gaps, kubectl }: CommandSnapshot,
): QuotaObstacle | undefined {
  const { namespace } = workload.metadata;
  const { hasLocalQueue, clusterQueueName, clusterQueue } = queues;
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
    : refusalOf(workload, queues, kubectl);
}

/** What Kueue says of a flavor that can never take the pod set. */
const TOO_SMALL = /insufficient quota for [^,]*, [^>]*> maximum capacity \([^)]*\)/g;
const UNSUITED =
  /Flavor "[^"]*" (does not support|supports only) TopologyAwareScheduling|flavor \S+ doesn't match node affinity/g;

/** Kueue's reasons that no other job's end can change. */
function refusalOf(
  workload: Workload,
  queues: Queues,
  kubectl: Kubectl,
): QuotaObstacle | undefined {
  const { clusterQueueName: name, clusterQueue } = queues;
  const queue = name ? `ClusterQueue ${name}` : 'its ClusterQueue';
  const edit = name ? [kubectl('edit', `clusterqueue/${name}`)] : [];
  const resource = uncoveredResourceOf(workload);
  if (resource) {
    const patch =
      clusterQueue && resource === 'ephemeral-storage' && covering(clusterQueue, resource);
    return {
      cause: `it asks for ${resource}, which ${queue} does not cover, so no quota will come by waiting`,
      fix: `Have the queue's owner add ${resource} to coveredResources, with a quota in each flavor. Kueue then starts the job by itself. Or submit the job without that request.`,
      commands: patch
        ? [kubectl('patch', `clusterqueue/${name}`, '--type=json', '-p', patch)]
        : edit,
    };
  }
  const said = kueueMessageOf(workload) ?? '';
  if (/namespace doesn't match ClusterQueue selector/i.test(said)) {
    return {
      cause: `the namespaceSelector of ${queue} leaves out ${workload.metadata.namespace}`,
      fix: "Have the queue's owner change that selector, or submit the job to another queue.",
      commands: edit,
    };
  }
  const isTooLarge = said
    .split(/(?:^|; )couldn't assign flavors to pod set [^:]*: /)
    .some(
      (reasons) =>
        reasons.match(TOO_SMALL) &&
        !/\w/.test(reasons.replace(TOO_SMALL, '').replace(UNSUITED, '')),
    );
  if (!isTooLarge) return undefined;
  return {
    cause: `it asks for more than the whole quota of ${queue}`,
    fix: "Have the queue's owner raise the quota that Kueue names, or submit a smaller job.",
    commands: edit,
  };
}

/** A JSON patch that adds a quota so large that only the nodes set a limit. */
function covering({ spec }: ClusterQueue, name: string): string | undefined {
  const groups = spec?.resourceGroups ?? [];
  const at = groups.findIndex(({ coveredResources }) => coveredResources?.includes(TPU_RESOURCE));
  if (at < 0) return undefined;
  const add = (path: string, value: unknown): object => ({
    op: 'add',
    path: `/spec/resourceGroups/${at}/${path}/-`,
    value,
  });
  return JSON.stringify([
    add('coveredResources', name),
    ...(groups[at]!.flavors ?? []).map((_, flavor) =>
      add(`flavors/${flavor}/resources`, { name, nominalQuota: '100Pi' }),
    ),
  ]);
}
