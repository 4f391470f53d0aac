import { findCondition, isTrue, timeOf } from '../conditions/conditions.js';
import type { OwnerReference } from '../kube/types.js';
import { CONTROLLER_NAME, type Workload } from './workload.js';

/** Only a `reserved` Workload may get a verdict or hold Slices. */
export type Stage = 'deleted' | 'finished' | 'deactivated' | 'evicted' | 'queued' | 'reserved';

/** `status.admission` outlives a Workload's claim to its nodes, so every other sign comes first. */
export function stageOf(workload: Workload): Stage {
  const conditions = workload.status?.conditions;
  if (workload.metadata.deletionTimestamp) return 'deleted';
  if (isTrue(conditions, 'Finished')) return 'finished';
  if (workload.spec.active === false) return 'deactivated';
  if (!hasReservation(workload)) return 'queued';
  return isTrue(conditions, 'Evicted') ? 'evicted' : 'reserved';
}

/** It can never hold quota again, so even an old copy that says so is right. */
export function hasEnded(workload: Workload): boolean {
  const stage = stageOf(workload);
  return stage === 'deleted' || stage === 'finished';
}

export function hasReservation({ status }: Workload): boolean {
  return status?.admission !== undefined && isTrue(status.conditions, 'QuotaReserved');
}

export function isAdmitted(workload: Workload): boolean {
  return isTrue(workload.status?.conditions, 'Admitted');
}

export function reservedAt(workload: Workload): number {
  const reserved = findCondition(workload.status?.conditions, 'QuotaReserved');
  return timeOf(reserved?.lastTransitionTime) ?? timeOf(workload.metadata.creationTimestamp) ?? 0;
}

export function admittedAt(workload: Workload): number {
  const admitted = findCondition(workload.status?.conditions, 'Admitted');
  return Math.max(timeOf(admitted?.lastTransitionTime) ?? 0, reservedAt(workload));
}

export function priorityOf({ spec }: Workload): number {
  return spec.priority ?? 0;
}

export function hasFinalizer(workload: Workload): boolean {
  return workload.metadata.finalizers?.includes(CONTROLLER_NAME) ?? false;
}

/** The job behind a Workload. A LeaderWorkerSet is a plain owner, listed among its pods. */
export function jobOf(workload: Workload): OwnerReference | undefined {
  const owners = workload.metadata.ownerReferences ?? [];
  return (
    owners.find((owner) => owner.controller) ??
    owners.find(({ kind }) => kind !== 'Pod') ??
    owners[0]
  );
}

/** Kueue keeps the condition, as False, once the Workload has quota again. */
export function wasEverEvicted(workload: Workload): boolean {
  return findCondition(workload.status?.conditions, 'Evicted') !== undefined;
}
