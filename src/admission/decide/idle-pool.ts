import { findCondition, timeOf } from '../../conditions/conditions.js';
import { idleSince, IN_USE_CONDITION, isIdle, ownerOf } from '../../slice/ownership.js';
import { createdAt, isBroken, isTerminating, phaseOf, readyCondition } from '../../slice/phase.js';
import type { Slice } from '../../slice/slice.js';
import { podsUsing } from './occupancy.js';
import { deadlineAfter, type DeleteCause } from './plan.js';
import type { Policy } from '../../config/policy.js';
import {
  formationDeadline,
  mustGo,
  releaseStep,
  type Step,
  type ClusterSnapshot,
} from './release.js';

export interface IdleStep extends Step {
  /** It failed within its time to form. An older Slice may have been ready before we began to watch. */
  failedEarly?: Slice;
}

/** The next step for a Slice as a member of the idle pool, whatever any Workload wants of it. */
export function decideIdleSlice(slice: Slice, snapshot: ClusterSnapshot): IdleStep {
  const { now, policy } = snapshot;
  if (isTerminating(slice)) return {};
  const mirrored = findCondition(slice.status?.conditions, IN_USE_CONDITION)?.status;
  if (!isIdle(slice)) {
    return ownerOf(slice) && mirrored === 'False'
      ? { change: { kind: 'mirror-use', slice, inUse: true } }
      : {};
  }
  if (!policy.reuseSlices) return retire(slice, 'reuse-off', snapshot);
  if (mustGo(slice, snapshot)) return retire(slice, 'vacated', snapshot);

  const since = idleSince(slice);
  const { at, cause } = endOfIdling(slice, since ?? now, policy);
  if (now >= at) return retire(slice, cause, snapshot);
  if (since === undefined) return { change: { kind: 'idle', slice } };
  return mirrored === 'False'
    ? { wakeAt: at }
    : { change: { kind: 'mirror-use', slice, inUse: false } };
}

/**
 * A job that selects a formed topology, and names no shape, can be placed on an idle Slice. The
 * drain timeout applies only once all of its pods have been told to stop.
 */
function retire(slice: Slice, cause: DeleteCause, snapshot: ClusterSnapshot): IdleStep {
  const isBorrowed = !isBroken(slice) && !podsUsing(snapshot.cluster, slice).every(isTerminating);
  if (isBorrowed) return {};
  const isEarly = snapshot.now < formationDeadline(slice, snapshot.policy);
  const step = releaseStep(slice, cause, snapshot);
  return isEarly && phaseOf(slice) === 'failed' ? { ...step, failedEarly: slice } : step;
}

function endOfIdling(
  slice: Slice,
  since: number,
  policy: Policy,
): { at: number; cause: DeleteCause } {
  const expiry = since + policy.idleSliceTtlMs;
  const givenUpAt = failsAt(slice, policy);
  return givenUpAt < expiry ? { at: givenUpAt, cause: 'failed' } : { at: expiry, cause: 'expired' };
}

function failsAt(slice: Slice, policy: Policy): number {
  if (isBroken(slice)) return 0;
  if (phaseOf(slice) === 'forming') return formationDeadline(slice, policy);
  return phaseOf(slice) === 'unknown' ? graceDeadline(slice, policy) : Infinity;
}

/** When a Slice of unknown health starts to count as failed. */
export function graceDeadline(slice: Slice, policy: Policy): number {
  const since = timeOf(readyCondition(slice)?.lastTransitionTime) ?? createdAt(slice);
  return deadlineAfter(since, policy.unknownHealthGraceMs);
}
