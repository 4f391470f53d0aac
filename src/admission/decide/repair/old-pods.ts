import { timeOf } from '../../../conditions/conditions.js';
import { isTerminating, readyCondition } from '../../../slice/phase.js';
import type { Slice } from '../../../slice/slice.js';
import { isBound, type Pod } from '../../../workload/pod.js';
import { describeTerminating } from '../dead-host.js';
import { hasMoved, type Repair } from '../replicas/record.js';
import { isLive } from '../replicas/replica-pods.js';
import { sizeOf } from '../replicas/replica.js';
import type { RepairState } from './state.js';
import type { Transition, TransitionInput } from './transition-types.js';

// The steps that rid a replica of the pods which ran on its lost Slice. Several states take them.

export const AWAITS_TURN = "another replica's pods are being replaced first";

/** What a crowded pod set must wait for before a move or a create. Undefined when nothing is left. */
export function settle(
  repair: Repair,
  state: RepairState,
  input: TransitionInput,
  isWarm = false,
): Transition | undefined {
  const { order } = input;
  // New pods would be scheduled on the old Slice for as long as its node labels last.
  if (state.replica.slices.length > 0) return { repair };
  if (repair.awaitedPods === undefined || (!isWarm && hasOldPods(state, input)))
    return stopPods(repair, state, input);
  if (order.isSettled) return undefined;
  const { terminating } = order;
  const detail =
    terminating.length > 0
      ? describeTerminating(terminating, input.snapshot, input.policy)
      : 'its pods are being placed';
  return { repair, detail };
}

/** Deletes a Slice that still works, once the old ones among `pods` have had their grace to save. */
export function emptying(
  slice: Slice,
  pods: Pod[],
  repair: Repair,
  state: RepairState,
  input: TransitionInput,
): Transition {
  const { snapshot, policy } = input;
  const leaving = { ...repair, step: 'Dismantling' } as const;
  if (repair.awaitedPods === undefined) return stopPods(leaving, state, input);
  const stopping = pods.filter((pod) => isBound(pod) && isTerminating(pod));
  const givenUpAt = repair.failedAt + policy.drainTimeoutMs;
  if (stopping.length === 0 || snapshot.now >= givenUpAt)
    return { repair: leaving, changes: [{ kind: 'delete', slice, cause: 'vacated' }] };
  return {
    repair: leaving,
    detail: describeTerminating(stopping, snapshot, policy),
    wakeAt: givenUpAt,
  };
}

export function mustStopPods({ awaitedPods, isRestart }: Repair): boolean {
  return awaitedPods === undefined && !isRestart;
}

export function hasOldPods({ replica }: RepairState, { pods }: TransitionInput): boolean {
  return pods.of(replica).some((pod) => isLive(pod) && isBound(pod));
}

/**
 * No leader was there to stop the old pods, and the job has replaced them itself. Pods that only seem
 * to have started on the new Slice are worth a restart, but not the eviction that is due by now.
 */
export function hasRecoveredUnseen(
  { repair, replica, slice }: RepairState & { slice: Slice },
  { pods, snapshot, policy }: TransitionInput,
): boolean {
  if (snapshot.now < repair.startedAt + policy.repairTimeoutMs) return false;
  const formedAt = timeOf(readyCondition(slice)?.lastTransitionTime) ?? Infinity;
  const isNew = (pod: Pod): boolean => pod.createdAt! >= repair.failedAt && pod.since! >= formedAt;
  return pods.areReady(replica) && pods.of(replica).filter(isLive).every(isNew);
}

export function stopPods(repair: Repair, state: RepairState, input: TransitionInput): Transition {
  if (!input.order.takeTurn(state, 'stop')) return { repair, detail: AWAITS_TURN };
  const { pods } = input;
  const own = pods.of(state.replica).filter(({ state }) => state !== 'succeeded');
  const left = hasMoved(repair) ? pods.offAssignment() : [];
  const existing = [...own, ...left];
  // A terminating pod and its successor are one, and a pod that never existed is not waited for.
  const seen = Math.max(existing.filter(isLive).length, existing.filter(isBound).length);
  // Misplaced pods that were just deleted have no successors yet.
  const unfinished = sizeOf(state.replica) - (pods.of(state.replica).length - own.length);
  const count = repair.misplacements ? Math.max(seen, unfinished) : seen;
  return {
    repair,
    stop: {
      pods: own.filter((pod) => isLive(pod) && isBound(pod)),
      awaitedPods: Math.min(sizeOf(state.replica), count),
    },
    confirm: [{ kind: 'workload' }, { kind: 'own-pods' }],
  };
}
