import { BLOCK_LABEL, hostnameOf, partitionIdOf, partitionsOfNode } from '../../../node/labels.js';
import { maintenanceScheduledAt } from '../../../node/maintenance.js';
import type { TrimmedNode } from '../../../node/trim.js';
import { troublesOf } from '../../../node/trouble.js';
import { isIdle, isOwnedBy } from '../../../slice/ownership.js';
import { isReady, isTerminating, phaseOf } from '../../../slice/phase.js';
import { PARTITION_SHAPES, partitionKey } from '../../../slice/shape.js';
import type { Slice } from '../../../slice/slice.js';
import { assignmentOf, domainsOf } from '../../../workload/assignment.js';
import type { Demand, Placement } from '../../../workload/demands.js';
import { NODE_RESOURCES } from '../../../node/resources.js';
import { requestOf } from '../../../workload/pod-template.js';
import { workersOf } from '../node-fitness.js';
import { earliest, type Read } from '../plan.js';
import { recordOf, type Repair } from '../replicas/record.js';
import { hostnamesOf, type Replica } from '../replicas/replica.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { membershipFor, positionsOf, suitabilityFor } from './suitability.js';

/** Other pods are not watched, so a node that they had filled is looked at again after this long. */
const USAGE_LIFETIME_MS = 60_000;
/** It outweighs any fit, so that a spare with maintenance ahead is taken last. */
const COST_OF_MAINTENANCE = 1e6;

/**
 * Finds the partitions that Kueue could have chosen for one demand's pods. One decision shares it
 * among that demand's repairs, so a block is searched once however many replicas wait.
 */
export class Spares {
  /** When a spare that was passed over for lack of room is worth another look. */
  roomKnownUntil?: number;
  private readonly demand: Demand;
  private readonly suits: (nodes: TrimmedNode[]) => boolean;
  private readonly isRewritable: boolean;
  private readonly podsOnAHost: number;
  /** The level of which Kueue keeps the whole pod set in one domain, if other replicas stay there. */
  private readonly requiredLevel: string;
  /** A Node of the pod set, which shows that domain, and the block of a replica whose Nodes are gone. */
  private readonly anchor?: TrimmedNode;
  /** The spares of the job's stored moves, which another repair takes only if it must. */
  private readonly storedSpares: Set<string>;
  private readonly freeByBlock = new Map<string, string[]>();
  private readonly costs = new Map<string, number>();

  /** `promised` are the keys of the partitions that the Workload's repairs are moving to. */
  constructor(
    private readonly snapshot: WorkloadSnapshot,
    sample: Replica,
    private readonly promised: Set<string>,
  ) {
    const { workload } = snapshot;
    const demand = (this.demand = sample.demand);
    this.suits = suitabilityFor(snapshot, sample);
    this.podsOnAHost = (sample.placement[0]?.chips ?? 0) / demand.members.at(-1)!.tpusPerPod;
    this.isRewritable = demand.members.every(
      ({ podSet }) => assignmentOf(workload, podSet.name)?.topologyAssignment?.levels?.length === 1,
    );
    const level = workersOf(demand).topologyRequest?.required;
    const assigned = domainsOf(workload, workersOf(demand)).domains ?? [];
    this.requiredLevel = level && assigned.length > sample.placement.length ? level : '';
    this.anchor = this.firstNodeOf(assigned);
    const { repairs } = recordOf(workload);
    this.storedSpares = new Set(repairs.flatMap(({ move }) => Object.values(move?.to ?? {})));
  }

  /** Free partitions for the replica's positions that are `leaving`, or undefined if too few are. */
  take(
    replica: Replica,
    leaving: number[],
    repair: Pick<Repair, 'suspects' | 'move'>,
    mustLeave = true,
  ): Record<string, string> | undefined {
    const all = this.freeIn(this.blockOf(replica)).filter((id) => !this.isPromised(id));
    const trusted = all.filter((id) => !repair.suspects.includes(id));
    // An eviction would put the job on a suspect too, so one will do if the replica cannot stay.
    const free = mustLeave && trusted.length < leaving.length ? all : trusted;
    if (free.length < leaving.length) return undefined;
    // A move that is stored keeps its spares, since another Workload may have left them to it.
    const stored = leaving.map((at) => repair.move?.to[at] ?? '');
    const isKept =
      stored.every((id) => free.includes(id)) && new Set(stored).size === stored.length;
    const unclaimed = free.filter((id) => stored.includes(id) || !this.storedSpares.has(id));
    const choice = unclaimed.length < leaving.length ? free : unclaimed;
    const ids = isKept ? stored : this.best(choice, leaving.length);
    for (const id of ids) this.promised.add(this.keyOf(id));
    return Object.fromEntries(ids.map((id, at) => [leaving[at]!, id]));
  }

