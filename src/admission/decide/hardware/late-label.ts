import type { Policy } from '../../../config/policy.js';
import { hostnameOf } from '../../../node/labels.js';
import { hasQuarantineMarks, isHeld, markOf } from '../../../node/quarantine-marks.js';
import { isOpen, repairsOf } from '../replicas/record.js';
import { labelDeadline, labelDeadlineOf, lacksLabel } from '../unlabelled-failure.js';
import { quarantineLimit } from './due.js';
import { isExcused } from './history.js';
import type { HardwareSnapshot, Marking, Steps } from './plan.js';

/**
 * Keeps Kueue off a partition that GKE has reported as failed, until its label is due. A replica
 * needs the whole partition, so a taint on one Node is enough.
 */
export function coverLateLabels(snapshot: HardwareSnapshot, policy: Policy): Steps {
  const { history, cluster, now, marked, fleetNodes } = snapshot;
  if (!policy.taintFailedPartitions) return {};
  const markings = history.failures.flatMap((failure): Marking[] => {
    const { at, when, partitions } = failure;
    if (now >= labelDeadline(at) || when === 'probe' || partitions.length !== 1) return [];
    const slice = cluster.sliceByName(failure.slice);
    if (slice?.metadata.uid !== failure.uid || isExcused(failure)) return [];
    const until = labelDeadlineOf(slice);
    const nodes = cluster.nodesIn(partitions[0]!);
    const [node] = nodes;
    if (!node || now >= until || !lacksLabel(slice, cluster)) return [];
    if (nodes.some((one) => markOf(one) || isHeld(one))) return [];
    // Kueue can evict a job for a taint, so it waits until the replica under repair has moved.
    const placed = cluster.workloadsOn(hostnameOf(node) ?? '');
    if (placed.some((workload) => repairsOf(workload).some(isOpen))) return [];
    const cause = `GKE has yet to label partition ${partitions[0]}, on which Slice ${failure.slice} is ${failure.message}`;
    return [{ node, mark: 'quarantined', until, cause }];
  });
  const room = quarantineLimit(fleetNodes, 1) - marked.filter(hasQuarantineMarks).length;
  return { markings: markings.slice(0, Math.max(0, room)) };
}
