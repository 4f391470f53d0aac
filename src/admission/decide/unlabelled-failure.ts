import { timeOf, timestamp } from '../../conditions/conditions.js';
import { partitionStateOf } from '../../node/labels.js';
import { readyCondition } from '../../slice/phase.js';
import { parseShape } from '../../slice/shape.js';
import type { Slice } from '../../slice/slice.js';
import { nodesUnder } from './occupancy.js';
import { deadlineAfter, earliest } from './plan.js';
import type { ClusterIndex, Snapshot } from './snapshot.js';
import { describeSlices } from './verdicts.js';

// GKE fails a Slice some 15 s before it labels the broken partition. Until then Kueue takes that
// partition for healthy, and would send an evicted job straight back to it.

const LONGEST_LABEL_WAIT_MS = 30_000;

/** GKE has no reason of its own for broken hardware. Only its message tells that from other failures. */
export function blamesPartition(slice: Slice): boolean {
  return /partition is in failed state/i.test(String(readyCondition(slice)?.message));
}

/** When a failure of this time stops waiting for its label. */
export function labelDeadline(failedAt: number): number {
  return deadlineAfter(failedAt, LONGEST_LABEL_WAIT_MS);
}

/** The wait for GKE's labels, if any of these failed Slices is on broken hardware that looks sound. */
export function awaitLabels(
  failed: Slice[],
  { now, cluster }: Snapshot,
): { message: string; deadline: number } | undefined {
  const deadlineOf = (slice: Slice): number =>
    labelDeadline(timeOf(readyCondition(slice)?.lastTransitionTime) ?? 0);
  const unlabelled = failed.filter((slice) => blamesPartition(slice) && looksSound(slice, cluster));
  // The earliest failure sets the deadline, so that a run of failures cannot put it off.
  const deadline = earliest(unlabelled.map(deadlineOf));
  if (deadline === undefined || now >= deadline) return undefined;
  return {
    message: `${describeSlices(unlabelled)}; the job is placed again once GKE has labelled the broken partition, or at ${timestamp(deadline)}`,
    deadline,
  };
}

function looksSound({ spec }: Slice, cluster: ClusterIndex): boolean {
  const { shape } = parseShape(spec.topology);
  return (
    shape !== undefined &&
    nodesUnder(cluster, spec).every((node) => {
      const state = partitionStateOf(node, shape.partitionShape);
      return node.notReadySince === undefined && state !== 'UNHEALTHY' && state !== 'INCOMPLETE';
    })
  );
}
