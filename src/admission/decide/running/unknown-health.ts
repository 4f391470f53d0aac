import type { Policy } from '../../../config/policy.js';
import { readyCondition } from '../../../slice/phase.js';
import type { Slice } from '../../../slice/slice.js';
import { graceDeadline } from '../idle-pool.js';
import { deadlineAfter, earliest } from '../plan.js';
import { isLive, type ReplicaPods } from '../replicas/replica-pods.js';
import type { MatchedReplica } from '../replicas/slice-matches.js';

/** The cloud's probe now and then reports this of a Slice that works. */
export function isProbeGlitch(slice: Slice): boolean {
  const { status, reason } = readyCondition(slice) ?? {};
  return status === 'Unknown' && reason === 'ACTIVE';
}

/** The Slices of unknown health, each with the time at which it starts to count as failed. */
export function unknownHealthDeadlines(
  slices: Slice[],
  replicas: MatchedReplica[],
  pods: ReplicaPods,
  policy: Policy,
): Map<Slice, number> {
  const deadlines = new Map<Slice, number>();
  for (const slice of slices) {
    // A reason that is new to us is no cause for alarm while GKE calls the Slice ready.
    const { status, reason } = readyCondition(slice) ?? {};
    if (status === 'True' && reason !== 'SliceHealthProbeFailed') continue;
    const replica = isProbeGlitch(slice)
      ? replicas.find((one) => one.slices.includes(slice))
      : undefined;
    if (replica && pods.areReady(replica)) continue;
    // During a glitch, a pod that has only just stopped being ready gets time to come back.
    const podDeadlines = (replica ? pods.of(replica) : [])
      .filter((pod) => isLive(pod) && pod.state !== 'ready')
      .map(({ since }) => deadlineAfter(since!, policy.podStartGraceMs));
    deadlines.set(slice, Math.max(graceDeadline(slice, policy), earliest(podDeadlines) ?? 0));
  }
  return deadlines;
}
