import { hashOfSet } from '../../../slice/slice.js';
import { assignedChips, type Demand, type Run, runsOf } from '../../../workload/demands.js';
import type { Workload } from '../../../workload/workload.js';

/**
 * The part of an assignment that needs one Slice. Waiting and running Workloads are both judged
 * replica by replica: `wanted.ts` says which Slice a replica needs, `progress.ts` how to get it,
 * and `slice-matches.ts` which one it already runs on.
 */
export interface Replica {
  demand: Demand;
  run: Run;
  /** A digest of its hostnames. Its Slice stores the same, which ties the two together with no Node. */
  hosts: string;
}

export function hostnamesOf(run: Run): string[] {
  return [...new Set(run.map(({ hostname }) => hostname))];
}

export function replicaOn(demand: Demand, run: Run): Replica {
  return { demand, run, hosts: hashOfSet(hostnamesOf(run)) };
}

/** The demand's replicas in rank order, or why its assignment cannot be cut into any. */
export function replicasOf(
  workload: Workload,
  demand: Demand,
): { replicas: Replica[]; problem?: undefined } | { replicas?: undefined; problem: string } {
  const { runs, problem } = runsOf(workload, demand);
  return runs ? { replicas: runs.map((run) => replicaOn(demand, run)) } : { problem };
}

/** How many pods fill the replica's Slice. */
export function sizeOf({ demand }: Pick<Replica, 'demand'>): number {
  return demand.shape.chips / demand.members.at(-1)!.tpusPerPod;
}

/** Pods that Kueue places in the wrong order could lie across Slices. */
export function canSplit(workload: Workload, demand: Demand): boolean {
  return sizeOf({ demand }) > 1 && assignedChips(workload, demand) > demand.shape.chips;
}