  /**
   * Whether the block has this many suitable partitions besides the job's own, free or not. One that
   * is in trouble under another job is judged when that job leaves it.
   */
  couldHave(replica: Replica, count: number): boolean {
    const { cluster, workload } = this.snapshot;
    const isOwn = (node: TrimmedNode): boolean =>
      cluster.workloadsOn(hostnameOf(node) ?? '').includes(workload);
    const isAwaited = (node: TrimmedNode): boolean =>
      cluster.workloadsOn(hostnameOf(node) ?? '').length > 0 && troublesOf(node).length > 0;
    const isMember = membershipFor(this.snapshot, replica);
    const mayRecover = (nodes: TrimmedNode[]): boolean =>
      nodes.some(isAwaited) && this.isInDomain(nodes) && nodes.every(isMember);
    let found = 0;
    return this.idsIn(this.blockOf(replica)).some((id) => {
      const nodes = this.nodesIn(id);
      return !nodes.some(isOwn) && (this.admits(nodes) || mayRecover(nodes)) && ++found >= count;
    });
  }

  /** The read that shows what other pods take of these partitions. */
  roomRead(ids: string[]): Read {
    const nodes = ids.flatMap((id) => this.nodesIn(id));
    return { kind: 'usage', nodeNames: nodes.map(({ metadata }) => metadata.name) };
  }

  /** The replica's hosts once the partitions at some positions are replaced, in rank order. */
  placementAfter(replica: Replica, to: Record<string, string>): Placement {
    return positionsOf(replica).flatMap((hosts, at) => {
      const id = to[at];
      if (id === undefined) return hosts;
      const [old, spare] = [hostnamesOf(hosts), this.hostnamesIn(id)];
      return hosts.map(({ hostname, chips }) => ({
        hostname: spare[old.indexOf(hostname)] ?? '',
        chips,
      }));
    });
  }

  private blockOf({ placement }: Replica): string {
    return (this.firstNodeOf(placement) ?? this.anchor)?.metadata.labels?.[BLOCK_LABEL] ?? '';
  }

  private firstNodeOf(hosts: { hostname: string }[]): TrimmedNode | undefined {
    const { cluster } = this.snapshot;
    return cluster.nodeByHostname(
      hosts.find(({ hostname }) => cluster.nodeByHostname(hostname))?.hostname ?? '',
    );
  }

  private idsIn(block: string): string[] {
    const byBlock = this.snapshot.cluster.partitionsByBlock(this.demand.shape.partitionShape);
    return this.isRewritable ? (byBlock.get(block) ?? []) : [];
  }

  /** Most partitions are taken, which their first Node shows, so that is asked first. */
  private freeIn(block: string): string[] {
    const free =
      this.freeByBlock.get(block) ??
      this.idsIn(block).filter((id) => {
        const nodes = this.nodesIn(id);
        return (
          nodes.every((node) => this.isFree(node)) &&
          this.admits(nodes) &&
          nodes.every((node) => this.hasRoom(node))
        );
      });
    this.freeByBlock.set(block, free);
    return free;
  }

  private admits(nodes: TrimmedNode[]): boolean {
    return this.isInDomain(nodes) && this.suits(nodes);
  }

  private isInDomain(nodes: TrimmedNode[]): boolean {
    const level = this.requiredLevel;
    const domain = this.anchor?.metadata.labels?.[level];
    return nodes.every(({ metadata }) => metadata.labels?.[level] === domain);
  }

