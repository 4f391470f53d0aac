import type { Policy } from '../../../config/policy.js';
import { readyCondition } from '../../../slice/phase.js';
import type { Slice } from '../../../slice/slice.js';
import { graceDeadline } from '../idle-pool.js';
import { deadlineAfter, earliest, type Read } from '../plan.js';
import { isLive, type ReplicaPods } from '../replicas/replica-pods.js';
import type { MatchedReplica } from '../replicas/slice-matches.js';

/** The cloud's probe now and then reports this of a Slice that works. */
export function isHealthInDoubt(slice: Slice): boolean {
  const { status, reason } = readyCondition(slice) ?? {};
  return status === 'Unknown' && reason === 'ACTIVE';
}

/** The Slices of unknown health, each with the time at which it starts to count as failed. */
export function unknownHealthDeadlines(
  slices: Slice[],
  replicas: MatchedReplica[],
  pods: ReplicaPods,
  policy: Policy,
  noticedAt: number,
): Map<Slice, number> {
  const deadlines = new Map<Slice, number>();
  for (const slice of slices) {
    // A reason that is new to us is no cause for alarm while GKE calls the Slice ready.
    const { status, reason } = readyCondition(slice) ?? {};
    if (status === 'True' && reason !== 'SliceHealthProbeFailed') continue;
    const replica = isHealthInDoubt(slice)
      ? replicas.find((one) => one.slices.includes(slice))
      : undefined;
    if (replica && pods.areReady(replica)) continue;
    // During a glitch, a pod gets time to come back. One that crashed has left no time but our note.
    const unready = (replica ? pods.of(replica) : []).filter(
      (pod) => isLive(pod) && pod.state !== 'ready',
    );
    const troubledSince = earliest([noticedAt, ...unready.map(({ since }) => since)])!;
    const podDeadline = replica ? deadlineAfter(troubledSince, policy.podStartGraceMs) : 0;
    deadlines.set(slice, Math.max(graceDeadline(slice, policy), podDeadline));
  }
  return deadlines;
}

/** The live reads that show these Slices to be of unknown health still, and needed. */
export function unknownHealthEvidence(slices: Slice[]): Read[] {
  const names = slices.map(({ metadata }) => metadata.name);
  return [{ kind: 'slices', names }, { kind: 'own-pods' }];
}
