import type { Unfitness } from '../../node/fitness.js';
import type { Phase } from '../../slice/phase.js';
import type { CheckState } from '../../workload/workload.js';
import type { Leader } from '../inspect/controller.js';
import type { EvictionReport } from '../inspect/evictions.js';
import type { PodsReport } from '../inspect/pods.js';
import type { PolicySource } from '../inspect/policy.js';
import type { Gap } from '../inspect/reader.js';
import type { RepairReport, ReplicasReport } from '../inspect/repairs.js';
import type { PolicyReport } from '../inspect/slice-policy.js';
import type { SliceUse } from '../inspect/slice-use.js';
import type { Job, WorkloadState } from '../inspect/workload-state.js';

/** The output of `explain -o json`: see docs/reference/commands.md. */
export interface ExplainReport {
  time: string;
  /** Whether the flags of the controller's Deployment were read. */
  flags: 'deployment' | 'defaults';
  policySource: PolicySource;
  leader: Leader;
  workloads: Explanation[];
  /** Set when the name is that of a job for which Kueue has made no Workload. */
  jobWithoutWorkload: (Job & { namespace: string; summary: string; next: Next }) | null;
  unreadable: Gap[];
}

export interface Explanation {
  namespace: string;
  name: string;
  owner: Job | null;
  state: WorkloadState;
  summary: string;
  quota: Quota;
  checks: Check[];
  policy: PolicyReport;
  placement: PodSets[];
  /** Null when they could not be read. */
  slices: SliceState[] | null;
  /** Null unless it is running and Pods could be read. */
  pods: PodsReport | null;
  /** For a queued Workload, the pod sets that do not fit now. Null if that could not be read. */
  shortages: Shortage[] | null;
  maintenance: Maintenance[];
  replicas: ReplicasReport[];
  repairs: RepairReport[];
  lastFailure: { reason: string; message: string; time: string | null; recovered: boolean } | null;
  lastEviction: EvictionReport | null;
  revisions: { current: string | null; target: string | null };
  deadline: string | null;
  /** Null when it would rest on something that could not be read. */
  decision: Decision | null;
  next: Next;
}

export interface Quota {
  reserved: boolean;
  since: string | null;
  localQueue: string | null;
  clusterQueue: string | null;
  flavors: string[];
  /** Kueue's reason for reserving none. */
  message: string | null;
}

export interface Check {
  name: string;
  /** Null when AdmissionChecks could not be read. */
  ours: boolean | null;
  state: CheckState;
  since: string | null;
  message: string;
}

/** Pod sets that fill Slices together. */
export interface PodSets {
  podSets: string[];
  pods: number;
  shape: string;
  slices: number;
  /** Hostnames in rank order, once Kueue has assigned them. */
  nodes: string[];
}

export interface Maintenance {
  node: string;
  ongoing: boolean;
  scheduledAt: string | null;
}

export interface SliceState {
  name: string;
  shape: string;
  partitions: string[];
  phase: Phase | 'not-created';
  /** GKE's state with its message. */
  detail: string | null;
  /** Other Slices on its nodes. */
  holders: Holder[];
}

export interface Holder {
  slice: string;
  /** `namespace/name`, or null for a Slice that is idle or that no slice controller made. */
  workload: string | null;
  use: SliceUse;
  /** Kueue's pods that still use it. Null when Pods or Nodes could not be read. */
  pods: number | null;
}

/** The counts are of partitions: cubes, unless the shape is smaller than a cube. */
export interface Shortage {
  podSets: string[];
  partitionShape: string;
  /** The block that the counts are for. Null if they are for the whole fleet. */
  block: string | null;
  needed: number;
  available: number;
  total: number;
  obstacles: Obstacle[];
}

export interface Obstacle {
  cause: 'held' | 'nodes-missing' | Unfitness['cause'];
  /** `namespace/name` of the Workload that holds the partitions. */
  workload: string | null;
  /** The cause in words, for the first of the partitions. */
  detail: string;
  partitions: string[];
}

export interface Decision {
  rule: string;
  reason: string;
  verdict: CheckState | null;
  /** The writes that are due, in order. */
  actions: string[];
}

export interface Next {
  message: string;
  commands: string[];
}