  private hasRoom({ metadata, allocatable }: TrimmedNode): boolean {
    const { cluster, now } = this.snapshot;
    const usage = cluster.usageOf(metadata.name);
    const knownUntil = (usage?.readAt ?? 0) + USAGE_LIFETIME_MS;
    const used = now < knownUntil ? usage?.requests : undefined;
    const { spec } = workersOf(this.demand).template ?? {};
    const isFull = NODE_RESOURCES.some((name) => {
      const needed = this.podsOnAHost * requestOf(spec, name);
      return needed > 0 && needed + (used?.[name] ?? 0) > (allocatable?.[name] ?? Infinity);
    });
    if (isFull && used) this.roomKnownUntil = earliest([this.roomKnownUntil, knownUntil]);
    return !isFull;
  }

  private isPromised(id: string): boolean {
    return (
      this.promised.size > 0 &&
      this.nodesIn(id).some((node) => partitionsOfNode(node).some((key) => this.promised.has(key)))
    );
  }

  /** The best `count` of these free partitions: an idle Slice that fits exactly, or the tightest fits. */
  private best(free: string[], count: number): string[] {
    for (const id of free) if (!this.costs.has(id)) this.costs.set(id, this.costOf(id));
    const untroubled = free.filter((id) => this.costs.get(id)! < COST_OF_MAINTENANCE);
    const eligible = new Set(untroubled.length >= count ? untroubled : free);
    const fitting = free
      .flatMap((id) => this.snapshot.cluster.slicesOn(this.keyOf(id)))
      .filter(
        (slice) =>
          !isTerminating(slice) &&
          slice.spec.topology === this.demand.shape.name &&
          slice.spec.partitionIds.every((id) => eligible.has(id)),
      );
    const warm = fitting.find(isReady) ?? fitting.find((slice) => phaseOf(slice) === 'forming');
    if (warm?.spec.partitionIds.length === count) return warm.spec.partitionIds;
    return free.toSorted((a, b) => this.costs.get(a)! - this.costs.get(b)!).slice(0, count);
  }

  /**
   * Taking a partition breaks up the free partitions around it, so the fewer free nodes those hold,
   * the tighter the fit. Of equal fits, one with no idle Slice to dismantle is quicker.
   */
  private costOf(id: string): number {
    const { cluster } = this.snapshot;
    const nodes = this.nodesIn(id);
    const larger = PARTITION_SHAPES.slice(
      PARTITION_SHAPES.indexOf(this.demand.shape.partitionShape) + 1,
    );
    const freeAround = larger
      .flatMap((shape) =>
        cluster.nodesIn(partitionKey(shape, partitionIdOf(nodes[0]!, shape) ?? '')),
      )
      .filter((node) => this.isFree(node));
    const hasSlice = nodes.some((node) => this.slicesOver(node).length > 0);
    const maintenance = nodes.some(maintenanceScheduledAt) ? COST_OF_MAINTENANCE : 0;
    return maintenance + 2 * freeAround.length + Number(hasSlice);
  }

  /** No Workload, pod or Slice is on it, other than an idle Slice, and nobody is about to be. */
  private isFree(node: TrimmedNode): boolean {
    const { cluster, workload } = this.snapshot;
    const isLeaving = (slice: Slice): boolean =>
      isIdle(slice) || (isTerminating(slice) && isOwnedBy(slice, workload.metadata));
    return (
      cluster.workloadsOn(hostnameOf(node) ?? '').length === 0 &&
      cluster.podsOn(node.metadata.name).length === 0 &&
      this.slicesOver(node).every(isLeaving) &&
      partitionsOfNode(node).every((key) => !cluster.creatingOn(key))
    );
  }

  private slicesOver(node: TrimmedNode): Slice[] {
    return partitionsOfNode(node).flatMap((key) => this.snapshot.cluster.slicesOn(key));
  }

  private keyOf(id: string): string {
    return partitionKey(this.demand.shape.partitionShape, id);
  }

  private nodesIn(id: string): TrimmedNode[] {
    return this.snapshot.cluster.nodesIn(this.keyOf(id));
  }

  /** In Kueue's order, which is by the ids of the partitions from the largest down, then by name. */
  private hostnamesIn(id: string): string[] {
    const pathOf = (node: TrimmedNode): string =>
      [...partitionsOfNode(node).toReversed(), hostnameOf(node)].join(' ');
    return this.nodesIn(id)
      .toSorted((a, b) => (pathOf(a) < pathOf(b) ? -1 : 1))
      .map((node) => hostnameOf(node) ?? '');
  }
}
