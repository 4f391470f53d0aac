import type { Node } from '../../kube/types.js';
import {
  ACCELERATOR_LABEL,
  PARTITION_ID_LABEL,
  PARTITION_STATE_LABEL,
  partitionsOfNode,
  SLICE_LABEL,
  TOPOLOGY_LABEL,
} from '../../node/labels.js';
import { TERMINATION_TAINT } from '../../node/maintenance.js';
import { IN_USE_CONDITION } from '../../slice/ownership.js';
import { ACCELERATOR, parseShape } from '../../slice/shape.js';
import type { Slice } from '../../slice/slice.js';

/** A word of GKE's that slicegate was not written for. */
export interface Unknown {
  kind:
    | 'slice-state'
    | 'slice-condition'
    | 'slice-type'
    | 'slice-shape'
    | 'partition-state'
    | 'node-label'
    | 'node-taint';
  value: string;
}

/** Each reason of a Slice's Ready condition, with the statuses that GKE is known to give it. */
const SLICE_STATES = new Set([
  'ACTIVATING/False',
  'ACTIVE/True',
  'ACTIVE_DEGRADED/True',
  'DEACTIVATING/False',
  'FAILED/False',
  'INACTIVE/False',
  'INCOMPLETE/False',
  'MMIGHealthProbeFailed/False',
  'MMIGHealthProbeFailed/Unknown',
  'SliceCreationFailed/False',
  'SliceHealthProbeFailed/False',
  'SliceHealthProbeFailed/Unknown',
  'SliceNotCreated/Unknown',
  'UNKNOWN/Unknown',
]);
const LABELLING_STATES = ['NodeLabelIsAdded/True', 'NodeLabelIsRemoved/False'];
const PARTITION_STATES = ['HEALTHY', 'DEGRADED', 'UNHEALTHY', 'INCOMPLETE', 'UNSET', 'UNKNOWN'];
const KNOWN_TAINTS = ['google.com/tpu', TERMINATION_TAINT];
const STATE_LABELS = new Set(Object.values(PARTITION_STATE_LABEL));
const TPU_LABELS = new Set([
  ...[ACCELERATOR_LABEL, SLICE_LABEL, TOPOLOGY_LABEL],
  ...[...STATE_LABELS, ...Object.values(PARTITION_ID_LABEL)],
]);

export function unknownsOfSlice({ spec, status }: Slice): Unknown[] {
  const found: Unknown[] = [];
  if (spec.type !== ACCELERATOR) found.push({ kind: 'slice-type', value: spec.type });
  if (!parseShape(spec.topology).shape) found.push({ kind: 'slice-shape', value: spec.topology });
  for (const { type, reason, status: truth } of status?.conditions ?? []) {
    const state = `${reason}/${truth}`;
    if (type === 'Ready') {
      if (!SLICE_STATES.has(state)) found.push({ kind: 'slice-state', value: state });
    } else if (
      type === 'NodeLabeled' ? !LABELLING_STATES.includes(state) : type !== IN_USE_CONDITION
    )
      found.push({ kind: 'slice-condition', value: `${type}/${state}` });
  }
  return found;
}

/** Only Nodes that are in a partition, and only Google's keys, are looked at. */
export function unknownsOfNode(node: Node): Unknown[] {
  if (partitionsOfNode(node).length === 0) return [];
  const found: Unknown[] = [];
  for (const [key, value] of Object.entries(node.metadata.labels ?? {})) {
    if (STATE_LABELS.has(key) && !PARTITION_STATES.includes(value))
      found.push({ kind: 'partition-state', value });
    if (key.startsWith('cloud.google.com/gke-tpu-') && !TPU_LABELS.has(key))
      found.push({ kind: 'node-label', value: key });
  }
  for (const { key } of node.spec?.taints ?? [])
    if (/^([a-z.-]+\.)?(google\.com|gke\.io)\//.test(key) && !KNOWN_TAINTS.includes(key))
      found.push({ kind: 'node-taint', value: key });
  return found;
}
