import type { ClusterView } from '../../admission/observe/view.js';
import { isUnderMaintenance, maintenanceScheduledAt } from '../../node/maintenance.js';
import { stampOf } from '../inspect/time.js';
import type { Maintenance } from './explanation.js';

/** GKE's maintenance on these hosts: first what is under way, and then the soonest. */
export function maintenanceOn(hostnames: string[], view: ClusterView): Maintenance[] {
  return hostnames
    .flatMap((hostname) => view.nodeByHostname(hostname) ?? [])
    .map((node) => ({
      node: node.metadata.name,
      ongoing: isUnderMaintenance(node),
      scheduledAt: stampOf(maintenanceScheduledAt(node)),
    }))
    .filter(({ ongoing, scheduledAt }) => ongoing || scheduledAt)
    .sort(
      (a, b) =>
        Number(b.ongoing) - Number(a.ongoing) ||
        String(a.scheduledAt).localeCompare(String(b.scheduledAt)),
    );
}
