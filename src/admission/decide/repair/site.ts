import type { Policy } from '../../../config/policy.js';
import { partitionIdOf, partitionsOfNode } from '../../../node/labels.js';
import { isSuspect, quarantinedUntil } from '../../../node/quarantine-marks.js';
import { isForeign, isOwnedBy } from '../../../slice/ownership.js';
import { isTerminating } from '../../../slice/phase.js';
import { partitionKey } from '../../../slice/shape.js';
import { partitionsOfSlice } from '../../../slice/slice.js';
import type { Run } from '../../../workload/demands.js';
import { isAdmitted } from '../../../workload/lifecycle.js';
import { describeFindings, evidenceFor, flavorRead, unfitNodes } from '../node-fitness.js';
import { slicesOverlapping } from '../occupancy.js';
import type { Read } from '../plan.js';
import { describeHolder } from '../progress.js';
import { hostnamesOf, type Replica, replicaOn } from '../replicas/replica.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { type NodeFinding, wantedBy, type WantedSlice } from '../wanted.js';
import type { Repair } from '../replicas/record.js';
import { positionsOf, Spares } from './spares.js';

/** Where a replica's new Slice goes. */
export type Site =
  | { kind: 'in-place'; wanted: WantedSlice }
  | { kind: 'elsewhere'; wanted: WantedSlice; to: Record<string, string> }
  /** The nodes may become usable, or a spare free. */
  | { kind: 'nowhere-yet'; why: string }
  | { kind: 'nowhere'; why: string; evidence: Read[] };

/** Why a partition cannot have the Slice. `isLasting` is set when waiting would not change that. */
type Obstacle = NodeFinding & { isLasting?: boolean; cause?: string };

export interface SiteInput {
  snapshot: WorkloadSnapshot;
  policy: Policy;
  mayMove: boolean;
  /** The keys of the partitions that the Workload's other repairs are moving to. */
  promised: Set<string>;
}

/** In place while the partitions are usable and have not failed twice, and else on spares. */
export function chooseSite(repair: Repair, replica: Replica, input: SiteInput): Site {
  const { snapshot, mayMove, promised } = input;
  const { shape } = replica.demand;
  const positions = positionsOf(replica);
  const obstacles = positions.map((run) =>
    obstaclesOn(run, replica, snapshot, repair.startedAt + input.policy.repairTimeoutMs),
  );
  const { wanted, miscut } = wantedBy(replica, snapshot.cluster);
  const blocked = [...obstacles.keys()].filter((at) => obstacles[at]!.length > 0);
  const leaving =
    blocked.length > 0
      ? blocked
      : [...positions.keys()].filter((at) =>
          repair.suspects.includes(idOf(positions[at]!, replica, snapshot) ?? ''),
        );

  let mayMoveLater = false;
  if (mayMove && leaving.length > 0) {
    const spares = new Spares(snapshot, replica);
    const usable = spares.usable().filter((id) => !repair.suspects.includes(id));
    const free = usable.filter(
      (id) =>
        spares.isFree(id) && !touching(id, replica, snapshot).some((key) => promised.has(key)),
    );
    // A move that is stored keeps its spares, since another Workload may have left them to it.
    const stored = leaving.map((at) => repair.move?.to[at] ?? '');
    const ids = stored.every((id) => free.includes(id))
      ? stored
      : spares.choose(free, leaving.length);
    const to = Object.fromEntries(ids?.map((id, at) => [leaving[at]!, id]) ?? []);
    const moved = ids && wantedBy(replicaOn(replica.demand, spares.runAfter(to)), snapshot.cluster);
    if (moved?.wanted) return { kind: 'elsewhere', wanted: moved.wanted, to };
    mayMoveLater = usable.length >= leaving.length;
  }

  const findings: Obstacle[] = blocked.length > 0 ? obstacles.flat() : miscut;
  if (wanted && findings.length === 0) return { kind: 'in-place', wanted };
  const lasting = findings.filter(({ isLasting }) => isLasting);
  if (lasting.length === 0 || mayMoveLater)
    return {
      kind: 'nowhere-yet',
      why:
        describeFindings(findings) +
        (mayMove ? `, and no spare ${shape.partitionShape} partition is free` : ''),
    };
  const holders = slicesOverlapping(
    snapshot.cluster,
    wanted?.spec ?? { type: '', topology: '', partitionIds: [] },
  );
  return {
    kind: 'nowhere',
    why: `${describeFindings(lasting)}, and ${mayMove ? 'the block has no partition that the pods could move to' : 'the Slice may not be moved'}`,
    evidence: [
      ...evidenceFor(lasting, snapshot.workload),
      { kind: 'slices', names: holders.map(({ metadata }) => metadata.name) },
    ],
  };
}

/** The flavors must be known before a site is chosen. They are read again before each move. */
export function flavorReadsFor(
  site: Site | undefined,
  replica: Replica,
  { workload, cluster }: WorkloadSnapshot,
): Read[] {
  const read = flavorRead(
    workload,
    replica.demand.members.map(({ podSet }) => podSet),
  );
  const isUnread = read.names.some(
    (name) => typeof cluster.queueObject('flavor', name) !== 'object',
  );
  return site && site.kind !== 'in-place' && (site.kind === 'elsewhere' || isUnread) ? [read] : [];
}

/** The keys of the partitions that the site's Slice takes. */
export function partitionsOf(site: Site): string[] {
  return 'wanted' in site ? partitionsOfSlice(site.wanted.spec).sort() : [];
}

function idOf(run: Run, { demand }: Replica, { cluster }: WorkloadSnapshot): string | undefined {
  const node = cluster.nodeByHostname(run[0]?.hostname ?? '');
  return node && partitionIdOf(node, demand.shape.partitionShape);
}

function touching(id: string, { demand }: Replica, { cluster }: WorkloadSnapshot): string[] {
  return cluster.nodesIn(partitionKey(demand.shape.partitionShape, id)).flatMap(partitionsOfNode);
}

function obstaclesOn(
  run: Run,
  replica: Replica,
  snapshot: WorkloadSnapshot,
  endsAt: number,
): Obstacle[] {
  const { cluster, workload } = snapshot;
  const part = { ...replica, run };
  const hostnames = hostnamesOf(run);
  const id = idOf(run, replica, snapshot);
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
          rivals.some((rival) => isAdmitted(rival) && isOwnedBy(slice, rival.metadata))),
    );
  return [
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
