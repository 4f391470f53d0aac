import { FAILURE_CONDITION } from '../../admission/decide/status.js';
import type { Stores } from '../../admission/observe/caches.js';
import { isOurCheck } from '../../admission/observe/view.js';
import { type Condition, findCondition } from '../../conditions/conditions.js';
import { assignedChips, type Demand } from '../../workload/demands.js';
import { isAdmitted, jobOf, stageOf } from '../../workload/lifecycle.js';
import type { CheckEntry, PodSet, Workload } from '../../workload/workload.js';
import type { Tone } from './page.js';

/** A Workload's state for display, from its own status alone. */
export type WorkloadState =
  | 'queued'
  | 'pending'
  | 'running'
  | 'retrying'
  | 'evicted'
  | 'rejected'
  | 'deactivated'
  | 'finished'
  | 'deleted';

export const TONES: Partial<Record<string, Tone>> = {
  Ready: 'green',
  Pending: 'yellow',
  Retry: 'red',
  Rejected: 'red',
};

export interface Job {
  kind: string;
  name: string;
}

/** The condition, if it is True. */
export function trueCondition(workload: Workload, type: string): Condition | undefined {
  const condition = findCondition(workload.status?.conditions, type);
  return condition?.status === 'True' ? condition : undefined;
}

export function workloadStateOf(workload: Workload): WorkloadState {
  const stage = stageOf(workload);
  if (stage === 'deleted' || stage === 'finished') return stage;
  const states = workload.status?.admissionChecks?.map(({ state }) => state) ?? [];
  // Kueue resets a Rejected check to Pending, and only the eviction's reason remains.
  const wasRejected =
    trueCondition(workload, 'Evicted')?.reason === 'DeactivatedDueToAdmissionCheck';
  if (wasRejected || states.includes('Rejected')) return 'rejected';
  if (stage !== 'reserved') return stage;
  if (states.includes('Retry')) return 'retrying';
  return isAdmitted(workload) ? 'running' : 'pending';
}

/** Why a check rejected the Workload. Kueue drops the check's message, so ours is in a condition. */
export function rejectionOf(workload: Workload): string {
  return (
    workload.status?.admissionChecks?.find(({ state }) => state === 'Rejected')?.message ||
    trueCondition(workload, FAILURE_CONDITION)?.message ||
    trueCondition(workload, 'Evicted')?.message ||
    'An admission check rejected it'
  );
}

/** Kueue's reason for reserving no quota. */
export function kueueMessageOf(workload: Workload): string | undefined {
  const reserved = findCondition(workload.status?.conditions, 'QuotaReserved');
  return (reserved?.status === 'False' && reserved.message) || undefined;
}

export function ourEntriesOf(workload: Workload, checks: Stores['checks']): CheckEntry[] {
  return workload.status?.admissionChecks?.filter(({ name }) => isOurCheck(checks.get(name))) ?? [];
}

export function ownerOfWorkload(workload: Workload): Job | null {
  const job = jobOf(workload);
  return job ? { kind: job.kind, name: job.name } : null;
}

/** As `explain` and kubectl take it. */
export function jobName({ kind, name }: Job): string {
  return `${kind.toLowerCase()}/${name}`;
}

/** The pods that Kueue counts as finished. It counts none with its gate `ReclaimablePods` off. */
export function finishedPods({ status }: Workload, podSet: PodSet): number {
  return status?.reclaimablePods?.find(({ name }) => name === podSet.name)?.count ?? 0;
}

export function slicesNeeded(workload: Workload, demand: Demand): number {
  return Math.ceil(assignedChips(workload, demand) / demand.shape.chips);
}
