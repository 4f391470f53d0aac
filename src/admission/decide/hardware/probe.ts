import type { Policy } from '../../../config/policy.js';
import { hostnameOf } from '../../../node/labels.js';
import { hasQuarantineMarks, isSuspect, quarantinedUntil } from '../../../node/quarantine-marks.js';
import { isProbe, probeMarks } from '../../../slice/ownership.js';
import { createdAt, isReady, isTerminating, phaseOf } from '../../../slice/phase.js';
import { ACCELERATOR, CUBE, partitionKey } from '../../../slice/shape.js';
import { type Slice, sliceName, type SliceSpec } from '../../../slice/slice.js';
import type { Workload } from '../../../workload/workload.js';
import { hasFormedSinceFailure, type History } from './history.js';
import { partitionsTouching, slicesOverlapping } from '../occupancy.js';
import { deadlineAfter, earliest, type NewSlice } from '../plan.js';
import type { ClusterIndex } from '../snapshot.js';

export interface ProbeSnapshot {
  now: number;
  /** The cube's id. */
  cube: string;
  cluster: ClusterIndex & { workloadsOn(hostname: string): Workload[] };
  history: History;
}

/** In this order: quarantine the cube, delete or create its probe, and free it. */
export interface ProbePlan {
  /** The probe that failed. It is deleted last, so that a crash cannot lose its result. */
  failed?: Slice;
  remove?: Slice;
  create?: NewSlice;
  /** Why the cube is no suspect any more. */
  free?: 'formed' | 'inconclusive';
  wakeAt?: number;
}

/** The failed job must leave, and GKE must dismantle its Slice, before a probe can begin. */
const TIME_TO_VACATE_MS = 10 * 60_000;
/** A probe must end before its hold does, with time left to write the result. */
const MARGIN_MS = 30_000;

/** The longest that a suspect is held. Its taint expires then, like any quarantine. */
export function suspectHoldMs(policy: Policy): number {
  return TIME_TO_VACATE_MS + probeTimeoutMs(policy) + MARGIN_MS;
}

/** What to do about one cube that is held as a suspect, or has a probe on it. */
export function decideProbe(snapshot: ProbeSnapshot, policy: Policy): ProbePlan {
  const { now, cube, cluster, history } = snapshot;
  const partition = partitionKey(CUBE, cube);
  const nodes = cluster.nodesIn(partition);
  const probe = cluster.slicesOn(partition).find((one) => isProbe(one) && !isTerminating(one));
  // With either turned off, the quarantine's reconciler frees the suspects of an earlier leader.
  const isOff =
    policy.maxProbes === 0 || policy.quarantineAfter + policy.quarantineAfterRunFailures === 0;
  if (isOff || !nodes.some(isSuspect)) return { remove: probe };
  if (hasFormedSinceFailure(history, partition) || (probe && isReady(probe)))
    return { remove: probe, free: 'formed' };
  // GKE refuses a Slice whose nodes another holds, which says nothing about the cube.
  if (probe && slicesOverlapping(cluster, probe.spec).length > 1) return { remove: probe };
  if (probe && phaseOf(probe) === 'failed') return { failed: probe, remove: probe };

  // A job may tolerate the taint, or may have been placed just before it. The job goes first.
  const isWanted = nodes.some(
    (node) =>
      cluster.workloadsOn(hostnameOf(node) ?? '').length > 0 ||
      cluster.podsOn(node.metadata.name).length > 0,
  );
  if (isWanted) return { remove: probe };
  if (probe) {
    const deadline = deadlineAfter(createdAt(probe), probeTimeoutMs(policy));
    if (now < deadline) return { wakeAt: deadline };
    return phaseOf(probe) === 'unknown'
      ? { remove: probe, free: 'inconclusive' }
      : { failed: probe, remove: probe };
  }

  const spec = { type: ACCELERATOR, topology: CUBE, partitionIds: [cube] };
  const heldUntil = earliest(nodes.map(quarantinedUntil)) ?? now;
  if (heldUntil - now < probeTimeoutMs(policy) + MARGIN_MS) return { free: 'inconclusive' };
  if (!nodes.every(hasQuarantineMarks) || isTaken(cluster, spec)) return {};
  return { create: { metadata: { name: sliceName(spec), ...probeMarks() }, spec } };
}

/** A cube that needs longer than a job would wait for it is of no use to a job. */
function probeTimeoutMs(policy: Policy): number {
  return Math.min(policy.probeTimeoutMs, policy.activationTimeoutMs);
}

function isTaken(cluster: ClusterIndex, spec: SliceSpec): boolean {
  return (
    slicesOverlapping(cluster, spec).length > 0 ||
    [...partitionsTouching(cluster, spec)].some((partition) => cluster.creatingOn(partition))
  );
}
