import { unfitnessOf } from '../../../node/fitness.js';
import {
  BLOCK_LABEL,
  hostnameOf,
  partitionIdOf,
  partitionsOfNode,
  partitionStateOf,
} from '../../../node/labels.js';
import { hasQuarantineMarks } from '../../../node/quarantine-marks.js';
import type { TrimmedNode } from '../../../node/trim.js';
import { isIdle, isOwnedBy } from '../../../slice/ownership.js';
import { isReady, isTerminating } from '../../../slice/phase.js';
import { PARTITION_SHAPES, partitionKey } from '../../../slice/shape.js';
import type { Slice } from '../../../slice/slice.js';
import { assignmentOf, domainsOf } from '../../../workload/assignment.js';
import type { Run } from '../../../workload/demands.js';
import { constraintsOf, workersOf } from '../node-fitness.js';
import { hostnamesOf, type Replica } from '../replicas/replica.js';
import type { WorkloadSnapshot } from '../snapshot.js';

/** The replica's hosts, cut into its partitions. It needs no Node, since some may be gone. */
export function positionsOf({ demand: { shape }, run }: Replica): Run[] {
  const size = run.length / shape.partitions;
  return Array.from({ length: shape.partitions }, (_, at) => run.slice(at * size, (at + 1) * size));
}

/** Finds the partitions that Kueue could have chosen for one replica's pods. */
export class Spares {
  private readonly admits: (node: TrimmedNode) => boolean;
  /** Undefined when the replica cannot be moved at all. */
  private readonly block?: string;

  constructor(
    private readonly snapshot: WorkloadSnapshot,
    private readonly replica: Replica,
  ) {
    const { workload, cluster } = snapshot;
    const { members, shape } = replica.demand;
    const workers = workersOf(replica.demand);
    const constraints = members.map(({ podSet }) => constraintsOf(snapshot, podSet));
    const assigned = domainsOf(workload, workers).domains ?? [];
    // Kueue keeps all the pods of a pod set in one domain of the level that it requires.
    const required = workers.topologyRequest?.required;
    const anchor = [...replica.run, ...(required ? assigned : [])]
      .map(({ hostname }) => cluster.nodeByHostname(hostname))
      .find(Boolean)?.metadata.labels;
    const staysBehind = required && assigned.length > replica.run.length ? required : BLOCK_LABEL;

    const isRewritable = members.every(
      ({ podSet }) => assignmentOf(workload, podSet.name)?.topologyAssignment?.levels?.length === 1,
    );
    const isFlavorKnown = constraints.every(({ hasUnknownTolerations }) => !hasUnknownTolerations);
    if (isRewritable && isFlavorKnown) this.block = anchor?.[BLOCK_LABEL];
    this.admits = (node) => {
      const { labels = {} } = node.metadata;
      const state = partitionStateOf(node, shape.partitionShape);
      return (
        labels[BLOCK_LABEL] === this.block &&
        labels[staysBehind] === anchor?.[staysBehind] &&
        (state === 'HEALTHY' || state === 'DEGRADED') &&
        !hasQuarantineMarks(node) &&
        constraints.every(
          ({ flavorLabels, ...pod }) =>
            !unfitnessOf(node, pod) && !unfitnessOf(node, { ...pod, nodeSelector: flavorLabels }),
        )
      );
    };
  }

  /** The ids of the usable partitions other than the job's own, whether or not they are free. */
  usable(): string[] {
    const { cluster, workload } = this.snapshot;
    const { partitionShape } = this.replica.demand.shape;
    const nodes = this.block === undefined ? [] : cluster.nodesInBlock(this.block);
    const isOwn = (hostname: string): boolean => cluster.workloadsOn(hostname).includes(workload);
    return [...new Set(nodes.flatMap((node) => partitionIdOf(node, partitionShape) ?? []))]
      .filter((id) => this.isUsable(id) && !this.hostnamesIn(id).some(isOwn))
      .sort();
  }

  isUsable(id: string): boolean {
    const nodes = this.nodesIn(id);
    return (
      nodes.length === hostnamesOf(positionsOf(this.replica)[0]!).length && nodes.every(this.admits)
    );
  }

  /** No Workload, pod or Slice is on it, other than an idle Slice, and nobody is about to be. */
  isFree(id: string): boolean {
    return this.nodesIn(id).every((node) => this.isNodeFree(node));
  }

  /** The best `count` of these free partitions: an idle Slice that fits exactly, or the tightest fits. */
  choose(free: string[], count: number): string[] | undefined {
    if (free.length < count) return undefined;
    const { shape } = this.replica.demand;
    const isFree = new Set(free);
    const warm = free
      .flatMap((id) => this.slicesOver(this.nodesIn(id)))
      .find(
        (slice) =>
          isReady(slice) &&
          slice.spec.topology === shape.name &&
          slice.spec.partitionIds.every((id) => isFree.has(id)),
      );
    if (warm?.spec.partitionIds.length === count) return warm.spec.partitionIds;
    const costs = new Map(free.map((id) => [id, this.costOf(id)]));
    return free.toSorted((a, b) => costs.get(a)! - costs.get(b)!).slice(0, count);
  }

  /** The replica's hosts once the partitions at some positions are replaced, in rank order. */
  runAfter(to: Record<string, string>): Run {
    return positionsOf(this.replica).flatMap((hosts, at) => {
      const id = to[at];
      if (id === undefined) return hosts;
      const [old, spare] = [hostnamesOf(hosts), this.hostnamesIn(id)];
      return hosts.map(({ hostname, chips }) => ({
        hostname: spare[old.indexOf(hostname)] ?? '',
        chips,
      }));
    });
  }

  /**
   * Taking a partition breaks up the free partitions around it, so the fewer free nodes those hold,
   * the tighter the fit. Of equal fits, one with no idle Slice to dismantle is quicker.
   */
  private costOf(id: string): number {
    const { cluster } = this.snapshot;
    const nodes = this.nodesIn(id);
    const larger = PARTITION_SHAPES.slice(
      PARTITION_SHAPES.indexOf(this.replica.demand.shape.partitionShape) + 1,
    );
    const freeAround = larger
      .flatMap((shape) =>
        cluster.nodesIn(partitionKey(shape, partitionIdOf(nodes[0]!, shape) ?? '')),
      )
      .filter((node) => this.isNodeFree(node));
    return 2 * freeAround.length + Number(this.slicesOver(nodes).length > 0);
  }

  private isNodeFree(node: TrimmedNode): boolean {
    const { cluster, workload } = this.snapshot;
    const partitions = partitionsOfNode(node);
    const isLeaving = (slice: Slice): boolean =>
      isIdle(slice) || (isTerminating(slice) && isOwnedBy(slice, workload.metadata));
    return (
      cluster.workloadsOn(hostnameOf(node) ?? '').length === 0 &&
      cluster.podsOn(node.metadata.name).length === 0 &&
      this.slicesOver([node]).every(isLeaving) &&
      partitions.every(
        (key) =>
          !cluster.creatingOn(key) &&
          cluster.workloadsRepairingOn(key).every((other) => other === workload),
      )
    );
  }

  private slicesOver(nodes: TrimmedNode[]): Slice[] {
    return nodes.flatMap(partitionsOfNode).flatMap((key) => this.snapshot.cluster.slicesOn(key));
  }

  private nodesIn(id: string): TrimmedNode[] {
    return this.snapshot.cluster.nodesIn(
      partitionKey(this.replica.demand.shape.partitionShape, id),
    );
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
