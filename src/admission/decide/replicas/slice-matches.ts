import { hostnameOf, partitionIdOf } from '../../../node/labels.js';
import { drainingSince, OWNER_HOSTS } from '../../../slice/ownership.js';
import { createdAt, isTerminating } from '../../../slice/phase.js';
import { partitionKey } from '../../../slice/shape.js';
import { hashOfSet, partitionsOfSlice, type Slice } from '../../../slice/slice.js';
import { assignedChips, type Demand, readDemands } from '../../../workload/demands.js';
import { hasFinalizer } from '../../../workload/lifecycle.js';
import { claimedDemandsOf } from '../borrowed.js';
import { nodesUnder } from '../occupancy.js';
import { knownHosts, recordOf } from './record.js';
import { type Replica, replicaOn, replicasOf } from './replica.js';
import type { ClusterIndex, WorkloadSnapshot } from '../snapshot.js';

/** What one replica of a running Workload stands on. */
interface Match {
  /** It is one Slice, unless something is wrong. */
  slices: Slice[];
  /** Its hosts whose labels put them in none of the Workload's Slices. */
  outsiders: string[];
  /** Its hosts that are in another Slice than the rest. */
  hostsOnOtherSlices: string[];
  /** The Workload has no Slice left that could be this replica's. */
  isMissing?: boolean;
}

const NO_MATCH: Match = { slices: [], outsiders: [], hostsOnOtherSlices: [], isMissing: true };

export type MatchedReplica = Replica & Match;

export interface SliceMatches {
  /** The demands that were given Slices. */
  demands: Demand[];
  replicas: MatchedReplica[];
  /** Slices that are taken to be in use because the pod sets are unreadable. */
  unexplained: Slice[];
  /** Slices of an earlier assignment. */
  surplus: Slice[];
}

/**
 * Matches a running Workload's Slices to its replicas, in three ways. The first is by the hosts
 * recorded on a Slice. The second, for Google's Slices or a changed assignment, is by Node labels.
 * The last is by count, so that a missing Node never costs a job its Slice.
 */
export function matchSlices(snapshot: WorkloadSnapshot): SliceMatches {
  const { workload, own, cluster } = snapshot;
  // The gate that was on when the job started may be off now.
  const read = readDemands(workload, { shapeFromSelector: true });
  const demands = [
    ...read.demands.filter((demand) => wasGivenSlices(demand, snapshot)),
    ...claimedDemandsOf(snapshot),
  ];
  if (workload.malformed || read.findings.length > 0)
    return { demands, replicas: [], unexplained: own, surplus: [] };

  // A replica that has finished or is being repaired may rightly have no Slice, so none is guessed.
  const known = knownHosts(recordOf(workload));
  const isExcused = ({ hosts }: Replica): boolean => known.has(hosts);
  const located = demands.flatMap((demand) => {
    const candidates = candidatesFor(demand, own);
    return replicasOrPlaceholders(demand, snapshot).map((replica) => ({
      ...replica,
      ...(byRecordedHosts(replica, candidates) ??
        (isExcused(replica) ? unmarkedUnder : byNodeLabels)(replica, candidates, cluster)),
    }));
  });
  const matched = new Set(located.flatMap(({ slices }) => slices));
  const leftOver = own.filter((slice) => !matched.has(slice));
  // While any replica's Slice is a guess, no Slice is certain to be unused.
  const isCertain = located.every((replica) => replica.slices.length > 0 || isExcused(replica));
  const left = isCertain ? [] : leftBehind(leftOver, located, known, cluster);
  const spare = leftOver.filter((one) => !known.has(recordedHostsOf(one)) && !left.includes(one));
  return {
    demands,
    replicas: byCount(located, spare),
    unexplained: [],
    surplus: isCertain ? leftOver : left,
  };
}

/** The Slices on hosts that a repair has left, which no guess may take for another replica's. */
function leftBehind(
  slices: Slice[],
  replicas: Replica[],
  known: Set<string | undefined>,
  cluster: ClusterIndex,
): Slice[] {
  const assigned = new Set(replicas.map(({ hosts }) => hosts));
  return slices.filter((slice) => {
    const hostnames = nodesUnder(cluster, slice.spec).flatMap((node) => hostnameOf(node) ?? []);
    const hosts = recordedHostsOf(slice) ?? hashOfSet(hostnames);
    return known.has(hosts) && !assigned.has(hosts);
  });
}

/** False for a pod set that started without us, as when our check was added later. */
function wasGivenSlices({ members, shape }: Demand, snapshot: WorkloadSnapshot): boolean {
  const { workload, checks, own } = snapshot;
  if (own.some((slice) => slice.spec.topology === shape.name && !isTerminating(slice))) return true;
  const promised = checks.flatMap(({ state, podSetUpdates }) =>
    state === 'Ready' ? (podSetUpdates ?? []) : [],
  );
  if (promised.length > 0)
    return members.some(({ podSet }) => promised.some(({ name }) => name === podSet.name));
  return hasFinalizer(workload);
}

