import { timeOf, timestamp } from '../../conditions/conditions.js';
import type { Policy } from '../../config/policy.js';
import { unfitnessOf } from '../../node/fitness.js';
import { partitionStateOf } from '../../node/labels.js';
import { hasQuarantineTaint } from '../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../node/trim.js';
import { missingHosts } from '../../node/trouble.js';
import { readyCondition } from '../../slice/phase.js';
import { parseShape } from '../../slice/shape.js';
import { partitionsOfSlice, type Slice } from '../../slice/slice.js';
import { constraintsOf } from './node-fitness.js';
import { nodesUnder } from './occupancy.js';
import { deadlineAfter, earliest } from './plan.js';
import type { ClusterIndex, WorkloadSnapshot } from './snapshot.js';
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

export function labelDeadlineOf(slice: Slice): number {
  return labelDeadline(timeOf(readyCondition(slice)?.lastTransitionTime) ?? 0);
}

/** It has failed on broken hardware that still looks sound. */
export function lacksLabel(slice: Slice, cluster: ClusterIndex): boolean {
  const { shape } = parseShape(slice.spec.topology);
  if (!shape || !blamesPartition(slice)) return false;
  const looksSound = (node: TrimmedNode): boolean => {
    const state = partitionStateOf(node, shape.partitionShape);
    return node.notReadySince === undefined && state !== 'UNHEALTHY' && state !== 'INCOMPLETE';
  };
  return partitionsOfSlice(slice.spec)
    .map((partition) => cluster.nodesIn(partition))
    .every(
      (nodes) =>
        nodes.length > 0 &&
        missingHosts(nodes, shape.chips / shape.partitions) === 0 &&
        nodes.every(looksSound),
    );
}

/**
 * The wait for GKE's labels, if Kueue could send the job back to where one of these Slices failed.
 * A Slice of one partition needs no label to show the culprit, so those in `toTaint` are reported now.
 */
export function awaitLabels(
  failed: Slice[],
  snapshot: WorkloadSnapshot,
  policy: Policy,
): { message: string; deadline: number; toTaint: Slice[] } | undefined {
  const { now, cluster } = snapshot;
  const unlabelled = failed.filter((one) => lacksLabel(one, cluster) && !isShunned(one, snapshot));
  // The earliest failure sets the deadline, so that a run of failures cannot put it off.
  const deadline = earliest(unlabelled.map(labelDeadlineOf));
  if (deadline === undefined || now >= deadline) return undefined;
  return {
    message: `${describeSlices(unlabelled)}; the job is placed again once GKE has labelled the broken partition, or at ${timestamp(deadline)}`,
    deadline,
    toTaint: policy.taintFailedPartitions ? unlabelled.filter(hasOnePartition) : [],
  };
}

export function hasOnePartition({ spec }: Slice): boolean {
  return spec.partitionIds.length === 1;
}

/** A taint of ours keeps this job off the Slice's only partition. */
function isShunned(slice: Slice, snapshot: WorkloadSnapshot): boolean {
  const repelsJob = (node: TrimmedNode): boolean =>
    hasQuarantineTaint(node) &&
    snapshot.workload.spec.podSets.every((one) => unfitnessOf(node, constraintsOf(snapshot, one)));
  return hasOnePartition(slice) && nodesUnder(snapshot.cluster, slice.spec).some(repelsJob);
}
