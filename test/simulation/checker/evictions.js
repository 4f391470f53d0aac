import {
  holds,
  hostsOf,
  healthOf,
  idleSinceOf,
  isForeign,
  isPlaced,
  isRunning,
  isSuspect,
  isTainted,
  openRepairsOf,
  taintEndOf,
} from '../models/objects.js';
import { freeHosts } from '../models/scheduler.js';
import { SLACK_MS, wantedSlices } from './liveness.js';
import { moveIn } from './safety.js';

/** When a job that asks for repair may be evicted, and when it must be. Asked like safety.js. */
export const EVICTION_SAFETY = [
  [27, elasticJobsRunOn],
  [17, repairComesBeforeEviction],
];

export const EVICTION_LIVENESS = [[29, repairIsNoSlowerThanEviction]];

export const MOST_FAILURES = 3;
/** A replica waits at least this long for its own nodes, and at most that long. */
const SHORTEST_WAIT_MS = 30_000;
const LONGEST_WAIT_MS = 60_000;

/**
 * The reasons for which a repair may be given up, as docs/concepts/guarantees.md lists them. Each is a state
 * of one replica that has lost its Slice, and excuses nothing once that state has passed.
 */
const DEAD_ENDS = {
  'repair is off': (_, { policy }) => policy.repairTimeoutMs === 0,
  'the deadline has passed': ({ damagedAt }, { policy, clock }) =>
    clock.now() >= damagedAt + policy.repairTimeoutMs,
  'it keeps failing': ({ reservation, wanted }) =>
    reservation.failures.get(wanted.replica) > MOST_FAILURES,
  'its nodes are lost, and no spare is free': (replica, world) =>
    replica.isStranded && staysUnusable(replica, world),
  'an eviction is quicker': ({ isStranded, reservation, damagedAt }, world) =>
    isStranded &&
    world.clock.now() >= damagedAt + SHORTEST_WAIT_MS &&
    (world.network.isLagging() ||
      hasRoom(
        reservation.job,
        [...freeHosts(world, reservation.uid), ...hostsBeingFreed(world)],
        world,
      )),
  'a watch lags, which can hide a free spare': (replica, world) =>
    replica.isBlocked &&
    world.network.isLagging() &&
    (staysUnusable(replica, world) || world.clock.now() >= replica.damagedAt + SHORTEST_WAIT_MS),
};
/** The replica's own nodes and Slice are read live. The rest of the fleet is not, so these may rest on a watch that lags. */
const FROM_CACHES = ['its nodes are lost, and no spare is free', 'an eviction is quicker'];
/** A job that has enough replicas left does not mind these. */
const OF_ONE_REPLICA = [
  ...Object.keys(DEAD_ENDS).filter((reason) => reason !== 'repair is off'),
  'a pod of a sound replica cannot start',
  "a Slice's health is unknown",
];

/** Notes which dead ends a replica is in, as that state ends. */
export function enterDeadEnds(reservation, wanted, world) {
  const now = world.clock.now();
  const replica = {
    reservation,
    wanted,
    damagedAt: reservation.damagedAt.get(wanted.replica),
    isBlocked: isBlocked(reservation, wanted, world),
    isStranded: isStranded(reservation, wanted, world),
  };
  if (replica.isBlocked) reservation.lastBlockedAt = now;
  if (!replica.isStranded) reservation.hadSiteAt.set(wanted.replica, now);
  for (const reason in DEAD_ENDS)
    if (DEAD_ENDS[reason](replica, world)) reservation.excusedAt.set(reason, now);
}

function blockedPartitions(reservation, { hosts }, { fleet, server, ledger }) {
  const isUnusable = (part) =>
    part.some((host) => !fleet.isFit(server.get('nodes', host))) ||
    ledger.slicesOn(part).some(isForeign);
  return fleet
    .partitionsFor(reservation.job.shape)
    .filter((part) => hosts.includes(part[0]) && isUnusable(part));
}

function isBlocked(reservation, wanted, world) {
  return (
    healthOf(world.ledger.sliceFor(reservation, wanted)) !== 'ready' &&
    blockedPartitions(reservation, wanted, world).length > 0
  );
}

/** Its own nodes cannot have the Slice, and there are not enough spares for all who need one. */
function isStranded(reservation, wanted, world) {
  if (!isBlocked(reservation, wanted, world)) return false;
  // Only a Node of its own tells in which block the replica must stay.
  const hasNode = wanted.hosts.some((host) => world.server.get('nodes', host));
  if (!world.policy.moveFailedSlices || !hasNode) return true;
  const needed = reservation.wanted
    .filter(({ replica }) => reservation.damagedAt.has(replica))
    .flatMap((one) => blockedPartitions(reservation, one, world));
  return sparesFor(reservation, world).length < needed.length;
}

function staysUnusable({ wanted, damagedAt }, { server, ledger, policy }) {
  const outlastsRepair = (node) =>
    isTainted(node) && (isSuspect(node) || taintEndOf(node) > damagedAt + policy.repairTimeoutMs);
  return (
    wanted.hosts.some(
      (host) => !server.get('nodes', host) || outlastsRepair(server.get('nodes', host)),
    ) || ledger.slicesOn(wanted.hosts).some(isForeign)
  );
}

