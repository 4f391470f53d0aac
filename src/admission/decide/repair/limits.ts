import type { Policy } from '../../../config/policy.js';
import { formatDuration } from '../../../text/wording.js';
import type { Workload } from '../../../workload/workload.js';
import type { Read } from '../plan.js';
import { replicaCounts } from '../replicas/elastic.js';
import { type Repair, REPAIR_STEPS } from '../replicas/record.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { MOST_MISPLACEMENTS } from './pod-order.js';
import { ongoing, type PlannedRepair, type PodSetRepairs } from './repairs.js';

// When repairs stop being worth the wait. A job is evicted only once more of a pod set's replicas
// are past that point than it can do without, which is none unless it has `min-replicas`.

/** A replica gets this long for its own nodes to come back, before an eviction is weighed against it. */
const LONGEST_WAIT_FOR_NODES_MS = 30_000;

export interface Setback {
  message: string;
  evidence: Read[];
}

function timeLimitOf({ startedAt, isRestart }: Repair, policy: Policy): number {
  return startedAt + (isRestart ? policy.activationTimeoutMs : policy.repairTimeoutMs);
}

function deadlineOf(open: Repair[], tolerance: number, policy: Policy): number | undefined {
  return open.map((repair) => timeLimitOf(repair, policy)).sort((a, b) => a - b)[
    Math.max(0, tolerance)
  ];
}

/** When the job is evicted unless these repairs go on. Undefined while enough replicas run. */
export function evictionDeadline(repairs: PodSetRepairs, policy: Policy): number | undefined {
  const open = ongoing(repairs).map(({ repair }) => repair);
  return deadlineOf(open, repairs.tolerance, policy);
}

/** The same for one open repair, for a reader that has only the Workload. */
export function repairDeadline(
  workload: Workload,
  repair: Repair,
  policy: Policy,
): number | undefined {
  const count = replicaCounts(workload).find(({ open }) => open.includes(repair));
  return count && policy.repairTimeoutMs > 0
    ? deadlineOf(count.open, count.running + count.open.length - count.least, policy)
    : timeLimitOf(repair, policy);
}

/** Why this repair has failed, if it has. */
export function setbackOf(
  { repair, hopeless, detail }: PlannedRepair,
  { order }: PodSetRepairs,
  { repairRefusal, now }: WorkloadSnapshot,
  policy: Policy,
): Setback | undefined {
  // Its new Slice may be in place, or its pods done, though the cache does not show that yet.
  const failed = (why: string, evidence: Read[] = []): Setback => ({
    message: `Could not repair ${repair.slice} (${repair.cause})${why}`,
    evidence: [...evidence, { kind: 'owned-slices' }, { kind: 'own-pods' }],
  });
  if (hopeless) return failed(`: ${hopeless.message}`, hopeless.evidence);
  if (repairRefusal) return failed(`: ${repairRefusal}`);
  if (order.isHopeless) {
    const why = `: Kueue sent its pods to another replica's hosts ${MOST_MISPLACEMENTS + 1} times`;
    return failed(why);
  }
  if (now < timeLimitOf(repair, policy)) return undefined;
  const limit = repair.isRestart
    ? `--activation-timeout=${formatDuration(policy.activationTimeoutMs)}`
    : `--repair-timeout=${formatDuration(policy.repairTimeoutMs)}`;
  const doing = `${REPAIR_STEPS[repair.step]}${detail ? ` (${detail})` : ''}`;
  return failed(` within ${limit}: slicegate was ${doing}`);
}

/** When a replica that has no nodes to go to has waited long enough. */
export function patienceEndOf({ repair }: PlannedRepair): number | undefined {
  return repair.nodelessSince && repair.nodelessSince + LONGEST_WAIT_FOR_NODES_MS;
}

/** The repairs that have waited long enough for nodes, if too few replicas have a Slice to train. */
export function stalledRepairs(repairs: PodSetRepairs, now: number): PlannedRepair[] {
  const open = ongoing(repairs);
  const stalled = open.filter((step) => now >= (patienceEndOf(step) ?? Infinity));
  const down = open.filter(
    (step) => stalled.includes(step) || !['Vacating', 'AwaitingPods'].includes(step.state.name),
  );
  return down.length > repairs.tolerance ? stalled : [];
}
