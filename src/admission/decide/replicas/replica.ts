import { hashOfSet } from '../../../slice/slice.js';
import {
  assignedChips,
  type Demand,
  type Placement,
  placementsOf,
} from '../../../workload/demands.js';
import type { Workload } from '../../../workload/workload.js';

/**
 * The part of an assignment that needs one Slice. Waiting and running Workloads are both judged
 * replica by replica: `wanted.ts` says which Slice a replica needs, `progress.ts` how to get it,
 * and `slice-matches.ts` which one it already runs on.
 */
export interface Replica {
  demand: Demand;
  placement: Placement;
  /** A digest of its hostnames. Its Slice stores the same, which ties the two together with no Node. */
  hosts: string;
}

export function hostnamesOf(placement: Placement): string[] {
  return [...new Set(placement.map(({ hostname }) => hostname))];
}

export function replicaOn(demand: Demand, placement: Placement): Replica {
  return { demand, placement, hosts: hashOfSet(hostnamesOf(placement)) };
}

/** The demand's replicas in rank order, or why its assignment cannot be cut into any. */
export function replicasOf(
  workload: Workload,
  demand: Demand,
): { replicas: Replica[]; problem?: undefined } | { replicas?: undefined; problem: string } {
  const { placements, problem } = placementsOf(workload, demand);
  return placements
    ? { replicas: placements.map((placement) => replicaOn(demand, placement)) }
    : { problem };
}

/** How many pods fill the replica's Slice. */
export function sizeOf({ demand }: Pick<Replica, 'demand'>): number {
  return demand.shape.chips / demand.members.at(-1)!.tpusPerPod;
}

/** Pods that Kueue places in the wrong order could lie across Slices. */
export function canSplit(workload: Workload, demand: Demand): boolean {
  return sizeOf({ demand }) > 1 && assignedChips(workload, demand) > demand.shape.chips;
}
