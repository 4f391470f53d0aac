import type { Pod } from '../../../workload/pod.js';
import type { Action, NewSlice, Read, SliceChange } from '../plan.js';
import type { Progress } from '../progress.js';
import type { Repair } from '../replicas/record.js';
import type { ReplicaPods } from '../replicas/replica-pods.js';
import type { PodOrder } from './pod-order.js';
import type { SiteInput } from './site.js';

export interface TransitionInput extends SiteInput {
  pods: ReplicaPods;
  order: PodOrder;
  /** The job trains on while this replica is down. */
  isElastic: boolean;
}

/** What one open repair does next. */
export interface Transition {
  /** It must be stored before any of the writes below, unless only its step has changed. */
  repair: Repair;
  /** What is awaited, for the check's message. */
  detail?: string;
  /** Why the repair cannot succeed. Its job is evicted, unless it can do without the replica. */
  hopeless?: { message: string; evidence: Read[] };
  /** It is set while the replica has no nodes to go to, with the reads that show that. */
  nodeless?: Read[];
  /** The Slice of a move that is new, or the rewrite of one that is stored. */
  announces?: NewSlice;
  move?: Action;
  changes?: SliceChange[];
  progress?: Progress;
  /** The old pods. Once they are deleted, the repair is stored again with `awaitedPods`. */
  stop?: { pods: Pod[]; awaitedPods: number };
  confirm?: Read[];
  wakeAt?: number;
}
