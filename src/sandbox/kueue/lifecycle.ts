import type { Condition } from '../../conditions/conditions.js';
import type { CheckEntry } from '../../workload/workload.js';
import { conditionOf, holds, now, putCondition } from '../conditions.js';
import type { ClusterQueue, Workload } from './types.js';

// Each function here changes a draft of a Workload's status, as one write of Kueue's does.

export function mark(
  draft: Workload,
  type: string,
  status: Condition['status'],
  reason: string,
  message: string,
): void {
  putCondition(draft, {
    type,
    status,
    reason,
    message,
    observedGeneration: draft.metadata.generation,
  });
}

export function checksIn(workload: Workload, state: CheckEntry['state']): CheckEntry[] {
  return (workload.status?.admissionChecks ?? []).filter((check) => check.state === state);
}

export function holdsQuota(workload: Workload): boolean {
  const over = holds(workload, 'Finished') || workload.spec.active === false;
  return holds(workload, 'QuotaReserved') && !over;
}

export function isQueued(workload: Workload): boolean {
  return (
    workload.spec.active !== false &&
    !workload.metadata.deletionTimestamp &&
    !holds(workload, 'Finished') &&
    !holds(workload, 'QuotaReserved') &&
    conditionOf(workload, 'Requeued')?.status !== 'False' &&
    checksIn(workload, 'Retry').length + checksIn(workload, 'Rejected').length === 0
  );
}

/** Adds and removes entries to match the queue. One for some flavors waits for the reservation. */
export function syncChecks(draft: Workload, queue: ClusterQueue): void {
  const assigned = (draft.status?.admission?.podSetAssignments ?? []).flatMap(({ flavors }) =>
    Object.values(flavors ?? {}),
  );
  const stored = draft.status?.admissionChecks;
  const checks = (queue.spec?.admissionChecksStrategy?.admissionChecks ?? [])
    .filter(
      ({ onFlavors = [] }) => !onFlavors[0] || onFlavors.some((name) => assigned.includes(name)),
    )
    .map(
      ({ name }): CheckEntry =>
        stored?.find((check) => check.name === name) ?? {
          name,
          state: 'Pending',
          message: '',
          lastTransitionTime: now(),
        },
    );
  if (stored || checks.length > 0) (draft.status ??= {}).admissionChecks = checks;
}

/** A reservation resets no check. */
export function reserve(
  draft: Workload,
  queue: ClusterQueue,
  podSetAssignments: NonNullable<NonNullable<Workload['status']>['admission']>['podSetAssignments'],
): void {
  const clusterQueue = queue.metadata.name;
  (draft.status ??= {}).admission = { clusterQueue, podSetAssignments };
  mark(draft, 'QuotaReserved', 'True', 'QuotaReserved', `reserved in ClusterQueue ${clusterQueue}`);
  for (const type of ['Evicted', 'Preempted']) {
    if (holds(draft, type)) mark(draft, type, 'False', 'QuotaReserved', 'reserved again');
  }
  syncChecks(draft, queue);
}

/** The admission stays, beside checks that are Pending again, until the job has stopped. */
export function evict(draft: Workload, reason: string, message: string): void {
  mark(draft, 'Evicted', 'True', reason, message);
  if (reason === 'Preempted') mark(draft, 'Preempted', 'True', 'InClusterQueue', message);
  for (const check of draft.status?.admissionChecks ?? []) {
    if (check.state === 'Pending') continue;
    Object.assign(check, {
      state: 'Pending',
      message: `reset by an eviction from ${check.state}`,
      lastTransitionTime: now(),
      retryCount: check.state === 'Retry' ? (check.retryCount ?? 0) + 1 : undefined,
    });
  }
}

/** For an evicted Workload whose job has stopped. */
export function giveBackQuota(draft: Workload): void {
  const { reason, message } = conditionOf(draft, 'Evicted')!;
  delete draft.status!.admission;
  mark(draft, 'QuotaReserved', 'False', 'Pending', message);
  if (holds(draft, 'Admitted'))
    mark(draft, 'Admitted', 'False', 'NoReservation', 'no quota is reserved');
  mark(draft, 'Requeued', reason === 'Preempted' ? 'True' : 'False', reason, message);
}

/**
 * Makes the next move that needs no job or scheduler. When that move is not due yet, it returns
 * the time at which it is.
 */
export function advance(draft: Workload, time: number): number | undefined {
  if (draft.spec.active === false) deactivate(draft);
  else if (checksIn(draft, 'Rejected').length > 0) {
    mark(draft, 'DeactivationTarget', 'True', 'AdmissionCheck', 'an admission check was rejected');
  } else if (!holds(draft, 'QuotaReserved')) requeue(draft);
  else if (holds(draft, 'Evicted')) return undefined;
  else if (checksIn(draft, 'Retry').length > 0) return retry(draft, time);
  else if (checksIn(draft, 'Pending').length === 0) {
    mark(draft, 'Admitted', 'True', 'Admitted', 'every admission check is Ready');
  }
  return undefined;
}

function deactivate(draft: Workload): void {
  const target = conditionOf(draft, 'DeactivationTarget');
  if (target) {
    draft.status!.conditions = draft.status!.conditions!.filter((other) => other !== target);
    evict(draft, `DeactivatedDueTo${target.reason}`, target.message);
  } else if (!holds(draft, 'Evicted')) evict(draft, 'Deactivated', 'the Workload was deactivated');
}

/** One that a check rejected is never requeued. */
function requeue(draft: Workload): void {
  const requeued = conditionOf(draft, 'Requeued');
  const reasons: Record<string, string> = {
    AdmissionCheck: 'BackoffFinished',
    Deactivated: 'Reactivated',
  };
  const reason = requeued?.status === 'False' && reasons[requeued.reason];
  if (!reason) return;
  delete draft.status!.requeueState;
  mark(draft, 'Requeued', 'True', reason, 'back in the queue');
}

/** The delay is served before the eviction, with quota held. */
function retry(draft: Workload, time: number): number | undefined {
  const dueTimes = checksIn(draft, 'Retry')
    .filter(({ requeueAfterSeconds }) => requeueAfterSeconds)
    .map((check) => Date.parse(check.lastTransitionTime) + check.requeueAfterSeconds! * 1000);
  const due = Math.max(...dueTimes);
  if (due > time) {
    draft.status!.requeueState = { requeueAt: new Date(due).toISOString().replace('.000', '') };
    return due;
  }
  evict(draft, 'AdmissionCheck', 'an admission check asked for a retry');
  return undefined;
}
