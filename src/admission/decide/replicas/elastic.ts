import type { Policy } from '../../../config/policy.js';
import { counted } from '../../../text/wording.js';
import { assignedChips, type Demand, readDemands } from '../../../workload/demands.js';
import { readMinReplicas } from '../../../workload/recovery.js';
import type { Workload } from '../../../workload/workload.js';
import type { Account } from './account.js';
import { isOpen, recordOf, type Repair, repairsOf } from './record.js';
import { replicasOf } from './replica.js';

/** The replicas of a pod set that may run on with fewer. */
export interface ReplicaCount {
  podSet: string;
  /** Those that have not finished, and are not under repair. */
  running: number;
  total: number;
  least: number;
  /** The repairs of the others. */
  open: Repair[];
}

export function leastOf({ members }: Demand): number | undefined {
  return readMinReplicas(members.at(-1)!.podSet.template);
}

/** How many of the demand's replicas may be down for any length of time, with no eviction. */
export function toleranceOf(
  workload: Workload,
  demand: Demand,
  policy: Policy,
  { replicas, finished }: Account,
): number {
  const least = leastOf(demand);
  if (least === undefined || policy.repairTimeoutMs === 0) return 0;
  const total = Math.floor(assignedChips(workload, demand) / demand.shape.chips);
  const recorded = finishedIn(workload, demand);
  // The record lists a restarted replica as finished until it is written again.
  const actual =
    recorded && replicas.filter((one) => one.demand === demand && finished.has(one.hosts)).length;
  return Math.max(0, total - Math.min(recorded, actual) - least);
}

/** A wide job asks once for each replica, and cutting its assignment takes long. */
const finishedCounts = new WeakMap<Demand, number>();

function finishedIn(workload: Workload, demand: Demand): number {
  const finished = recordOf(workload).finished;
  if (finished.length > 0 && !finishedCounts.has(demand)) {
    const { replicas = [] } = replicasOf(workload, demand);
    const done = new Set(finished);
    finishedCounts.set(demand, replicas.filter(({ hosts }) => done.has(hosts)).length);
  }
  return finishedCounts.get(demand) ?? 0;
}

/** One count for each pod set with `min-replicas`, going by what the Workload stores. */
export function replicaCounts(workload: Workload): ReplicaCount[] {
  return readDemands(workload, { shapeFromSelector: true }).demands.flatMap((demand) => {
    const least = leastOf(demand);
    const replicas = least && replicasOf(workload, demand).replicas;
    if (!replicas) return [];
    const own = new Set<string | undefined>(replicas.map(({ hosts }) => hosts));
    const open = repairsOf(workload).filter(
      (repair) => isOpen(repair) && (own.has(repair.hosts) || own.has(repair.move?.hosts)),
    );
    const total = replicas.length;
    const running = Math.max(0, total - finishedIn(workload, demand) - open.length);
    const podSet = demand.members.at(-1)!.podSet.name;
    return [{ podSet, running, total, least: Math.min(least, total), open }];
  });
}

/** `3 of 4 replicas`. */
export function describeReplicas({
  running,
  total,
}: Pick<ReplicaCount, 'running' | 'total'>): string {
  return `${running} of ${counted(total, 'replica')}`;
}
