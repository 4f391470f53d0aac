import type { Policy } from '../../../config/policy.js';
import { partitionIdOf, partitionsOfNode } from '../../../node/labels.js';
import { isSuspect, quarantinedUntil } from '../../../node/quarantine-marks.js';
import { isForeign, isOwnedBy } from '../../../slice/ownership.js';
import { isTerminating } from '../../../slice/phase.js';
import { partitionKey } from '../../../slice/shape.js';
import type { Placement } from '../../../workload/demands.js';
import {
  describeFindings,
  evidenceFor,
  flavorRead,
  unfitNodes,
  vacatedNodes,
} from '../node-fitness.js';
import { slicesOverlapping } from '../occupancy.js';
import { earliest, type Read } from '../plan.js';
import { describeHolder } from '../progress.js';
import { hostnamesOf, type Replica, replicaOn } from '../replicas/replica.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { labelDeadline } from '../unlabelled-failure.js';
import { mayStartPods } from '../verdicts.js';
import { type NodeFinding, wantedBy, type WantedSlice } from '../wanted.js';
import { positionsOf } from './suitability.js';
import type { Spares } from './spares.js';
import type { RepairState } from './state.js';

/** Where a replica's new Slice goes, with what must be read to be sure, and when that could change. */
export type Site = { confirm: Read[]; wakeAt?: number } & (
  | { kind: 'in-place'; wanted: WantedSlice }
  | { kind: 'elsewhere'; wanted: WantedSlice; to: Record<string, string> }
  /** Unless it `isLasting`, the nodes may become usable, or a spare free. */
  | { kind: 'nowhere'; why: string; isLasting: boolean; evidence: Read[] }
);

/** Why a partition cannot have the Slice. `isLasting` is set when waiting would not change that. */
type Obstacle = NodeFinding & { isLasting?: boolean; cause?: string; countsFrom?: number };

export interface SiteInput {
  snapshot: WorkloadSnapshot;
  policy: Policy;
  /** Undefined when the Slice may not be moved. */
  spares?: Spares;
}

/** In place while the partitions are usable and have not failed twice, and else on spares. */
export function chooseSite(state: RepairState, input: SiteInput): Site {
  const { repair, replica } = state;
  const { snapshot, policy, spares } = input;
  const positions = positionsOf(replica);
  const found = positions.map((placement) => obstaclesOn(placement, state, input));
  // Forming may restart a node, which is no reason to leave the Slice that is forming on it.
  const isPassing = ({ cause, countsFrom = 0 }: Obstacle): boolean =>
    state.name === 'Forming' && (cause === 'chips' || snapshot.now < countsFrom);
  const obstacles = found.map((some) => some.filter((one) => !isPassing(one)));
  const graceEnds = earliest(
    found
      .flat()
      .filter(isPassing)
      .map((one) => one.countsFrom || undefined),
  );
  const { wanted, notWhole } = wantedBy(replica, snapshot.cluster);
  const blocked = [...obstacles.keys()].filter((at) => obstacles[at]!.length > 0);
  // GKE has blamed the replica's only partition, so its label would add nothing.
  const isBlamed =
    policy.taintFailedPartitions &&
    positions.length === 1 &&
    wanted !== undefined &&
    repair.blamed === wanted.name &&
    snapshot.now < labelDeadline(repair.failedAt);
  const isSuspected = (at: number): boolean =>
    state.name !== 'Forming' &&
    (isBlamed || repair.suspects.includes(idOf(positions[at]!, replica, snapshot) ?? ''));
  const leaving = blocked.length > 0 ? blocked : [...positions.keys()].filter(isSuspected);

  const to =
    leaving.length > 0 ? spares?.take(replica, leaving, repair, blocked.length > 0) : undefined;
  const moved =
    to &&
    wantedBy(replicaOn(replica.demand, spares!.placementAfter(replica, to)), snapshot.cluster);
  if (to && moved?.wanted) {
    // The flavors are read again before each move, and the room on the spare before it is stored.
    const isNew = repair.move?.hosts !== moved.wanted.hosts;
    const confirm = [
      flavorsOf(replica, snapshot),
      ...(isNew ? [spares!.roomRead(Object.values(to))] : []),
    ];
    const wakeAt = isBlamed ? labelDeadline(repair.failedAt) : undefined;
    return { kind: 'elsewhere', wanted: moved.wanted, to, confirm, wakeAt };
  }

  const wakeAt = earliest([graceEnds, spares?.roomKnownUntil]);
  const findings: Obstacle[] = blocked.length > 0 ? obstacles.flat() : notWhole;
  if (wanted && findings.length === 0) return { kind: 'in-place', wanted, confirm: [], wakeAt };
  return { ...nowhere(findings, leaving.length, replica, wanted, input), wakeAt };
}

