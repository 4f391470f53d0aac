import type { TrimmedNode } from '../../node/trim.js';
import type { PartitionShape } from '../../slice/shape.js';
import type { Slice } from '../../slice/slice.js';
import type { JobFacts } from '../../workload/batch-job.js';
import type { Pod } from '../../workload/pod.js';
import type { QueueObjects } from '../../workload/queues.js';
import type { CheckEntry, Workload } from '../../workload/workload.js';

/** Look-ups whose cost does not grow with the fleet. They do not change during one decision. */
export interface ClusterIndex {
  nodeByHostname(hostname: string): TrimmedNode | undefined;
  nodeByName(name: string): TrimmedNode | undefined;
  nodesIn(partition: string): TrimmedNode[];
  /** The sorted ids of each block's partitions of this shape. */
  partitionsByBlock(shape: PartitionShape): Map<string, string[]>;
  /** Only Kueue's pods are watched, so it is undefined until a plan has had it read. */
  usageOf(nodeName: string): NodeUsage | undefined;
  sliceByName(name: string): Slice | undefined;
  slicesOn(partition: string): Slice[];
  /** The name of a Slice whose create was sent, and whose outcome is not known yet. */
  creatingOn(partition: string): string | undefined;
  /** Kueue's bound, unfinished pods that use TPUs. */
  podsOn(nodeName: string): Pod[];
  /** A Workload's pods that use TPUs, in any state but Failed. */
  podsOf(workloadKey: string): Pod[];
  /** Those of them that are bound to a node which no label puts in a partition of this shape. */
  podsOffPartitions(workloadKey: string, shape: PartitionShape): Pod[];
  /** Those of them that were told to stop, and have not ended. */
  terminatingPodsOf(workloadKey: string): Pod[];
  /** The batch Job that made the pod. Jobs are not watched, so it is undefined until it is read. */
  jobOf(pod: Pod): JobFacts | 'unreadable' | undefined;
  /** Workloads that hold a reservation on the host. */
  workloadsOn(hostname: string): Workload[];
  /** Running Workloads that have taken the partition for a repair, which Kueue may not know of. */
  workloadsRepairingOn(partition: string): Workload[];
  /** False when no partition is taken in that way, which saves a wide job from asking about each. */
  hasRepairedPartitions(): boolean;
  /** These are not watched, since few plans need them. Undefined until a plan has had it read. */
  queueObject<Kind extends keyof QueueObjects>(
    kind: Kind,
    name: string,
  ): QueueObjects[Kind] | 'unreadable' | undefined;
}

/** What all the pods on a Node requested, by resource. */
export interface NodeUsage {
  requests: Record<string, number>;
  readAt: number;
}

/** The last failure to create a Workload's Slices. It is kept in memory only. */
export interface CreateFailure {
  message: string;
  /** The server said no. Any other error may pass, and never ends a wait. */
  refused: boolean;
  at: number;
  retryAt: number;
}

export interface Snapshot {
  now: number;
  namespace: string;
  name: string;
  /** Undefined when no Workload has this name. */
  workload?: Workload;
  /** The Workload's entries for checks of ours. */
  checks: CheckEntry[];
  /** Slices whose owner has this name: this Workload, or an earlier one. */
  slices: Slice[];
  cluster: ClusterIndex;
  /** The check whose SlicePolicy governs the Workload, and why that cannot be had, if so. */
  policyCheck?: string;
  policyObstacle?: string;
  createFailure?: CreateFailure;
  /** Why the server refused a write that a repair needs. It is kept in memory only. */
  repairRefusal?: string;
  /** When the server last refused a write to a terminating pod. It is kept in memory only. */
  removalRefusedAt?: number;
  /** The partitions that the failure history says are still to be probed. */
  unprobed?: ReadonlySet<string>;
  /** The UIDs of Slices that are known to have been created in this reservation. */
  freshSlices?: ReadonlySet<string>;
}

/** The snapshot of a Workload that exists. */
export interface WorkloadSnapshot extends Snapshot {
  workload: Workload;
  /** Those of `slices` that are this very Workload's. */
  own: Slice[];
}
