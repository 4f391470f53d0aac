import {
  conditionOf,
  entryOf,
  hasOurFinalizer,
  healthOf,
  holds,
  isForeign,
  isPlaced,
  isRunning,
  isTainted,
  OUR_CHECK,
  ownerNameOf,
  ownerUidOf,
  stateOf,
} from '../models/objects.js';
import { changesOthersFields, differsBeyondTimestamps } from './own-fields.js';

/**
 * Invariants 1 to 7, each a function of one stored write of the controller's that returns what is
 * wrong with it. The ledger is as it was before the write. `MemoryApi.send` checks the eighth.
 */
export const SAFETY = [
  [1, readyOnlyOnReadySlices],
  [2, onlyAllowedMoves],
  [3, finalizerCoversSlices],
  [4, noOverlap],
  [5, noSliceTakenFromPods],
  [6, onlyOwnFields],
  [7, failureHasCause],
];

/** The check's change of state in this write, if there is one. */
export function moveIn({ kind, before, after }) {
  if (kind !== 'workloads' || !after) return undefined;
  const [from, to] = [stateOf(before), stateOf(after)];
  return from === to ? undefined : { from, to };
}

function readyOnlyOnReadySlices(change, { ledger, clock, network }) {
  const { before, after } = change;
  if (moveIn(change)?.to !== 'Ready' || holds(before, 'Admitted')) return;
  const reservation = ledger.reservations.get(before.metadata.uid);
  if (!reservation) return;
  const { job, wanted, seenReady } = reservation;
  if (job.sort === 'impossible') return 'Ready for a job that cannot work';
  if (reservation.lostBorrowed && !entryOf(after).podSetUpdates) return;
  // Nodes are not read live before Ready, so this holds only while their watch is current.
  const isWatchCurrent = network.disturbedUntil + 15_000 < clock.now();
  if (isWatchCurrent && reservation.lastFitAt + 1000 < clock.now())
    return 'Ready on a Node that cannot take its pods';
  const unready = wanted.find(({ key }) => !seenReady.has(key));
  if (unready) return `Ready, though it never had a ready Slice on ${unready.key}`;
  const selectors = (entryOf(after).podSetUpdates ?? []).map(
    ({ name, nodeSelector }) => `${name} ${nodeSelector['cloud.google.com/gke-tpu-topology']}`,
  );
  const needed = wanted.length > 0 ? job.podSets.map(({ name }) => `${name} ${job.shape}`) : [];
  if (selectors.join() !== needed.join()) return 'Ready with the wrong node selectors';
}

function onlyAllowedMoves(change) {
  const { before } = change;
  const { from, to } = moveIn(change) ?? {};
  if (!from) return;
  if (from === 'Ready' && to === 'Pending')
    return before.status.admission && 'moved Ready to Pending while quota is reserved';
  if (!isPlaced(before)) return `moved the check to ${to} on a Workload that has no placement`;
  if (to === 'Rejected' && conditionOf(change.after, 'TPUSliceFailure').reason === 'ReplicaSplit')
    return;
  if (from !== 'Pending' && !(from === 'Ready' && to === 'Retry')) return `moved ${from} to ${to}`;
  if (to === 'Rejected' && isRunning(before)) return 'rejected a running Workload';
}

function finalizerCoversSlices({ kind, before, after }, { server, kueue }) {
  if (kind === 'slices' && ownerUidOf(after) && ownerUidOf(after) !== ownerUidOf(before)) {
    const owner = server.get('workloads', ownerNameOf(after));
    const isCovered = owner?.metadata.uid === ownerUidOf(after) && hasOurFinalizer(owner);
    if (!isCovered && !kueue.jobs.get(ownerUidOf(after)).wasForcedOut)
      return 'gave a Slice to a Workload that has no finalizer';
  }
  if (kind === 'workloads' && hasOurFinalizer(before) && !hasOurFinalizer(after)) {
    const left = server
      .list('slices')
      .find((slice) => ownerUidOf(slice) === before.metadata.uid && healthOf(slice) !== 'deleted');
    return left && `took the finalizer off while the Workload holds ${left.metadata.name}`;
  }
}

