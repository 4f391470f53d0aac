import type { Policy } from '../../../config/policy.js';
import { hostnameOf } from '../../../node/labels.js';
import { hasQuarantineMarks, isHeld, markOf } from '../../../node/quarantine-marks.js';
import type { Workload } from '../../../workload/workload.js';
import { isOpen, repairsOf } from '../replicas/record.js';
import type { ClusterIndex } from '../snapshot.js';
import { labelDeadline, labelDeadlineOf, lacksLabel } from '../unlabelled-failure.js';
import { isLabelled } from './blame.js';
import { quarantineLimit } from './due.js';
import { type Failure, hasFormedSinceFailure, isExcused } from './history.js';
import type { HardwareSnapshot, Marking, Steps } from './plan.js';

/**
 * Keeps Kueue off a partition that GKE has reported as failed, until its label is due. A replica
 * needs the whole partition, so a taint on one Node is enough.
 */
export function coverLateLabels(
  snapshot: HardwareSnapshot,
  policy: Policy,
  earlier: Steps[],
): Steps {
  const { history, cluster, now, marked, fleetNodes } = snapshot;
  if (!policy.taintFailedPartitions) return {};
  const markings = history.failures.flatMap((failure): Marking[] => {
    const { at, when, partitions } = failure;
    if (now >= labelDeadline(at) || when === 'probe' || partitions.length !== 1) return [];
    if (isExcused(failure)) return [];
    const until = whileFailed(failure, snapshot) ?? onceVacated(failure, snapshot) ?? now;
    const nodes = cluster.nodesIn(partitions[0]!);
    const [node] = nodes;
    if (!node || now >= until) return [];
    if (nodes.some((one) => markOf(one) || isHeld(one))) return [];
    const cause = `GKE has yet to label partition ${partitions[0]}, on which Slice ${failure.slice} is ${failure.message}`;
    return [{ node, mark: 'quarantined', until, cause }];
  });
  const planned = earlier.flatMap((steps) => steps.markings ?? []).length;
  const room = quarantineLimit(fleetNodes, 1) - marked.filter(hasQuarantineMarks).length - planned;
  return { markings: markings.slice(0, Math.max(0, room)) };
}

/** When the label is due, if the failed Slice is still there. */
function whileFailed(failure: Failure, { cluster }: HardwareSnapshot): number | undefined {
  const slice = cluster.sliceByName(failure.slice);
  if (slice?.metadata.uid !== failure.uid || !lacksLabel(slice, cluster)) return undefined;
  // Kueue can evict a job for a taint, so it waits until the replica under repair has moved.
  const isRepaired = placedOn(failure, cluster).some((one) => repairsOf(one).some(isOpen));
  return isRepaired ? undefined : labelDeadlineOf(slice);
}

/** A repair deletes the Slice before it moves, so only its record still tells that GKE blamed it. */
function onceVacated(failure: Failure, snapshot: HardwareSnapshot): number | undefined {
  const { cluster, history } = snapshot;
  const partition = failure.partitions[0]!;
  const repair = snapshot
    .repairsOf(failure.workload ?? '')
    .find(({ blamed }) => blamed === failure.slice);
  const isOpenToKueue =
    repair !== undefined &&
    placedOn(failure, cluster).length === 0 &&
    !hasFormedSinceFailure(history, partition) &&
    !isLabelled(partition, 'UNHEALTHY', cluster);
  return isOpenToKueue ? labelDeadline(repair.failedAt) : undefined;
}

function placedOn({ partitions }: Failure, cluster: ClusterIndex): Workload[] {
  return cluster
    .nodesIn(partitions[0]!)
    .flatMap((node) => cluster.workloadsOn(hostnameOf(node) ?? ''));
}
