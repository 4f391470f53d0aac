import { timeOf, timestamp } from '../conditions/conditions.js';
import type { KubeObject, Node } from '../kube/types.js';

/** The key of the taint, and of a label that shows it in a Node's metadata, which is all we cache. */
export const QUARANTINE_KEY = 'slicegate.dev/quarantined';
export const QUARANTINED_UNTIL = 'slicegate.dev/quarantined-until';

export function hasQuarantineMarks({ metadata }: KubeObject): boolean {
  return (
    metadata.labels?.[QUARANTINE_KEY] !== undefined ||
    metadata.annotations?.[QUARANTINED_UNTIL] !== undefined
  );
}

export function hasQuarantineTaint(node: Node): boolean {
  return node.spec?.taints?.some(({ key }) => key === QUARANTINE_KEY) ?? false;
}

export function quarantinedUntil(node: KubeObject): number | undefined {
  return timeOf(node.metadata.annotations?.[QUARANTINED_UNTIL]);
}

export function withQuarantine(node: Node, until: number): Node {
  const { metadata, spec } = withoutQuarantine(node);
  return {
    ...node,
    metadata: {
      ...metadata,
      labels: { ...metadata.labels, [QUARANTINE_KEY]: 'true' },
      annotations: {
        ...metadata.annotations,
        [QUARANTINED_UNTIL]: timestamp(Math.ceil(until / 1000) * 1000),
      },
    },
    spec: {
      ...spec,
      taints: [...(spec?.taints ?? []), { key: QUARANTINE_KEY, effect: 'NoSchedule' }],
    },
  };
}

/** A copy with our taint, label and annotation off, and all else as it was. */
export function withoutQuarantine(node: Node): Node {
  const copy = structuredClone(node);
  delete copy.metadata.labels?.[QUARANTINE_KEY];
  delete copy.metadata.annotations?.[QUARANTINED_UNTIL];
  if (copy.spec?.taints)
    copy.spec.taints = copy.spec.taints.filter(({ key }) => key !== QUARANTINE_KEY);
  return copy;
}
