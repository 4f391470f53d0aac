import { isQuarantineOn, type Policy } from '../../../config/policy.js';
import { partitionIdOf } from '../../../node/labels.js';
import { isUnderMaintenance } from '../../../node/maintenance.js';
import {
  hasQuarantineMarks,
  isHeld,
  isSuspect,
  quarantinedUntil,
} from '../../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../../node/trim.js';
import { isProbe, probeMarks } from '../../../slice/ownership.js';
import { createdAt, isTerminating } from '../../../slice/phase.js';
import { probeOutcome, probeSpec } from '../../../slice/probe.js';
import { CUBE, partitionKey } from '../../../slice/shape.js';
import { type Slice, sliceName, type SliceSpec } from '../../../slice/slice.js';
import { partitionsTouching, slicesOverlapping } from '../occupancy.js';
import { deadlineAfter, earliest, type NewSlice, type SliceChange } from '../plan.js';
import type { ClusterIndex } from '../snapshot.js';
import { countsAgainst, failuresOf, hasFormedSinceFailure, isInferred } from './history.js';
import type { HardwareSnapshot, LiftCause, Steps } from './plan.js';
import { claimantsIn } from './suspects.js';

interface ProbeStep {
  /** The probe that failed. It stays until its cube is in quarantine, so a crash loses no result. */
  failed?: Slice;
  remove?: Slice;
  create?: NewSlice;
  /** Why the cube is no suspect any more. */
  free?: LiftCause;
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

/** Someone is working on it, and a probe would be in their way. */
export function isBeingServiced(node: TrimmedNode): boolean {
  return isHeld(node) || isUnderMaintenance(node);
}

/** Forms a one-cube Slice on each suspect, and frees or accuses the cube by the result. */
export function probeSuspects(snapshot: HardwareSnapshot, policy: Policy): Steps {
  const { marked, probes, cluster } = snapshot;
  const claimantsOf = claimantsIn(snapshot, policy);
  const cubes = new Set([
    ...marked.filter(isSuspect).flatMap((node) => partitionIdOf(node, CUBE) ?? []),
    ...probes.flatMap(({ spec }) => spec.partitionIds),
  ]);
  const steps = [...cubes].map((cube) => {
    const partition = partitionKey(CUBE, cube);
    const isClaimed = claimantsOf(partition).length > 0;
    return { partition, ...nextStep(cube, isClaimed, snapshot, policy) };
  });
  const accused = steps.flatMap(({ failed }) => failed ?? []);
  const removed = new Set(steps.flatMap(({ remove }) => remove ?? []));
  return {
    // A probe that seems to have timed out may have formed while the watch lagged.
    confirm: [{ kind: 'slices', names: accused.map(({ metadata }) => metadata.name) }],
    incidents: accused.map((slice) => ({ slice, when: 'probe' })),
    slices: [
      ...[...removed].map((slice): SliceChange => {
        return { kind: 'delete', slice, cause: snapshot.isReported(slice) ? 'failed' : 'released' };
      }),
      ...steps.flatMap(({ create }): SliceChange[] =>
        create ? [{ kind: 'create', manifest: create }] : [],
      ),
    ],
    lifts: steps.flatMap(({ partition, free: cause }) =>
      cause
        ? cluster
            .nodesIn(partition)
            .filter(isSuspect)
            .map((node) => ({ node, cause }))
        : [],
    ),
    wakeAt: earliest(steps.map(({ wakeAt }) => wakeAt)),
  };
}

/** What to do about one cube that is held as a suspect, or has a probe on it. */
function nextStep(
  cube: string,
  isClaimed: boolean,
  snapshot: HardwareSnapshot,
  policy: Policy,
): ProbeStep {
  const { now, cluster } = snapshot;
  const partition = partitionKey(CUBE, cube);
  const nodes = cluster.nodesIn(partition);
  const probe = cluster.slicesOn(partition).find((one) => isProbe(one) && !isTerminating(one));
  // With either turned off, `endQuarantines` frees the suspects of an earlier leader.
  const isOff = policy.maxProbes === 0 || !isQuarantineOn(policy);
  if (isOff || !nodes.some(isSuspect)) return { remove: probe };
  const known = stepIfKnown(partition, probe, snapshot);
  if (known) return known;
  if (nodes.some(isBeingServiced)) return { remove: probe, free: 'inconclusive' };
  // GKE refuses a Slice whose nodes another holds, which says nothing about the cube.
  if (probe && slicesOverlapping(cluster, probe.spec).length > 1) return { remove: probe };
  if (probe && probeOutcome(probe, false) === 'failed') return { failed: probe };

  // A job may tolerate the taint, or may have been placed just before it. The job goes first.
  const isWanted =
    isClaimed || nodes.some(({ metadata }) => cluster.podsOn(metadata.name).length > 0);
  if (isWanted) return { remove: probe };
  if (probe) {
    const deadline = deadlineAfter(createdAt(probe), probeTimeoutMs(policy));
    if (now < deadline) return { wakeAt: deadline };
    return probeOutcome(probe, true) === 'inconclusive'
      ? { remove: probe, free: 'inconclusive' }
      : { failed: probe };
  }
  return beginProbe(cube, nodes, snapshot, policy);
}

/** The step for a suspect of which the history or a formed probe already tells enough. */
function stepIfKnown(
  partition: string,
  probe: Slice | undefined,
  snapshot: HardwareSnapshot,
): ProbeStep | undefined {
  const latest = failuresOf(snapshot.history, partition).at(-1);
  if (latest?.fleetWide) return { remove: probe, free: 'fleet-wide' };
  if (latest && !isInferred(latest.blame) && !countsAgainst(latest, partition))
    return { remove: probe, free: 'cleared' };
  if (probe && snapshot.isReported(probe))
    return latest?.pending ? {} : { remove: probe, free: 'inconclusive' };
  const hasFormed =
    hasFormedSinceFailure(snapshot.history, partition) ||
    (probe && probeOutcome(probe, false) === 'formed');
  return hasFormed ? { remove: probe, free: 'formed' } : undefined;
}

function beginProbe(
  cube: string,
  nodes: TrimmedNode[],
  { now, cluster }: HardwareSnapshot,
  policy: Policy,
): ProbeStep {
  const spec = probeSpec(cube);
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
