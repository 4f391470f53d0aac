import {
  conditionOf,
  holds,
  isRunning,
  notReadySince,
  openRepairsOf,
  stateOf,
} from '../models/objects.js';
import { awaitsLabel, SLACK_MS, wantedSlices } from './liveness.js';
import { moveIn } from './safety.js';

/** Invariants 24 and 25, which are asked like those of safety.js. The ledger checks 26 as a pod exits. */
export const POD_SAFETY = [
  [24, readyAwaitsEarlierPods],
  [25, onlyLastingSplitsAreRejected],
];

/** Invariants 14 and 15, which are asked like those of liveness.js. */
export const POD_LIVENESS = [
  [14, finishedReplicasHoldNothing],
  [15, runningJobsCanTrain],
];

function readyAwaitsEarlierPods(change, { ledger, network }) {
  if (moveIn(change)?.to !== 'Ready' || holds(change.before, 'Admitted')) return undefined;
  const reservation = ledger.reservations.get(change.before.metadata.uid);
  if (!reservation || reservation.wanted.length === 0) return undefined;
  // Pods are read live only after an eviction, so those of a deleted namesake may not be seen yet.
  const mayBeUnseen = ({ workloadUid, stoppedAt }) =>
    workloadUid === reservation.uid
      ? stoppedAt > reservation.since
      : network.mayBeUnseen(stoppedAt) || network.mayBeInFlight(stoppedAt);
  const pod = ledger.harmfulPods(reservation).find((one) => !mayBeUnseen(one));
  return pod && `Ready, though pod ${pod.name} of an earlier attempt is still on ${pod.host}`;
}

function onlyLastingSplitsAreRejected(change, { kueue }) {
  if (moveIn(change)?.to !== 'Rejected') return undefined;
  const { placements, splits, editsRecord } = kueue.jobOf(change.after);
  const isForSplit = conditionOf(change.after, 'TPUSliceFailure').reason === 'ReplicaSplit';
  return (
    isForSplit &&
    placements > splits &&
    !editsRecord &&
    'Rejected for a split that earlier pods caused'
  );
}

function finishedReplicasHoldNothing(world) {
  for (const { name, slices, reservation } of wantedSlices(world, isRunning)) {
    const { job, since, replacements, inheritsReady } = reservation;
    const hasOtherWork = slices.some(
      ({ wanted }) => !world.ledger.hasFinished(reservation, wanted),
    );
    if (!hasOtherWork || inheritsReady || replacements.length > 0) continue;
    const placedAt = reservation.movedAt ?? since;
    for (const { wanted, slice, health } of slices) {
      // Kueue can send a new pod to where that of another rank has succeeded.
      if (world.ledger.hasNewPods(reservation, wanted)) continue;
      // The pods must still be there to tell, and must have succeeded under this very assignment.
      const shows = ({ isPruned, succeededAt, host }) =>
        !isPruned && succeededAt > placedAt + 1000 && wanted.hosts.includes(host);
      const isFree = health !== 'deleted' && !world.ledger.hasPods(slice);
      if (isFree && world.pods.finished(job, wanted.replica)?.every(shows))
        return `${name} holds a Slice on ${wanted.key}, though that replica has finished`;
    }
  }
}

function runningJobsCanTrain(world, now) {
  const { pods, server, fleet, policy } = world;
  for (const { name, slices, reservation, workload } of wantedSlices(world, isRunning)) {
    const { job, uid, replacements, inheritsReady } = reservation;
    if (stateOf(workload) !== 'Ready' || openRepairsOf(workload).length > 0) continue;
    if (replacements.length > 0 || inheritsReady) continue;
    if (awaitsLabel(reservation, world, now)) continue;
    const own = pods.of(uid).filter(({ isStopping, host }) => host && !isStopping);
    if (pods.hasSplit(uid)) return `${name} runs with a split replica`;

    for (const pod of own) {
      const { slice } = slices.find(({ wanted }) => wanted.hosts.includes(pod.host)) ?? {};
      if (!slice) return `pod ${pod.name} is left on ${pod.host}, where its job has no Slice`;
      if (pod.sliceUid) {
        if (pod.sliceUid !== slice.metadata.uid)
          return `pod ${pod.name} hangs on a Slice that is gone`;
        continue;
      }
      const node = server.get('nodes', pod.host);
      const formedAt = Date.parse(conditionOf(slice, 'Ready').lastTransitionTime);
      // A Node does not say since when it is unusable, so the grace runs from the stored notice.
      const notice = conditionOf(workload, 'TPUSlicePodsMissing');
      const noticedAt = notice?.status === 'True' ? Date.parse(notice.lastTransitionTime) : 0;
      const deadline = Math.max(
        Math.max(pod.createdAt, formedAt, noticedAt) + policy.podStartGraceMs,
        (node && notReadySince(node) + 30_000) || 0,
      );
      if (!fleet.takes(node, job) && now > deadline + SLACK_MS)
        return `pod ${pod.name} waits for ever for ${pod.host}`;
    }
  }
}
