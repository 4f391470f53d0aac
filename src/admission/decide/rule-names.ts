/** What a decision can rest on, besides the Workload, its checks and the Slices. */
export type Basis = 'nodes' | 'pods' | 'neighbours';

const NODES = ['nodes'] as const;
const PODS = ['nodes', 'pods'] as const;

/**
 * Every rule, with what it needs to see in order to be right. A command whose user may not read one
 * of these says so, where an empty list would otherwise pass for "there is none".
 */
export const RULE_BASES = {
  gone: [],
  'ready-without-quota': [],
  deleted: [],
  finished: [],
  deactivated: [],
  evicted: [],
  queued: [],
  'not-our-check': [],
  'awaiting-eviction': [],
  'policy-missing': [],

  impossible: [],
  'no-shape': NODES,
  'no-slices-needed': NODES,
  'awaiting-probes': NODES,
  'node-unusable': NODES,
  'not-whole-partitions': NODES,
  'slices-ready': NODES,
  unplaced: NODES,
  forming: NODES,
  'part-of-idle-slice': PODS,
  'nodes-taken': PODS,
  'earlier-pods': PODS,
  'timed-out': PODS,

  'failure-unlabelled': NODES,
  'slice-failed': NODES,
  'node-vacated': NODES,

  'slice-deleted': PODS,
  'node-outside-slices': PODS,
  'replica-across-slices': PODS,
  'pods-without-nodes': PODS,
  'pods-across-slices': PODS,
  'repair-failed': PODS,
  'repair-stalled': [...PODS, 'neighbours'],
  'pod-cannot-start': PODS,
  'health-unknown': PODS,
  repairing: PODS,
  'pod-waits-for-node': PODS,
  'pods-missing': PODS,
  // Ready Slices are enough to say that a job keeps running.
  running: [],
} as const satisfies Record<string, readonly Basis[]>;

export type RuleName = keyof typeof RULE_BASES;
