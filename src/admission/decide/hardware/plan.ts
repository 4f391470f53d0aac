import type { Mark } from '../../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../../node/trim.js';
import type { Slice } from '../../../slice/slice.js';
import type { Workload } from '../../../workload/workload.js';
import type { Read, SliceChange } from '../plan.js';
import type { Repair } from '../replicas/record.js';
import type { ClusterIndex } from '../snapshot.js';
import type { Incident } from './blame.js';
import type { History, PastQuarantine } from './history.js';

/** A Slice whose job has just died. Pods can crash before GKE marks the fault that killed them. */
export interface Crash {
  /** As it was last seen. It may be idle by now, or gone. */
  slice: Slice;
  /** As it is now, or was last seen. */
  workload: Workload;
  /** The Workload has been deleted since. */
  isGone?: boolean;
  at: number;
}

export interface HardwareSnapshot {
  now: number;
  cluster: ClusterIndex;
  history: History;
  /** False until the stored history has been read, or is known to be out of reach. */
  isHistoryLoaded: boolean;
  /** How many Nodes are in any partition. */
  fleetNodes: number;
  /** The Nodes that have a mark of the controller's. */
  marked: TrimmedNode[];
  /** The ids of the cubes that are out of service. */
  troubledCubes: string[];
  probes: Slice[];
  handMade: Slice[];
  crashes: Crash[];
  repairsOf(workloadKey: string): Repair[];
  /** Whether the Slice's failure has been added to the history, which may have dropped it since. */
  isReported(slice: Slice): boolean;
}

export type LiftCause =
  | 'expired'
  | 'removed-by-hand'
  | 'option-off'
  | 'formed'
  | 'inconclusive'
  | 'fleet-wide'
  | 'cleared';

export interface Marking {
  node: TrimmedNode;
  mark: Mark;
  until?: number;
  cause: string;
  /** The failure's UID and the partition, if a failure is the cause. */
  answers?: { failure: string; partition: string };
  /** It goes into the history once a Node has the mark. */
  record?: PastQuarantine;
}

export interface Lift {
  node: TrimmedNode;
  cause: LiftCause;
}

/** The writes are independent. One that must follow another is in the next plan. */
export interface HardwarePlan {
  /** What must be read live. Act only on a plan made after these reads. */
  confirm: Read[];
  /** Failures that no Workload reports. Add them to the history, and decide again. */
  incidents: Incident[];
  /** The history, with what has been learned or settled. */
  history: History;
  markings: Marking[];
  lifts: Lift[];
  slices: SliceChange[];
  /** Finished Workloads that do not say yet what killed them. */
  causesOfDeath: { workload: Workload; message: string }[];
  /** Partitions that stay in service only because too many Nodes are out of it. */
  overLimit: string[];
  wakeAt?: number;
}

/** What one rule adds to the plan. */
export type Steps = Partial<HardwarePlan>;