function noOverlap({ kind, before, after }, { server, fleet }) {
  if (kind !== 'slices' || !after) return;
  if (before) {
    const [from, to] = [ownerUidOf(before), ownerUidOf(after)];
    return from && to && from !== to && 'gave away a Slice that another Workload holds';
  }
  const hosts = fleet.hostsUnder(after);
  const other = server
    .list('slices')
    .find((slice) => slice !== after && fleet.hostsUnder(slice).some((at) => hosts.includes(at)));
  return other && `created a Slice on nodes of ${other.metadata.name}`;
}

function noSliceTakenFromPods(
  { kind, before, after },
  { ledger, pods, clock, policy, network, kueue },
) {
  if (kind !== 'slices' || !['ready', 'unknown'].includes(healthOf(before))) return;
  const isDeleted = healthOf(after) === 'deleted';
  if (!isDeleted && ownerUidOf(before) === ownerUidOf(after)) return;
  const facts = ledger.factsOf(before);
  // A restart can overtake the release of a finished replica's Slice, which is then formed again.
  if (network.mayBeInFlight(facts.lastReleasableAt)) return;
  if (kueue.jobs.get(ownerUidOf(before))?.editsRecord) return;
  if (facts.isNeeded) return 'took a Slice from a running Workload';
  const hasDrained = isDeleted && clock.now() >= facts.lastNeededAt + policy.drainTimeoutMs;
  const pod = facts.pods.find(
    (bound) =>
      pods.live.includes(bound) &&
      (isDeleted || bound.workloadUid !== ownerUidOf(after)) &&
      !(
        bound.job.repairs &&
        ledger.reservations.get(bound.workloadUid)?.damagedAt.has(bound.replica)
      ),
  );
  if (pod && !hasDrained)
    return `${isDeleted ? 'deleted' : 'handed on'} a healthy Slice under pod ${pod.name}`;
}

function onlyOwnFields({ kind, name, before, after, write }, { server, fleet, policy }) {
  if (kind === 'slices' && before && isForeign(before)) return 'touched a foreign Slice';
  if (kind === 'admissionchecks' && name !== OUR_CHECK) return "wrote another controller's check";
  if (write !== 'patch') return;
  if (!after) {
    return before.metadata.finalizers.length > 1 && "took another controller's finalizer off";
  }
  if (changesOthersFields(kind, before, after)) return 'changed a field that is not ours';
  if (!differsBeyondTimestamps(before, after)) return 'changed nothing but a timestamp';
  if (kind === 'nodes' && isTainted(after) && !isTainted(before)) {
    if (policy.quarantineAfter + policy.quarantineAfterRunFailures === 0)
      return 'tainted a node with quarantine off';
    if (server.list('nodes').filter(isTainted).length > fleet.nodes / 2)
      return 'tainted more than half of the fleet';
  }
}

export function failureHasCause(change, { ledger, policy }) {
  const { before, after } = change;
  const to = moveIn(change)?.to;
  const reservation = ledger.reservations.get(before?.metadata.uid);
  if ((to !== 'Retry' && to !== 'Rejected') || !reservation || reservation.job.editsRecord) return;
  const { reason, message } = conditionOf(after, 'TPUSliceFailure') ?? {};
  const { job, causes } = reservation;
  if (job.sort === 'impossible') return to !== 'Rejected' && 'Retry for a job that cannot work';
  if (reason === 'ReplicaSplit') {
    if (!causes.has('split')) return `${to} for a split, though the pods are in order`;
    return to === 'Rejected' && job.placements < 2 && 'Rejected at the first split';
  }
  if (
    !(isRunning(before) ? ['lost a Slice', 'stuck pod'] : [reason]).some((cause) =>
      causes.has(cause),
    )
  )
    return `${to} (${reason}: ${message}), though nothing of the kind happened in this reservation`;
  const isGivenUp = policy.maxRetries > 0 && entryOf(before).retryCount >= policy.maxRetries;
  if (to === 'Rejected' && !isGivenUp) return 'Rejected with retries left';
}
