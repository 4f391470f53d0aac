import { timeOf, timestamp } from '../conditions/conditions.js';
import type { KubeObject, Node } from '../kube/types.js';

/** The key of the taint, and of a label by which the Nodes that have the taint can be listed. */
export const QUARANTINE_KEY = 'slicegate.dev/quarantined';
export const QUARANTINED_UNTIL = 'slicegate.dev/quarantined-until';
/**
 * The key of an operator's taint, and of an annotation with its reason. It differs from the
 * quarantine's, so that no controller lifts it.
 */
export const HOLD_KEY = 'slicegate.dev/held';

/** The value of a hold's taint that also asks the controller to empty the cube. */
const DRAIN = 'drain';

/**
 * What the controller says of a Node with its label. Its roles allow it this one label and taint,
 * so it also uses them to hold a re-created Node, and to mark one under a hand-made Slice.
 */
export type Mark = 'quarantined' | 'suspect' | 'held' | 'hand-made-slice';

export function markOf({ metadata }: KubeObject): Mark | undefined {
  const label = metadata.labels?.[QUARANTINE_KEY];
  if (label === 'suspect' || label === 'held' || label === 'hand-made-slice') return label;
  const isMarked = label !== undefined || metadata.annotations?.[QUARANTINED_UNTIL] !== undefined;
  return isMarked ? 'quarantined' : undefined;
}

/** It is in quarantine, or held for a probe. */
export function hasQuarantineMarks(node: KubeObject): boolean {
  const mark = markOf(node);
  return mark === 'quarantined' || mark === 'suspect';
}

export function hasQuarantineTaint(node: Node): boolean {
  return hasTaint(node, QUARANTINE_KEY);
}

/** It has the quarantine's marks only until a probe has tested its cube. */
export function isSuspect(node: KubeObject): boolean {
  return markOf(node) === 'suspect';
}

/** An operator has taken it out of service, or the Node that it replaces. */
export function isHeld(node: Node): boolean {
  return hasHoldTaint(node) || (markOf(node) === 'held' && hasQuarantineTaint(node));
}

export function hasHoldTaint(node: Node): boolean {
  return hasTaint(node, HOLD_KEY);
}

export function isDrained({ spec }: Node): boolean {
  return spec?.taints?.some(({ key, value }) => key === HOLD_KEY && value === DRAIN) ?? false;
}

export function holdReasonOf({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[HOLD_KEY];
}

export function quarantinedUntil(node: KubeObject): number | undefined {
  return timeOf(node.metadata.annotations?.[QUARANTINED_UNTIL]);
}

/** A hand-made Slice's own pods must still be scheduled, so that mark has no taint. */
export function withMark(node: Node, mark: Mark, until?: number): Node {
  const bare = withoutQuarantine(node);
  const annotations: Record<string, string> =
    until === undefined ? {} : { [QUARANTINED_UNTIL]: timestamp(Math.ceil(until / 1000) * 1000) };
  const copy = mark === 'hand-made-slice' ? bare : withTaint(bare, QUARANTINE_KEY, annotations);
  const value = mark === 'quarantined' ? 'true' : mark;
  const labels = { ...copy.metadata.labels, [QUARANTINE_KEY]: value };
  return { ...copy, metadata: { ...copy.metadata, labels } };
}

/** A copy with our taint, label and annotation off, and all else as it was. */
export function withoutQuarantine(node: Node): Node {
  const copy = withoutTaint(node, QUARANTINE_KEY, QUARANTINED_UNTIL);
  delete copy.metadata.labels?.[QUARANTINE_KEY];
  return copy;
}

export function withHold(node: Node, reason: string, drains = false): Node {
  if (hasHoldTaint(node) && holdReasonOf(node) === reason && isDrained(node) === drains)
    return node;
  return withTaint(withoutHold(node), HOLD_KEY, { [HOLD_KEY]: reason }, drains ? DRAIN : undefined);
}

export function withoutHold(node: Node): Node {
  return withoutTaint(node, HOLD_KEY, HOLD_KEY);
}

function hasTaint({ spec }: Node, key: string): boolean {
  return spec?.taints?.some((taint) => taint.key === key) ?? false;
}

function withTaint(
  node: Node,
  key: string,
  annotations: Record<string, string>,
  value?: string,
): Node {
  const { metadata, spec } = node;
  return {
    ...node,
    metadata: { ...metadata, annotations: { ...metadata.annotations, ...annotations } },
    spec: { ...spec, taints: [...(spec?.taints ?? []), { key, value, effect: 'NoSchedule' }] },
  };
}

function withoutTaint(node: Node, key: string, annotation: string): Node {
  const copy = structuredClone(node);
  delete copy.metadata.annotations?.[annotation];
  if (copy.spec?.taints) copy.spec.taints = copy.spec.taints.filter((taint) => taint.key !== key);
  return copy;
}
