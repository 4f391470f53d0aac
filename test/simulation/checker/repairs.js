import { hostsOf, isPlaced, isRunning, openRepairsOf, stateOf } from '../models/objects.js';
import { isForcing } from './dead-hosts.js';
import { MOST_FAILURES, sparesFor } from './evictions.js';
import { awaitsLabel, LONGEST_LABEL_WAIT_MS, SLACK_MS, wantedSlices } from './liveness.js';

const FIRST_LONG_PAUSE_MS = 60_000;

/** Invariants 16, 18 and 19, which are asked like those of safety.js. The ledger also checks 18 at each binding. */
export const REPAIR_SAFETY = [
  [16, onlyFailedReplicasAreTouched],
  [19, deadlinesStand],
];

export const REPAIR_LIVENESS = [
  [18, noNodeIsShared],
  [19, everyRepairEnds],
];

function onlyFailedReplicasAreTouched(change, world) {
  const { kind, name, before, after } = change;
  const { ledger, pods, policy } = world;
  if (isForcing(change, world)) return undefined;
  if (kind === 'pods') {
    const pod = pods.named(name);
    const reservation = pod && ledger.reservations.get(pod.workloadUid);
    // The pod may have succeeded, or its job been evicted, while the request was under way.
    if (!reservation || pod.placement !== pod.job.placements) return undefined;
    if (pod.job.editsRecord) return undefined;
    if (!pod.job.repairs) return 'deleted a pod of a job that does not repair';
    const isOnAssignment = reservation.wanted.some(({ hosts }) => hosts.includes(pod.host));
    return (
      isOnAssignment &&
      !reservation.damagedAt.has(pod.replica) &&
      'deleted a pod of a healthy replica'
    );
  }
  if (kind !== 'workloads' || !after) return undefined;
  const [from, to] = [before.spec.priority, after.spec.priority];
  if (from !== to && to !== 0 && !(to === 1 && policy.keepQueuePosition && isRunning(before)))
    return `changed the priority from ${from} to ${to}`;
  if (before.status.admission === after.status.admission) return undefined;
  const [old, moved] = [hostsOf(before), hostsOf(after)];
  const ranks = [...old.keys()].filter((rank) => old[rank] !== moved[rank]);
  if (ranks.length === 0) return undefined;
  const reservation = ledger.reservations.get(before.metadata.uid);
  if (!isPlaced(before) || !reservation.job.repairs || !policy.moveFailedSlices)
    return 'moved a replica that may not move';
  if (new Set(moved).size < moved.length) return 'moved two replicas to one host';
  const { job, damagedAt } = reservation;
  if (
    !job.editsRecord &&
    ranks.some((rank) => !damagedAt.has(Math.floor(rank / job.hostsPerSlice)))
  )
    return 'moved a healthy replica';
  const isCut = ledger
    .wantedBy(after, job)
    .some(({ isWhole, replica }) => !isWhole && reservation.wanted[replica].isWhole);
  return isCut && 'moved a replica to part of a partition';
}

function deadlinesStand({ kind, before, after }, { kueue }) {
  if (kind !== 'workloads' || !after || kueue.jobOf(after).editsRecord) return undefined;
  const [earlier, later] = [openRepairsOf(before), openRepairsOf(after)];
  const isExtended = later.some(({ hosts, startedAt }) =>
    earlier.some((was) => was.hosts === hosts && was.startedAt < startedAt),
  );
  return (
    isExtended &&
    isPlaced(before) &&
    JSON.parse(before.metadata.annotations['slicegate.dev/replicas']).reservedAt ===
      JSON.parse(after.metadata.annotations['slicegate.dev/replicas']).reservedAt &&
    'began a repair anew while it was under way'
  );
}

function noNodeIsShared(world) {
  const { ledger, server } = world;
  for (const { name, reservation, slices } of wantedSlices(world, () => true)) {
    for (const { wanted } of slices.filter((one) => !ledger.hasFinished(reservation, one.wanted))) {
      const rival = ledger.rivalsOn(wanted.hosts, reservation).find((other) => {
        const workload = server.get('workloads', other.name);
        return (
          stateOf(workload) === 'Ready' &&
          other.replacements.length === 0 &&
          !other.inheritsReady &&
          !other.job.editsRecord
        );
      });
      // A replica that waits for a spare has not let go of its nodes, but runs nothing there.
      const isMoving = [name, rival?.name].some((one) =>
        openRepairsOf(server.get('workloads', one)).some(({ step }) => step === 'WaitingForNodes'),
      );
      if (rival && !isMoving && reservation.replacements.length === 0)
        return `${name} and ${rival.name} both hold ${wanted.key}`;
    }
  }
}

function everyRepairEnds(world, now) {
  const { policy, ledger, fleet, server } = world;
  for (const { name, workload, reservation, slices } of wantedSlices(world, isRunning)) {
    const { job } = reservation;
    const repairs = openRepairsOf(workload);
    if (repairs.length === 0) continue;
    const mayRepair = job.repairs && policy.repairTimeoutMs > 0;
    if (!mayRepair && awaitsLabel(reservation, world, now)) continue;
    const limitOf = ({ isRestart }) =>
      isRestart ? policy.activationTimeoutMs : policy.repairTimeoutMs;
    const late = repairs.filter((repair) => now > repair.startedAt + limitOf(repair) + SLACK_MS);
    const dispensable =
      policy.repairTimeoutMs > 0 ? job.replicas - (job.minReplicas ?? job.replicas) : 0;
    if (late.length > dispensable) return `${name} is being repaired past the deadline`;
    if (awaitsOrder(reservation, repairs, world)) continue;

    const isPausing = repairs.some(
      (repair) => now < repair.failedAt + pauseOf(repair, job, policy) + SLACK_MS,
    );
    for (const { wanted, slice } of slices) {
      if (slice || ledger.hasFinished(reservation, wanted)) continue;
      const isFit = wanted.hosts.every((host) => fleet.isFit(server.get('nodes', host)));
      if (isFit && !isPausing && wanted.isWhole && ledger.slicesOn(wanted.hosts).length === 0)
        return `${name} gets no new Slice on ${wanted.key}, though nothing is in the way`;
      const mayMove =
        !isFit &&
        policy.moveFailedSlices &&
        job.repairs &&
        fleet.partitions[job.shape] &&
        repairs.every(({ suspects }) => suspects.length === 0) &&
        !wanted.hosts.some((host) => ledger.isLost(host));
      const [spare] = mayMove ? sparesFor(reservation, world) : [];
      if (spare) return `${name} waits for ${wanted.key}, though ${spare} is free`;
    }
  }
}

/** How long after its last failure a replica's own partitions are left alone. */
function pauseOf({ failures, blamed }, { wasBlamed }, { retryDelayMs }) {
  if (failures > MOST_FAILURES) return FIRST_LONG_PAUSE_MS * 2 ** (failures - MOST_FAILURES - 1);
  if (blamed && wasBlamed) return LONGEST_LABEL_WAIT_MS;
  return failures > 1 ? retryDelayMs : 0;
}

/**
 * Where several replicas can have vacant hosts, Kueue would mix up their pods. A repair then waits
 * for the terminating ones.
 */
function awaitsOrder(reservation, repairs, { pods, ledger }) {
  const { job, name, wanted } = reservation;
  const isCrowded =
    repairs.length > 1 ||
    job.minReplicas ||
    wanted.some((one) => ledger.hasFinished(reservation, one));
  if (!job.needsRanks || !isCrowded) return false;
  return pods.countedFor(name).some(({ isStopping }) => isStopping);
}
