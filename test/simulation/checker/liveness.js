import {
  conditionOf,
  entryOf,
  hasOurFinalizer,
  healthOf,
  holds,
  idleSinceOf,
  isForeign,
  isOver,
  isPlaced,
  isProbe,
  isRunning,
  isTainted,
  notReadySince,
  openRepairsOf,
  OUR_CHECK,
  ownerUidOf,
  stateOf,
  taintEndOf,
} from '../models/objects.js';

/** Timestamps are cut to seconds, and acting on a deadline takes a few requests. */
export const SLACK_MS = 2500;

/**
 * Invariants 9 to 12, each a function that returns what the controller has left undone by `now`.
 * They are asked whenever the cluster has been calm, and not only at the end, or the timer of some
 * deadline would cover for a missed wake-up.
 */
export const LIVENESS = [
  [9, everyWaitHasCause],
  [10, lostSliceYieldsRetry],
  [11, nothingIsKept],
  [12, everyWaitEnds],
];

/** Not while it awaits its eviction, or lacks our check. */
const isOursToJudge = (workload) => ['Pending', 'Ready'].includes(stateOf(workload));

/** The placed Workloads that `filter` takes, each with its wanted Slices. */
export function wantedSlices({ ledger, server }, filter) {
  return [...ledger.reservations.values()].flatMap((reservation) => {
    const workload = server.get('workloads', reservation.name);
    if (!isOursToJudge(workload) || reservation.job.editsRecord || !filter(workload)) return [];
    const slices = reservation.wanted.map((wanted) => {
      const slice = ledger.sliceFor(reservation, wanted);
      return { wanted, slice, health: healthOf(slice), isUsable: ledger.isUsable(slice) };
    });
    return [{ reservation, workload, name: reservation.name, slices }];
  });
}

export const LONGEST_LABEL_WAIT_MS = 30_000;

/** GKE calls one of its Slices broken, and no Node shows yet where, so Kueue would go back there. */
export function awaitsLabel({ uid }, { ledger, server, fleet }, now) {
  const showsFault = (node) =>
    node && (notReadySince(node) || ['UNHEALTHY', 'INCOMPLETE'].includes(fleet.healthOf(node)));
  return server.list('slices').some((slice) => {
    if (healthOf(slice) !== 'failed' || ownerUidOf(slice) !== uid) return false;
    const { message, lastTransitionTime } = conditionOf(slice, 'Ready');
    return (
      message !== '' &&
      now <= Date.parse(lastTransitionTime) + LONGEST_LABEL_WAIT_MS + SLACK_MS &&
      !ledger.factsOf(slice).hosts.some((host) => showsFault(server.get('nodes', host)))
    );
  });
}

/** With no stored history, a new leader can taint these: their Slice has failed and awaits its label. */
export function hostsToTaintAgain(world) {
  const { setup, policy, ledger, clock, server } = world;
  if (!policy.taintFailedPartitions || setup.storesHistory) return [];
  return server
    .list('slices')
    .filter((slice) => healthOf(slice) === 'failed')
    .filter((slice) => awaitsLabel({ uid: ownerUidOf(slice) }, world, clock.now()))
    .flatMap((slice) => ledger.factsOf(slice).hosts)
    .filter((host) => server.get('nodes', host) && !isTainted(server.get('nodes', host)));
}

const isWaiting = (workload) => !isRunning(workload);

function everyWaitHasCause(world, now) {
  const { server, ledger } = world;
  if (!holds(server.get('admissionchecks', OUR_CHECK), 'Active')) return 'the check is not Active';
  const mayStay = (holder) =>
    isForeign(holder) ||
    healthOf(holder) === 'deleted' ||
    ledger.hasPods(holder) ||
    ledger.reservations.has(ownerUidOf(holder));
  for (const { name, slices, workload, reservation } of wantedSlices(world, isWaiting)) {
    if (awaitsLabel(reservation, world, now)) continue;
    const awaitsNode = slices.some(({ wanted }) =>
      wanted.hosts.some(
        (host) => server.get('nodes', host) && notReadySince(server.get('nodes', host)),
      ),
    );
    const awaitsPods = ledger.harmfulPods(reservation).length > 0;
    if (!awaitsNode && !awaitsPods && slices.every(({ isUsable }) => isUsable))
      return `${name} waits for nothing`;
    if (['', 'Reset'].includes(entryOf(workload).message))
      return `${name} is not told why it waits`;
    for (const { wanted, health } of slices) {
      if (health === 'failed' || ledger.nodeFaults(wanted, now - SLACK_MS).length > 0)
        return `${name} waits on ${wanted.key}, where it cannot run`;
      if (health === 'deleted' && !ledger.slicesOn(wanted.hosts).some(mayStay))
        return `${name} gets no Slice on ${wanted.key}, though nothing is in the way`;
    }
  }
}

