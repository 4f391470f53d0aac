import { partitionIdOf } from '../../node/labels.js';
import { partitionKey } from '../../slice/shape.js';
import { OWNER_HOSTS } from '../../slice/ownership.js';
import { createdAt, isTerminating } from '../../slice/phase.js';
import { partitionsOfSlice, type Slice } from '../../slice/slice.js';
import {
  assignedChips,
  type Demand,
  readDemands,
  type Run,
  runsOf,
} from '../../workload/demands.js';
import { hasFinalizer } from '../../workload/lifecycle.js';
import type { WorkloadSnapshot } from './snapshot.js';
import { hostsHash } from './wanted.js';

/** The Slices that a running Workload stands on. */
export interface Holding {
  /** The demands that were given Slices. */
  demands: Demand[];
  /** A Slice has no demand when the pod sets are unreadable. */
  inUse: Map<Slice, Demand | undefined>;
  /** Demands that have fewer Slices than they need. */
  short: Demand[];
  /** Assigned hosts whose labels put them in none of the Slices. */
  outsiders: string[];
  /** Assigned hosts that are in another Slice than the rest of their replica. */
  strays: string[];
  /** Slices of an earlier placement. */
  surplus: Slice[];
}

/**
 * Matches Slices to the assignment: by the hosts recorded on them; failing that, as for Google's
 * Slices or a changed assignment, by Node labels; and where no Node is known, by count. So a Node
 * that is missing never costs a job its Slice.
 */
export function holdingOf(snapshot: WorkloadSnapshot): Holding {
  const { workload, own } = snapshot;
  // The gate that was on when the job started may be off now.
  const read = readDemands(workload, { shapeFromSelector: true });
  const demands = read.demands.filter((demand) => wasGivenSlices(demand, snapshot));
  const holding: Holding = {
    demands,
    inUse: new Map(),
    short: [],
    outsiders: [],
    strays: [],
    surplus: [],
  };
  if (workload.malformed || read.mistakes.length > 0) {
    return { ...holding, inUse: new Map(own.map((slice) => [slice, undefined])) };
  }

  const unmatched = demands.flatMap((demand) => matchRuns(demand, snapshot, holding));
  // Whatever is left is a guess, so it favours the Slice that a live placement would have.
  const spare = own
    .filter((slice) => !holding.inUse.has(slice))
    .sort(
      (a, b) => Number(isTerminating(a)) - Number(isTerminating(b)) || createdAt(b) - createdAt(a),
    );
  for (const { demand, isLocated } of unmatched) {
    const at = spare.findIndex((slice) => slice.spec.topology === demand.shape.name);
    const [slice] = at < 0 ? [] : spare.splice(at, 1);
    if (!slice) holding.short.push(demand);
    else if (!isLocated) holding.inUse.set(slice, demand);
  }
  if (unmatched.length === 0) holding.surplus = spare;
  return holding;
}

/** False for a pod set that started without us, as when our check was added later. */
function wasGivenSlices(
  { members, shape }: Demand,
  { workload, checks, own }: WorkloadSnapshot,
): boolean {
  if (own.some((slice) => slice.spec.topology === shape.name && !isTerminating(slice))) return true;
  const promised = checks.flatMap(({ state, podSetUpdates }) =>
    state === 'Ready' ? (podSetUpdates ?? []) : [],
  );
  if (promised.length > 0)
    return members.some(({ podSet }) => promised.some(({ name }) => name === podSet.name));
  return hasFinalizer(workload);
}

/** Adds what it can match to `holding`, and returns the runs that found no Slice. */
function matchRuns(
  demand: Demand,
  snapshot: WorkloadSnapshot,
  holding: Holding,
): { demand: Demand; isLocated: boolean }[] {
  const { shape } = demand;
  // In the two maps, a live Slice overwrites a terminating one.
  const candidates = snapshot.own
    .filter((slice) => slice.spec.topology === shape.name)
    .sort((a, b) => Number(isTerminating(b)) - Number(isTerminating(a)));
  const byHosts = new Map(
    candidates.map((slice) => [slice.metadata.annotations?.[OWNER_HOSTS], slice]),
  );
  const byPartition = new Map(
    candidates.flatMap((slice) =>
      partitionsOfSlice(slice.spec).map((partition) => [partition, slice] as const),
    ),
  );

  return runsOrPlaceholders(demand, snapshot).flatMap((run) => {
    const recorded = byHosts.get(hostsHash(run));
    if (recorded) {
      holding.inUse.set(recorded, demand);
      return [];
    }
    let isLocated = false;
    const hostsBySlice = new Map<Slice, string[]>();
    for (const { hostname } of run) {
      const node = snapshot.cluster.nodeByHostname(hostname);
      const id = node && partitionIdOf(node, shape.partitionShape);
      if (!id) continue;
      isLocated = true;
      const slice = byPartition.get(partitionKey(shape.partitionShape, id));
      if (!slice) holding.outsiders.push(hostname);
      else if (hostsBySlice.has(slice)) hostsBySlice.get(slice)!.push(hostname);
      else hostsBySlice.set(slice, [hostname]);
    }
    for (const slice of hostsBySlice.keys()) holding.inUse.set(slice, demand);
    holding.strays.push(...straysAmong(hostsBySlice));
    return hostsBySlice.size > 0 ? [] : [{ demand, isLocated }];
  });
}

/**
 * A replica cannot train across two Slices, though both be the job's, as one that still drains
 * from its last placement is. Google's record no hosts, and may have been cut another way.
 */
function straysAmong(hostsBySlice: Map<Slice, string[]>): string[] {
  if (![...hostsBySlice.keys()].some(({ metadata }) => metadata.annotations?.[OWNER_HOSTS]))
    return [];
  return [...hostsBySlice.values()]
    .sort((a, b) => b.length - a.length)
    .slice(1)
    .flat();
}

/** With no usable assignment, only the number of Slices is known. */
function runsOrPlaceholders(demand: Demand, { workload, own }: WorkloadSnapshot): Run[] {
  const count = Math.max(1, Math.floor(assignedChips(workload, demand) / demand.shape.chips));
  return (
    runsOf(workload, demand).runs ??
    Array.from({ length: Math.min(count, own.length + 1) }, () => [])
  );
}