/** With no usable assignment only the number of replicas is known, so they get no hosts. */
function replicasOrPlaceholders(demand: Demand, { workload, own }: WorkloadSnapshot): Replica[] {
  const count = Math.max(1, Math.floor(assignedChips(workload, demand) / demand.shape.chips));
  return (
    replicasOf(workload, demand).replicas ??
    Array.from({ length: Math.min(count, own.length + 1) }, () => replicaOn(demand, []))
  );
}

interface Candidates {
  byHosts: Map<string | undefined, Slice>;
  byPartition: Map<string, Slice>;
}

export function recordedHostsOf(slice: Slice): string | undefined {
  return slice.metadata.annotations?.[OWNER_HOSTS];
}

function candidatesFor({ shape }: Demand, own: Slice[]): Candidates {
  // Terminating Slices come first, so that a live one overwrites them in both maps.
  const slices = own
    .filter((slice) => slice.spec.topology === shape.name)
    .sort((a, b) => Number(isTerminating(b)) - Number(isTerminating(a)));
  return {
    byHosts: new Map(slices.map((slice) => [recordedHostsOf(slice), slice])),
    byPartition: new Map(
      slices.flatMap((slice) => partitionsOfSlice(slice.spec).map((key) => [key, slice] as const)),
    ),
  };
}

function byRecordedHosts({ hosts }: Replica, { byHosts }: Candidates): Match | undefined {
  const slice = byHosts.get(hosts);
  return slice && { slices: [slice], outsiders: [], hostsOnOtherSlices: [] };
}

function byNodeLabels(
  { demand, placement }: Replica,
  candidates: Candidates,
  cluster: ClusterIndex,
): Match {
  const { partitionShape } = demand.shape;
  const hostsBySlice = new Map<Slice | undefined, string[]>();
  for (const { hostname } of placement) {
    const node = cluster.nodeByHostname(hostname);
    const id = node && partitionIdOf(node, partitionShape);
    if (!id) continue;
    const slice = candidates.byPartition.get(partitionKey(partitionShape, id));
    if (!hostsBySlice.has(slice)) hostsBySlice.set(slice, []);
    hostsBySlice.get(slice)!.push(hostname);
  }
  const slices = [...hostsBySlice.keys()].filter((slice) => slice !== undefined);
  // A replica cannot train across two Slices, even if both are the job's. Google's Slices record
  // no hosts and may have been cut another way, so they are given the benefit of the doubt.
  const groups = slices.some(recordedHostsOf)
    ? slices.map((slice) => hostsBySlice.get(slice)!)
    : [];
  const hostsOnOtherSlices = groups
    .sort((a, b) => b.length - a.length)
    .slice(1)
    .flat();
  return { slices, outsiders: hostsBySlice.get(undefined) ?? [], hostsOnOtherSlices };
}

/** Google's Slice under all of the replica's hosts, which has no record of them to go by. */
function unmarkedUnder(replica: Replica, candidates: Candidates, cluster: ClusterIndex): Match {
  if (!candidates.byHosts.has(undefined)) return NO_MATCH;
  const match = byNodeLabels(replica, candidates, cluster);
  const isWhole = match.slices.length === 1 && match.outsiders.length === 0;
  return isWhole && recordedHostsOf(match.slices[0]!) === undefined ? match : NO_MATCH;
}

/** Shares the Slices that are left over among the replicas that found none, the newest live one first. */
function byCount(replicas: MatchedReplica[], leftOver: Slice[]): MatchedReplica[] {
  const spare = leftOver.toSorted(
    (a, b) => Number(isTerminating(a)) - Number(isTerminating(b)) || createdAt(b) - createdAt(a),
  );
  return replicas.map((replica) => {
    if (replica.slices.length > 0 || replica.isMissing) return replica;
    // One that is draining served an earlier assignment, if its record or the labels place it elsewhere.
    const wasLeft = (slice: Slice): boolean =>
      drainingSince(slice) !== undefined &&
      (recordedHostsOf(slice) !== undefined || replica.outsiders.length > 0);
    const at = spare.findIndex(
      (slice) => slice.spec.topology === replica.demand.shape.name && !wasLeft(slice),
    );
    if (at < 0) return { ...replica, isMissing: true };
    const slices = spare.splice(at, 1);
    // If labels place its hosts elsewhere, the Slice is one that the assignment has left.
    return replica.outsiders.length > 0 ? replica : { ...replica, slices };
  });
}