function lostSliceYieldsRetry(world, now) {
  for (const { name, slices, reservation, workload } of wantedSlices(world, isRunning)) {
    if (awaitsLabel(reservation, world, now)) continue;
    // Only its labels tell whether a replacement is outside the Slices or a new node within one.
    if (reservation.replacements.some((host) => world.ledger.isLost(host))) continue;
    for (const { wanted, slice, health } of slices) {
      if (health === 'ready' || world.ledger.hasFinished(reservation, wanted)) continue;
      const mayRepair = reservation.job.repairs || reservation.restarts.has(wanted.replica);
      if (mayRepair && openRepairsOf(workload).length > 0) continue;
      const since = health === 'unknown' && conditionOf(slice, 'Ready').lastTransitionTime;
      if (!since || now > Date.parse(since) + world.policy.unknownHealthGraceMs + SLACK_MS)
        return `${name} still runs, though its Slice on ${wanted.key} is ${health}`;
    }
  }
}

function nothingIsKept(world, now) {
  const { server, policy } = world;
  const slices = server.list('slices').filter((slice) => healthOf(slice) !== 'deleted');
  const kept = slices.find((slice) => isOverdue(slice, world, now));
  if (kept) return `${kept.metadata.name} is ${healthOf(kept)}, and still there for no one`;
  for (const workload of server.list('workloads')) {
    const { name, uid, annotations } = workload.metadata;
    if (!policy.reportAnnotations && annotations?.['slicegate.dev/update-revision'])
      return `${name} keeps our annotations, though they are turned off`;
    const awaitsQuota = isPlaced(workload)
      ? stateOf(workload) === 'Retry'
      : !isOver(workload) && workload.spec.active;
    if (
      workload.spec.priority !== 0 &&
      !(awaitsQuota && policy.keepQueuePosition) &&
      !workload.metadata.deletionTimestamp
    )
      return `${name} keeps its raised priority`;
    if (isPlaced(workload)) continue;
    if (annotations?.['slicegate.dev/replicas'] && !workload.metadata.deletionTimestamp)
      return `${name} keeps the record of its replicas`;
    if (hasOurFinalizer(workload) && !slices.some((slice) => ownerUidOf(slice) === uid))
      return `${name} keeps the finalizer with no Slice`;
    if (!isOver(workload) && !workload.status.admission && stateOf(workload) === 'Ready')
      return `${name} stays Ready with no quota`;
  }
  for (const node of server.list('nodes').filter(isTainted)) {
    const until = taintEndOf(node);
    if (
      policy.quarantineAfter + policy.quarantineAfterRunFailures === 0 ||
      !(now <= until + SLACK_MS)
    )
      return `${node.metadata.name} stays in quarantine`;
  }
}

function isOverdue(slice, world, now) {
  const { ledger, policy, server } = world;
  const facts = ledger.factsOf(slice);
  const reservation = ledger.reservations.get(ownerUidOf(slice));
  const isOnHold = reservation && !isOursToJudge(server.get('workloads', reservation.name));
  const isWanted = reservation?.wanted.some(({ key }) => key === facts.hosts.join());
  if (reservation?.replacements.some((host) => ledger.isLost(host))) return false;
  const isReassigned = reservation?.replacements.length > 0 || reservation?.inheritsReady;
  const mayAwaitLabel = reservation && (healthOf(slice) === 'failed' || isReassigned);
  if (mayAwaitLabel && awaitsLabel(reservation, world, now)) return false;
  if (isForeign(slice) || isProbe(slice) || isWanted || isOnHold) return false;
  if (['failed', 'down'].includes(healthOf(slice))) return true;
  const idleUntil = Date.parse(idleSinceOf(slice)) + policy.idleSliceTtlMs + SLACK_MS;
  if (policy.reuseSlices && now <= idleUntil) return false;
  if (!ledger.hasPods(slice)) return true;
  // The drain began no later than the first calm moment at which the Slice was found unwanted.
  facts.foundDrainingAt ??= now;
  return now > facts.foundDrainingAt + policy.drainTimeoutMs + SLACK_MS;
}

function everyWaitEnds(world, now) {
  for (const { name, reservation, slices } of wantedSlices(world, isWaiting)) {
    if (awaitsLabel(reservation, world, now)) continue;
    for (const { wanted, slice, isUsable } of slices) {
      if (isUsable) continue;
      if (now > world.ledger.deadlineOf(reservation, wanted, slice) + SLACK_MS)
        return `${name} is Pending past its deadline for ${wanted.key}`;
    }
  }
}
