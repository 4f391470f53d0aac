import { unfitnessOf } from '../../../node/fitness.js';
import { partitionStateOf } from '../../../node/labels.js';
import { isUnderMaintenance } from '../../../node/maintenance.js';
import { hasQuarantineMarks, isHeld } from '../../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../../node/trim.js';
import type { Placement } from '../../../workload/demands.js';
import { constraintsOf } from '../node-fitness.js';
import { hostnamesOf, type Replica } from '../replicas/replica.js';
import type { WorkloadSnapshot } from '../snapshot.js';

/** The replica's hosts, cut into its partitions. It needs no Node, since some may be gone. */
export function positionsOf({ demand: { shape }, placement }: Replica): Placement[] {
  const size = placement.length / shape.partitions;
  return Array.from({ length: shape.partitions }, (_, at) =>
    placement.slice(at * size, (at + 1) * size),
  );
}

/**
 * Tells whether a partition of these Nodes could have a Slice for the replica's pods, were it free.
 * None could while the flavor is unreadable, since that says where the pods may run.
 */
export function suitabilityFor(
  snapshot: WorkloadSnapshot,
  replica: Replica,
  otherFlavor?: string,
): (nodes: TrimmedNode[]) => boolean {
  const { members, shape } = replica.demand;
  const constraints = members.map(({ podSet }) => constraintsOf(snapshot, podSet, otherFlavor));
  if (constraints.some(({ hasUnknownTolerations }) => hasUnknownTolerations)) return () => false;
  const size = hostnamesOf(positionsOf(replica)[0]!).length;
  const suits = (node: TrimmedNode): boolean =>
    ['HEALTHY', 'DEGRADED'].includes(partitionStateOf(node, shape.partitionShape) ?? '') &&
    !hasQuarantineMarks(node) &&
    !isHeld(node) &&
    !isUnderMaintenance(node) &&
    constraints.every(
      ({ flavorLabels, ...pod }) =>
        !unfitnessOf(node, pod) && !unfitnessOf(node, { ...pod, nodeSelector: flavorLabels }),
    );
  return (nodes) => nodes.length === size && nodes.every(suits);
}

/** Tells whether a Node is of the replica's flavor and pool, in whatever state it is now. */
export function membershipFor(
  snapshot: WorkloadSnapshot,
  { demand }: Replica,
): (node: TrimmedNode) => boolean {
  const constraints = demand.members.map(({ podSet }) => constraintsOf(snapshot, podSet));
  return ({ metadata }) =>
    constraints.every(
      ({ nodeSelector, flavorLabels, hasUnknownTolerations }) =>
        !hasUnknownTolerations &&
        !unfitnessOf({ metadata }, { nodeSelector: { ...nodeSelector, ...flavorLabels } }),
    );
}
