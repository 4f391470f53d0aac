import type { Node } from '../kube/types.js';
import { isDrained } from './quarantine-marks.js';

/** Notice of maintenance, in seconds since the epoch. */
const SCHEDULED_LABEL = 'cloud.google.com/scheduled-maintenance-time';
/** GKE sets these two while it stops a node's pods. */
const ACTIVE_LABEL = 'cloud.google.com/active-node-maintenance';
export const TERMINATION_TAINT = 'cloud.google.com/impending-node-termination';

/** When GKE means to begin maintenance on the Node, if it has given notice. */
export function maintenanceScheduledAt({ metadata }: Node): number | undefined {
  const seconds = metadata.labels?.[SCHEDULED_LABEL];
  return seconds && /^\d{1,11}$/.test(seconds) ? Number(seconds) * 1000 : undefined;
}

export function isUnderMaintenance({ metadata, spec }: Node): boolean {
  return (
    Boolean(metadata.labels?.[ACTIVE_LABEL]) ||
    (spec?.taints?.some(({ key }) => key === TERMINATION_TAINT) ?? false)
  );
}

/** Why the partition that the Node is in must be emptied. It follows the Node's name in a sentence. */
export function whyVacate(node: Node, policy: { drainOnMaintenance: boolean }): string | undefined {
  if (isDrained(node)) return 'is being drained';
  return policy.drainOnMaintenance && isUnderMaintenance(node)
    ? "is under GKE's maintenance"
    : undefined;
}