/** The partitions that nobody has, wants or is leaving. */
export function sparesFor(reservation, world) {
  const { server, fleet, ledger, pods } = world;
  const assigned = server
    .list('workloads')
    .filter((one) => !holds(one, 'Finished'))
    .flatMap(hostsOf);
  const free = freeHosts(world).filter((host) => !assigned.includes(host));
  return fleet
    .partitionsFor(reservation.job.shape)
    .filter(
      (hosts) =>
        hosts.every((host) => free.includes(host)) &&
        pods.on(hosts).length === 0 &&
        ledger.slicesOn(hosts).every((one) => idleSinceOf(one) && healthOf(one) !== 'deleted') &&
        ledger.rivalsOn(hosts, reservation).length === 0,
    );
}

/** Kueue is about to take the quota of an evicted job whose pods have gone. */
function hostsBeingFreed({ server, pods, fleet }) {
  return server
    .list('workloads')
    .filter((workload) => !isPlaced(workload))
    .flatMap(hostsOf)
    .filter((host) => fleet.isFit(server.get('nodes', host)) && pods.on([host]).length === 0)
    .filter((host) => !server.list('workloads').filter(isPlaced).flatMap(hostsOf).includes(host));
}

function hasRoom(job, hosts, { fleet }) {
  const whole = fleet
    .partitionsFor(job.shape)
    .filter((part) => part.every((at) => hosts.includes(at)));
  return whole.flat().length >= job.pods;
}

/** The excuses for this write, if it evicts a running job that asks for repair. */
function excusesFor(change, { ledger, network }) {
  const reservation = ledger.reservations.get(change.before?.metadata.uid);
  if (moveIn(change)?.to !== 'Retry' || !reservation?.job.repairs || !isRunning(change.before))
    return undefined;
  if (reservation.inheritsReady || reservation.job.editsRecord) return undefined;
  const present = [...reservation.excusedAt]
    .filter(
      ([reason, at]) =>
        network.mayBeInFlight(at) ||
        (FROM_CACHES.includes(reason) &&
          network.mayBeUnseen(at) &&
          network.mayBeInFlight(reservation.lastBlockedAt)),
    )
    .map(([reason]) => reason);
  return { reservation, excuses: [...present, ...reservation.setbacks] };
}

function repairComesBeforeEviction(change, world) {
  const { excuses } = excusesFor(change, world) ?? {};
  if (excuses?.length === 1) world.coverage.add(`excuse: ${excuses[0]}`);
  return excuses?.length === 0 && 'evicted a job whose Slice could have been repaired';
}

function elasticJobsRunOn(change, world) {
  const { reservation, excuses } = excusesFor(change, world) ?? {};
  if (!reservation?.job.minReplicas || world.network.mayBeInFlight(reservation.lastTooFewAt))
    return undefined;
  return (
    excuses.every((reason) => OF_ONE_REPLICA.includes(reason)) &&
    'evicted a job that still ran its least number of replicas'
  );
}

/** The replicas whose pods all run on a Slice that is ready. */
export function runningReplicas(reservation, { ledger, pods, hosts }) {
  return reservation.wanted.filter((wanted) => {
    const slice = ledger.sliceFor(reservation, wanted);
    const runs = ({ sliceUid, isStopping, host, workloadUid }) =>
      workloadUid === reservation.uid &&
      sliceUid === slice.metadata.uid &&
      !isStopping &&
      !hosts.isDead(host);
    return (
      healthOf(slice) === 'ready' &&
      pods.on(wanted.hosts).filter(runs).length === wanted.hosts.length
    );
  });
}

function repairIsNoSlowerThanEviction(world, now) {
  const { ledger, pods, network } = world;
  for (const { name, workload, reservation, slices } of wantedSlices(world, isRunning)) {
    const { job, uid, damagedAt, hadSiteAt } = reservation;
    if (openRepairsOf(workload).length === 0 || !holds(workload, 'Admitted')) continue;
    if (job.sort !== 'tpu' || !job.repairs) continue;
    const mayRun = ({ health, wanted, slice }) =>
      health === 'ready' ||
      (health === 'unknown' &&
        ledger.factsOf(slice).formedAt &&
        !ledger.hasFinished(reservation, wanted));
    if (job.minReplicas && slices.some(mayRun)) continue;
    // No label says since when it has been there, so the minute runs from when it could be seen.
    const nodelessSince = ({ replica }) =>
      Math.max(hadSiteAt.get(replica) ?? damagedAt.get(replica), network.disturbedUntil);
    const overdue = slices.find(
      ({ wanted, health }) =>
        health === 'deleted' &&
        !ledger.hasFinished(reservation, wanted) &&
        now > nodelessSince(wanted) + LONGEST_WAIT_MS + SLACK_MS &&
        isStranded(reservation, wanted, world),
    );
    if (!overdue) continue;
    const own = hostsOf(workload);
    const clear = freeHosts(world, uid).filter(
      (host) =>
        own.includes(host) ||
        (pods.on([host]).length === 0 && ledger.slicesOn([host]).every(idleSinceOf)),
    );
    // Nothing shows whether this Kueue frees the hosts of another job's finished replica.
    const listed = world.server.list('workloads').filter(isPlaced).flatMap(hostsOf);
    const usable = clear.filter(
      (host) =>
        (own.includes(host) || !listed.includes(host)) &&
        ledger.rivalsOn([host], reservation).length === 0 &&
        !ledger.slicesOn([host]).some(isForeign),
    );
    if (hasRoom(job, usable, world))
      return `${name} still waits for ${overdue.wanted.key}, though an eviction would place it`;
  }
}