/** Its partitions are in doubt but usable, so it needs a spare less than others may. */
export function prefersSpare(state: RepairState, input: SiteInput): boolean {
  const { repair, replica } = state;
  return (
    (repair.suspects.length > 0 || repair.blamed !== undefined) &&
    positionsOf(replica).every((placement) => obstaclesOn(placement, state, input).length === 0)
  );
}

/** Why the replica has no site, when this many of its partitions cannot stay. */
function nowhere(
  findings: Obstacle[],
  leaving: number,
  replica: Replica,
  wanted: WantedSlice | undefined,
  { snapshot, spares }: SiteInput,
): Site {
  const flavors = flavorsOf(replica, snapshot);
  const lasting = findings.filter(({ isLasting }) => isLasting);
  const isLasting = lasting.length > 0 && !spares?.couldHave(replica, leaving);
  const shown = isLasting ? lasting : findings;
  const noSpare = isLasting
    ? 'the block has no partition that the pods could move to'
    : `no spare ${replica.demand.shape.partitionShape} partition is free`;
  const noMove = isLasting ? ', and the Slice may not be moved' : '';
  const holders = wanted ? slicesOverlapping(snapshot.cluster, wanted.spec) : [];
  const isUnread = flavors.names.some(
    (name) => typeof snapshot.cluster.queueObject('flavor', name) !== 'object',
  );
  return {
    kind: 'nowhere',
    why: describeFindings(shown) + (spares ? `, and ${noSpare}` : noMove),
    isLasting,
    evidence: [
      ...evidenceFor(shown, snapshot.workload),
      { kind: 'slices', names: holders.map(({ metadata }) => metadata.name) },
    ],
    confirm: isUnread ? [flavors] : [],
  };
}

function flavorsOf(
  { demand }: Replica,
  { workload }: WorkloadSnapshot,
): Read & { names: string[] } {
  return flavorRead(
    workload,
    demand.members.map(({ podSet }) => podSet),
  );
}

function idOf(
  placement: Placement,
  { demand }: Replica,
  { cluster }: WorkloadSnapshot,
): string | undefined {
  const node = cluster.nodeByHostname(placement[0]?.hostname ?? '');
  return node && partitionIdOf(node, demand.shape.partitionShape);
}

function touching(id: string, { demand }: Replica, { cluster }: WorkloadSnapshot): string[] {
  return cluster.nodesIn(partitionKey(demand.shape.partitionShape, id)).flatMap(partitionsOfNode);
}

function obstaclesOn(
  placement: Placement,
  { repair, replica }: RepairState,
  { snapshot, policy }: SiteInput,
): Obstacle[] {
  const endsAt = repair.startedAt + policy.repairTimeoutMs;
  const { cluster, workload } = snapshot;
  const part = { ...replica, placement };
  const hostnames = hostnamesOf(placement);
  const id = idOf(placement, replica, snapshot);
  const isGone = ({ hostnames: [hostname] }: NodeFinding): boolean =>
    !cluster.nodeByHostname(hostname!);
  // A suspect is not probed while a job is placed on it, so its hold does not end either.
  const staysQuarantined = ({ hostnames: [hostname], cause }: Obstacle): boolean => {
    const node = cluster.nodeByHostname(hostname!)!;
    return cause === 'taint' && (isSuspect(node) || (quarantinedUntil(node) ?? 0) > endsAt);
  };
  const unlabelled = hostnames.filter((hostname) => {
    const node = cluster.nodeByHostname(hostname);
    return node && !partitionIdOf(node, replica.demand.shape.partitionShape);
  });
  // Another Workload's Slice that is only draining will leave, so it is waited for.
  const rivals = hostnames
    .flatMap((hostname) => cluster.workloadsOn(hostname))
    .filter((other) => other !== workload);
  const holder = (id === undefined ? [] : touching(id, replica, snapshot))
    .flatMap((key) => cluster.slicesOn(key))
    .find(
      (slice) =>
        !isTerminating(slice) &&
        (isForeign(slice) ||
          rivals.some((rival) => mayStartPods(rival) && isOwnedBy(slice, rival.metadata))),
    );
  return [
    ...vacatedNodes(snapshot, policy, [part]).map((finding) => ({ ...finding, isLasting: true })),
    ...wantedBy(part, cluster).broken.map((finding) => ({
      ...finding,
      isLasting: isGone(finding),
    })),
    ...unlabelled.map((hostname) => ({
      message: `Node ${hostname} has no partition label`,
      hostnames: [hostname],
    })),
    ...unfitNodes(snapshot, [part]).map((finding) => ({
      ...finding,
      isLasting: staysQuarantined(finding),
    })),
    ...(holder
      ? [
          {
            message: `Slice ${holder.metadata.name} (${describeHolder(holder)}) has taken its nodes`,
            hostnames: [],
            isLasting: true,
          },
        ]
      : []),
  ];
}
