import type { TrimmedNode } from '../../node/trim.js';
import type { Slice } from '../../slice/slice.js';
import type { Pod } from '../../workload/pod.js';
import type { CheckEntry, Workload } from '../../workload/workload.js';

/** Look-ups whose cost does not grow with the fleet. They do not change during one decision. */
export interface ClusterIndex {
  nodeByHostname(hostname: string): TrimmedNode | undefined;
  nodeByName(name: string): TrimmedNode | undefined;
  nodesIn(partition: string): TrimmedNode[];
  sliceByName(name: string): Slice | undefined;
  slicesOn(partition: string): Slice[];
  /** The name of a Slice whose create was sent, and whose outcome is not known yet. */
  creatingOn(partition: string): string | undefined;
  /** Kueue's bound, unfinished pods that use TPUs. */
  podsOn(nodeName: string): Pod[];
  /** A Workload's pods that use TPUs, in any state but Failed. */
  podsOf(workloadKey: string): Pod[];
}

/** The last failure to create a Workload's Slices. It is kept in memory only. */
export interface CreateFailure {
  message: string;
  /** The server said no. Any other error may pass, and never ends a wait. */
  refused: boolean;
  retryAt: number;
}

export interface Snapshot {
  now: number;
  namespace: string;
  /** Undefined when no Workload has this name. */
  workload?: Workload;
  /** The Workload's entries for checks of ours. */
  checks: CheckEntry[];
  /** Slices whose owner has this name: this Workload, or an earlier one. */
  slices: Slice[];
  cluster: ClusterIndex;
  createFailure?: CreateFailure;
}

/** The snapshot of a Workload that exists. */
export interface WorkloadSnapshot extends Snapshot {
  workload: Workload;
  /** Those of `slices` that are this very Workload's. */
  own: Slice[];
}
