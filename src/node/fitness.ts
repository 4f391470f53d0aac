import type { Taint } from '../kube/types.js';
import { TPU_RESOURCE } from './resources.js';
import type {
  NodeSelectorTerm,
  PodSpec,
  Requirement,
  Toleration,
} from '../workload/pod-template.js';
import { SLICE_LABEL, TOPOLOGY_LABEL } from './labels.js';
import type { TrimmedNode } from './trim.js';

/** Why a Node cannot take a pod. `detail` follows the Node's name in a sentence. */
export interface Unfitness {
  cause: 'cordoned' | 'selector' | 'taint' | 'not-ready' | 'chips';
  detail: string;
}

/** The part of a pod's spec that the scheduler holds against a Node. */
export type Constraints = Pick<PodSpec, 'nodeSelector' | 'affinity' | 'tolerations'> & {
  /** Set when the pod will get tolerations that are not known, as those of an unread flavor. */
  hasUnknownTolerations?: boolean;
  /** How many chips the pods need the Node to offer. */
  chips?: number;
};

/** These mirror the Ready condition and the cordon, which are judged by themselves. */
const MIRRORING_TAINTS = ['not-ready', 'unreachable', 'unschedulable'].map(
  (key) => `node.kubernetes.io/${key}`,
);
/** GKE makes every pod that asks for TPUs tolerate this. */
const TPU_TAINT = 'google.com/tpu';
/** Taints that mark trouble, which a ResourceFlavor has no reason to tolerate. */
const TROUBLE_TAINT = /^(node\.kubernetes\.io|slicegate\.dev)\//;

/**
 * Why the scheduler would keep a TPU pod off this Node, if it would. The two labels that a formed
 * Slice brings are left out, so that the answer is the same before and after forming.
 */
export function unfitnessOf(node: TrimmedNode, pod: Constraints = {}): Unfitness | undefined {
  if (node.spec?.unschedulable) return { cause: 'cordoned', detail: 'is cordoned' };
  const unmet = unmetRequirement(node, pod);
  if (unmet) {
    const value = node.metadata.labels?.[unmet.key];
    const found =
      value === undefined ? `lacks the label ${unmet.key}` : `has ${unmet.key}=${value}`;
    return {
      cause: 'selector',
      detail: `${found}, which the pods' selector or affinity rules out`,
    };
  }
  const taint = node.spec?.taints?.find((candidate) => repels(candidate, pod));
  if (taint) {
    const detail = `has the taint ${taint.key}:${taint.effect}, which the pods do not tolerate`;
    return { cause: 'taint', detail };
  }
  if (node.notReadySince !== undefined) return { cause: 'not-ready', detail: 'is NotReady' };
  const chips = node.allocatable?.[TPU_RESOURCE] ?? Infinity;
  return chips < (pod.chips ?? 0)
    ? {
        cause: 'chips',
        detail: `offers only ${chips} of the ${pod.chips} chips that the pods need`,
      }
    : undefined;
}

function repels(taint: Taint, { tolerations = [], hasUnknownTolerations }: Constraints): boolean {
  if (taint.effect === 'PreferNoSchedule' || taint.key === TPU_TAINT) return false;
  if (MIRRORING_TAINTS.includes(taint.key)) return false;
  if (hasUnknownTolerations && !TROUBLE_TAINT.test(taint.key)) return false;
  return !tolerations.some((toleration) => tolerates(toleration, taint));
}

function tolerates({ key, operator, value, effect }: Toleration, taint: Taint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  if (!operator || operator === 'Equal') return (value ?? '') === (taint.value ?? '');
  return operator === 'Exists' || compare(operator, taint.value, value);
}

function unmetRequirement(node: TrimmedNode, pod: Constraints): Requirement | undefined {
  const { labels = {} } = node.metadata;
  for (const [key, value] of Object.entries(pod.nodeSelector ?? {}))
    if (labels[key] !== value && !comesWithSlice(key))
      return { key, operator: 'In', values: [value] };
  const terms =
    pod.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  // The terms are alternatives, so the Node is ruled out only if it fails each of them.
  const unmet = terms?.map((term) => unmetIn(term, node));
  return unmet?.every(Boolean) ? unmet[0] : undefined;
}

function unmetIn(term: NodeSelectorTerm, { metadata }: TrimmedNode): Requirement | undefined {
  return (
    term.matchExpressions?.find(
      (wanted) => !comesWithSlice(wanted.key) && !meets(wanted, metadata.labels?.[wanted.key]),
    ) ?? term.matchFields?.find((wanted) => !meets(wanted, metadata.name))
  );
}

function comesWithSlice(label: string): boolean {
  return label === TOPOLOGY_LABEL || label === SLICE_LABEL;
}

function meets({ operator, values = [] }: Requirement, value: string | undefined): boolean {
  switch (operator) {
    case 'In':
      return value !== undefined && values.includes(value);
    case 'NotIn':
      return value === undefined || !values.includes(value);
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    default:
      return compare(operator, value, values[0]);
  }
}

function compare(operator: string | undefined, found?: string, bound?: string): boolean {
  const difference = Number(found) - Number(bound);
  return (operator === 'Gt' && difference > 0) || (operator === 'Lt' && difference < 0);
}
