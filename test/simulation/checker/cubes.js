import {
  healthOf,
  hostsOf,
  isPlaced,
  isProbe,
  isSuspect,
  isTainted,
  notReadySince,
  storedFailures,
  taintEndOf,
} from '../models/objects.js';
import { SLACK_MS } from './liveness.js';

/** Invariants 20 to 22, which are asked like those of safety.js. */
export const CUBE_SAFETY = [
  [20, probesAreConfined],
  [21, onlyCulpritsAreQuarantined],
  [22, historyLosesNothing],
];

export const CUBE_LIVENESS = [
  [20, everyProbeEnds],
  [22, historyIsCurrent],
];

/** What has happened on each host, for the invariants of this file. */
export class CubeLedger {
  /** Hosts against which there is evidence of any kind, however old. */
  incriminated = new Set();
  /** By host, the UIDs of the Slices that failed there. */
  failures = new Map();
  /** By host, the leader that last quarantined it, and when. */
  quarantines = new Map();

  constructor(world) {
    this.world = world;
  }

  /** Call for each change, after it was judged. */
  record({ kind, name, before, after, write }) {
    const { fleet, replicas, clock } = this.world;
    if (kind === 'nodes' && after) {
      if (fleet.healthOf(after) === 'UNHEALTHY' || notReadySince(after))
        this.incriminated.add(name);
      if (write && isQuarantined(after))
        this.quarantines.set(name, { leader: replicas.leader, at: clock.now() });
    }
    if (kind === 'slices' && before && this.hasFailed(before, after)) {
      const hosts = fleet.hostsUnder(before);
      for (const host of hosts) {
        this.failures.set(host, new Set(this.failures.get(host)).add(before.metadata.uid));
        if (before.spec.partitionIds.length === 1) this.incriminated.add(host);
      }
    }
  }

  hasFailed(before, after) {
    const health = healthOf(after);
    if (health === 'forming') return healthOf(before) !== 'forming';
    return ['failed', 'down'].includes(health) || this.hasTimedOut(before);
  }

  hasTimedOut(slice) {
    const { ledger, policy, clock } = this.world;
    const isOld = clock.now() >= ledger.factsOf(slice).createdAt + policy.activationTimeoutMs;
    return isOld && !['ready', 'deleted'].includes(healthOf(slice));
  }
}

const isQuarantined = (node) => isTainted(node) && !isSuspect(node);
const liveProbes = (server) =>
  server.list('slices').filter((slice) => isProbe(slice) && healthOf(slice) !== 'deleted');

function probesAreConfined(
  { kind, before, after },
  { server, fleet, pods, policy, network, clock },
) {
  if (kind === 'nodes' && isSuspect(after) && !isSuspect(before)) {
    const held = server.list('nodes').filter(isSuspect).length;
    return held > policy.maxProbes && `holds ${held} suspects at once`;
  }
  if (kind !== 'slices' || before || !isProbe(after)) return undefined;
  if (policy.maxProbes === 0) return 'probed, though probes are off';
  if (policy.quarantineAfter + policy.quarantineAfterRunFailures === 0)
    return 'probed, though quarantine is off';
  // Pods are not read live before a probe, so this holds only while their watch is current.
  const isWatchCurrent = network.disturbedUntil + 15_000 < clock.now();
  return isWatchCurrent && pods.on(fleet.hostsUnder(after)).length > 0 && 'probed under a pod';
}

function onlyCulpritsAreQuarantined({ kind, name, before, after }, world) {
  const { cubeLedger, ledger, policy } = world;
  if (kind !== 'nodes' || !isQuarantined(after) || isQuarantined(before)) return undefined;
  const longestMs = Math.max(policy.quarantineDurationMs, policy.maxQuarantineDurationMs);
  if (taintEndOf(after) > world.clock.now() + longestMs + SLACK_MS)
    return 'is quarantined for longer than the cap';
  if (policy.maxProbes === 0 || cubeLedger.incriminated.has(name)) return undefined;
  const isStuckAlone = ledger
    .slicesOn([name])
    .some((slice) => slice.spec.partitionIds.length === 1 && cubeLedger.hasTimedOut(slice));
  const isCommonToFailures =
    policy.quarantineAfterRunFailures > 0 && cubeLedger.failures.get(name)?.size > 1;
  return !isStuckAlone && !isCommonToFailures && 'is quarantined, though it never failed by itself';
}

function historyLosesNothing({ kind, before, after }, { clock, policy }) {
  if (kind !== 'configmaps') return undefined;
  const kept = storedFailures(after);
  if (new Set(kept.map(({ uid }) => uid)).size < kept.length) return 'counts a failure twice';
  const lost = storedFailures(before).find(
    ({ uid, at, partitions }) =>
      !kept.some((one) => one.uid === uid) &&
      at + policy.failureWindowMs > clock.now() &&
      kept.filter((one) => one.partitions.includes(partitions[0])).length < 20,
  );
  return lost && `forgot the failure of ${lost.slice}`;
}

function everyProbeEnds(world, now) {
  const { server, fleet, ledger, pods, policy } = world;
  const placed = server.list('workloads').filter(isPlaced).flatMap(hostsOf);
  for (const probe of liveProbes(server)) {
    const [host] = fleet.hostsUnder(probe);
    const { name } = probe.metadata;
    if (!isSuspect(server.get('nodes', host))) return `${name} probes a cube that is no suspect`;
    if (ledger.isLost(host)) continue;
    if (placed.includes(host)) return `${name} probes under a job`;
    if (['ready', 'failed'].includes(healthOf(probe))) return `the result of ${name} is ignored`;
    if (now > ledger.factsOf(probe).createdAt + policy.activationTimeoutMs + SLACK_MS)
      return `${name} probes past its deadline`;
  }
  for (const node of server.list('nodes').filter(isSuspect)) {
    const hosts = [node.metadata.name];
    const isBusy =
      placed.includes(hosts[0]) || [ledger.slicesOn(hosts), pods.on(hosts)].flat().length > 0;
    if (!isBusy && !ledger.isLost(hosts[0])) return `${hosts[0]} is held, and gets no probe`;
  }
}

function historyIsCurrent({ server, cubeLedger, replicas, policy, setup, fleet }, now) {
  if (!setup.storesHistory) return undefined;
  const failures = storedFailures(server.list('configmaps')[0]);
  if (failures.some(({ at }) => now > at + policy.failureWindowMs + SLACK_MS))
    return 'the history keeps a failure that has expired';
  for (const [host, { leader, at }] of cubeLedger.quarantines) {
    // A crash may lose the failure that was not stored yet.
    if (leader !== replicas.leader || now > at + policy.quarantineDurationMs) continue;
    const own = Object.keys(fleet.partitions).map((shape) => `${shape}/${fleet.idOf(host, shape)}`);
    if (!failures.some(({ partitions }) => partitions.some((key) => own.includes(key))))
      return `the history does not say why ${host} is quarantined`;
  }
}
