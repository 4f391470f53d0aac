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

export function hasQuarantineMarks({ metadata }: KubeObject): boolean {
  return (
    metadata.labels?.[QUARANTINE_KEY] !== undefined ||
    metadata.annotations?.[QUARANTINED_UNTIL] !== undefined
  );
}

export function hasQuarantineTaint(node: Node): boolean {
  return hasTaint(node, QUARANTINE_KEY);
}

/** It has the quarantine's marks only until a probe has tested its cube. */
export function isSuspect({ metadata }: KubeObject): boolean {
  return metadata.labels?.[QUARANTINE_KEY] === 'suspect';
}

/** An operator has taken it out of service. */
export function isHeld(node: Node): boolean {
  return hasTaint(node, HOLD_KEY);
}

export function quarantinedUntil(node: KubeObject): number | undefined {
  return timeOf(node.metadata.annotations?.[QUARANTINED_UNTIL]);
}

export function withQuarantine(
  node: Node,
  until: number,
  as: 'quarantined' | 'suspect' = 'quarantined',
): Node {
  const copy = withTaint(withoutQuarantine(node), QUARANTINE_KEY, {
    [QUARANTINED_UNTIL]: timestamp(Math.ceil(until / 1000) * 1000),
  });
  const labels = { ...copy.metadata.labels, [QUARANTINE_KEY]: as === 'suspect' ? as : 'true' };
  return { ...copy, metadata: { ...copy.metadata, labels } };
}

/** A copy with our taint, label and annotation off, and all else as it was. */
export function withoutQuarantine(node: Node): Node {
  const copy = withoutTaint(node, QUARANTINE_KEY, QUARANTINED_UNTIL);
  delete copy.metadata.labels?.[QUARANTINE_KEY];
  return copy;
}

export function withHold(node: Node, reason: string): Node {
  if (isHeld(node) && node.metadata.annotations?.[HOLD_KEY] === reason) return node;
  return withTaint(withoutHold(node), HOLD_KEY, { [HOLD_KEY]: reason });
}

export function withoutHold(node: Node): Node {
  return withoutTaint(node, HOLD_KEY, HOLD_KEY);
}

function hasTaint({ spec }: Node, key: string): boolean {
  return spec?.taints?.some((taint) => taint.key === key) ?? false;
}

function withTaint(node: Node, key: string, annotations: Record<string, string>): Node {
  const { metadata, spec } = node;
  return {
    ...node,
    metadata: { ...metadata, annotations: { ...metadata.annotations, ...annotations } },
    spec: { ...spec, taints: [...(spec?.taints ?? []), { key, effect: 'NoSchedule' }] },
  };
}

function withoutTaint(node: Node, key: string, annotation: string): Node {
  const copy = structuredClone(node);
  delete copy.metadata.annotations?.[annotation];
  if (copy.spec?.taints) copy.spec.taints = copy.spec.taints.filter((taint) => taint.key !== key);
  return copy;
}
