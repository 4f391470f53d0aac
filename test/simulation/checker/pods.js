import {
  conditionOf,
  isRunning,
  notReadySince,
  openRepairsOf,
  stateOf,
} from '../models/objects.js';
import { SLACK_MS, wantedSlices } from './liveness.js';

/** Invariants 14 and 15, which are asked like those of liveness.js. */
export const POD_LIVENESS = [
  [14, finishedReplicasHoldNothing],
  [15, runningJobsCanTrain],
];

function finishedReplicasHoldNothing(world) {
  for (const { name, slices, reservation } of wantedSlices(world, isRunning)) {
    const { job, since, replacements, inheritsReady } = reservation;
    const hasOtherWork = slices.some(
      ({ wanted }) => !world.ledger.hasFinished(reservation, wanted),
    );
    if (!hasOtherWork || replacements.length > 0 || inheritsReady || reservation.beforeMove)
      continue;
    for (const { wanted, slice, health } of slices) {
      // The pods must still be there to tell, and must have succeeded in this very reservation.
      const shows = ({ isPruned, succeededAt }) => !isPruned && succeededAt > since + 1000;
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
    const own = pods.of(uid).filter(({ isStopping }) => !isStopping);
    const slicesUnder = (replica) =>
      slices.filter(({ wanted }) =>
        own.some((pod) => pod.replica === replica && wanted.hosts.includes(pod.host)),
      );
    if (own.some(({ replica }) => slicesUnder(replica).length > 1))
      return `${name} runs with a split replica`;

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
      const deadline = Math.max(
        Math.max(pod.createdAt, formedAt) + policy.podStartGraceMs,
        (node && notReadySince(node) + 30_000) || 0,
      );
      if (!fleet.takes(node, job) && now > deadline + SLACK_MS)
        return `pod ${pod.name} waits for ever for ${pod.host}`;
    }
  }
}
