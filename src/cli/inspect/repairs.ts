import { REPAIR_CONDITION } from '../../admission/decide/repair/condition.js';
import {
  isOpen,
  REPAIR_STEPS,
  repairsOf,
  type RepairStep,
} from '../../admission/decide/replicas/record.js';
import { repairDeadline } from '../../admission/decide/repair/limits.js';
import {
  describeReplicas,
  type ReplicaCount,
  replicaCounts,
} from '../../admission/decide/replicas/elastic.js';
import { findCondition } from '../../conditions/conditions.js';
import type { Workload } from '../../workload/workload.js';
import type { FoundPolicy } from './policy.js';
import { stampOf } from './time.js';
import { workloadStateOf } from './workload-state.js';

/** It is part of the JSON output of `explain` and `status`. */
export interface RepairReport {
  /** The Slice that was lost, and why. Both are null for an abandoned repair, whose record is gone. */
  slice: string | null;
  cause: string | null;
  /** Null once the repair is over. `deadline` is also null while enough replicas run, or if the controller's policy is unknown. */
  step: RepairStep | null;
  deadline: string | null;
  outcome: 'repaired' | 'moved' | 'abandoned' | null;
  startedAt: string | null;
  endedAt: string | null;
}

/** The replicas of a pod set that has `min-replicas`. It is part of the same JSON output. */
export type ReplicasReport = Omit<ReplicaCount, 'open'>;

export function surveyReplicas(workload: Workload): ReplicasReport[] {
  if (workloadStateOf(workload) !== 'running') return [];
  return replicaCounts(workload).map(({ podSet, running, total, least }) => ({
    podSet,
    running,
    total,
    least,
  }));
}

export function describeReplicasReport(report: ReplicasReport): string {
  return `${report.podSet}: ${describeReplicas(report)}, and it needs ${report.least}`;
}

/** The repairs that are under way, and then the last one of each other replica, newest first. */
export function surveyRepairs(
  workload: Workload,
  { policy, policySource }: FoundPolicy,
): RepairReport[] {
  const repairs = repairsOf(workload).toSorted(
    (a, b) => Number(isOpen(b)) - Number(isOpen(a)) || b.startedAt - a.startedAt,
  );
  if (repairs.length === 0) return abandonedRepairOf(workload);
  return repairs.map((repair) => {
    const open = isOpen(repair);
    const outcome = repair.formerHosts.length > 0 ? 'moved' : 'repaired';
    return {
      slice: repair.slice,
      cause: repair.cause,
      step: open ? repair.step : null,
      deadline:
        open && policySource !== 'defaults'
          ? stampOf(repairDeadline(workload, repair, policy))
          : null,
      outcome: open ? null : outcome,
      startedAt: stampOf(repair.startedAt),
      endedAt: stampOf(repair.endedAt),
    };
  });
}

function abandonedRepairOf(workload: Workload): RepairReport[] {
  const condition = findCondition(workload.status?.conditions, REPAIR_CONDITION);
  if (condition?.reason !== 'Abandoned') return [];
  const unknown = { slice: null, cause: null, step: null, deadline: null, startedAt: null };
  return [{ ...unknown, outcome: 'abandoned', endedAt: stampOf(condition.lastTransitionTime) }];
}

/** It holds no age, so that `status --watch` prints nothing new while only time passes. */
export function describeRepairReport(repair: RepairReport): string {
  const { slice, cause, step, deadline, outcome, endedAt } = repair;
  if (step)
    return `Repairing ${slice}${deadline ? ` until ${deadline}` : ''}: ${REPAIR_STEPS[step]} (${cause})`;
  if (outcome === 'abandoned')
    return `A repair was abandoned at ${endedAt}, because the job was evicted or ended`;
  return `Repaired ${slice} ${outcome === 'moved' ? 'on spare partitions' : 'in place'} at ${endedAt} (${cause})`;
}
