import { Cache } from '../../kube/cache.js';
import type { KubeClient } from '../../kube/client.js';
import { isNotFound } from '../../kube/errors.js';
import { NODES } from '../../kube/resources.js';
import type { Index } from '../../kube/store.js';
import type { Node } from '../../kube/types.js';
import type { Slice } from '../../slice/slice.js';
import {
  BLOCK,
  CUBE,
  PARTITION_NODES,
  partitionLabel,
  type PartitionShape,
  SLICE_NAME,
  SLICE_TOPOLOGY,
} from '../labels.js';
import { mergePatch } from '../writes.js';

export function partitionShapeOf({ spec }: Slice): PartitionShape {
  return spec.topology in PARTITION_NODES ? (spec.topology as PartitionShape) : CUBE;
}

/** The Nodes, and which Slice holds each. */
export class Hardware {
  readonly nodes: Cache<Node>;
  private readonly byPartition: Index<Node>;
  /** Node name to Slice name. */
  private readonly holders = new Map<string, string>();
  private readonly held = new Map<string, string[]>();
  private readonly unhealthyHosts = new Set<string>();

  constructor(private readonly api: KubeClient) {
    this.nodes = new Cache(api, NODES, {
      selection: { metadataOnly: true },
      trim: ({ metadata: { name, uid, resourceVersion, labels } }) => ({
        metadata: { name, uid, resourceVersion, labels },
      }),
    });
    this.byPartition = this.nodes.index(({ metadata: { labels } }) =>
      Object.keys(PARTITION_NODES).map(
        (shape) => `${shape}/${labels?.[partitionLabel(shape, 'id')]}`,
      ),
    );
  }

  /** Why these partitions cannot make a Slice, whoever holds them. */
  flawOf(slice: Slice): string | undefined {
    const shape = partitionShapeOf(slice);
    for (const id of slice.spec.partitionIds) {
      const nodes = this.byPartition.get(`${shape}/${id}`);
      if (nodes.length === 0) return `no ${shape} partition has the id ${id}`;
      // A Node with no smaller partitions stands for a whole cube.
      const whole =
        nodes.length === 1 && !nodes[0]!.metadata.labels?.[partitionLabel('2x2x1', 'id')];
      if (nodes.length < PARTITION_NODES[shape] && !whole)
        return `partition ${id} has ${nodes.length} of its ${PARTITION_NODES[shape]} nodes`;
    }
    const blocks = new Set(this.nodesOf(slice).map(({ metadata }) => metadata.labels?.[BLOCK]));
    return blocks.size > 1 ? 'PreflightError: the partitions lie in several blocks' : undefined;
  }

  /** Takes the Slice's Nodes, or names the Slice that is in the way. */
  claim(slice: Slice): string | undefined {
    const { name } = slice.metadata;
    if (this.held.has(name)) return undefined;
    const nodes = this.nodesOf(slice).map(({ metadata }) => metadata.name);
    const other = nodes.map((node) => this.holders.get(node)).find(Boolean);
    if (other) return other;
    for (const node of nodes) this.holders.set(node, name);
    this.held.set(name, nodes);
    return undefined;
  }

  free({ metadata: { name } }: Slice): void {
    for (const node of this.held.get(name) ?? []) this.holders.delete(node);
    this.held.delete(name);
  }

  /** The name of the Slice that holds the host. */
  holderOf(host: string): string | undefined {
    return this.holders.get(host);
  }

  /** The other hosts of that Slice. */
  peersOf(host: string): string[] {
    return (this.held.get(this.holderOf(host) ?? '') ?? []).filter((other) => other !== host);
  }

  /** Sets the state of each partition around the host. It is healthy only if all its hosts are. */
  async labelHealth(host: string, isHealthy: boolean): Promise<void> {
    if (isHealthy) this.unhealthyHosts.delete(host);
    else this.unhealthyHosts.add(host);
    const changes = new Map<string, Record<string, string>>();
    for (const shape of Object.keys(PARTITION_NODES)) {
      const id = this.nodes.get(host)?.metadata.labels?.[partitionLabel(shape, 'id')];
      const members = id ? this.byPartition.get(`${shape}/${id}`) : [];
      const names = members.map(({ metadata }) => metadata.name);
      const state = names.some((name) => this.unhealthyHosts.has(name)) ? 'UNHEALTHY' : 'HEALTHY';
      for (const name of names)
        changes.set(name, { ...changes.get(name), [partitionLabel(shape, 'state')]: state });
    }
    await Promise.all([...changes].map(([name, labels]) => this.labelNode(name, labels)));
  }

  /** Puts the Slice's name and shape on the Nodes that it holds, or takes them off. */
  async label({ metadata, spec }: Slice, present: boolean): Promise<void> {
    const labels = {
      [SLICE_NAME]: present ? metadata.name : null,
      [SLICE_TOPOLOGY]: present ? spec.topology : null,
    };
    const nodes = this.held.get(metadata.name) ?? [];
    await Promise.all(nodes.map((name) => this.labelNode(name, labels)));
  }

  private async labelNode(name: string, labels: Record<string, string | null>): Promise<void> {
    await mergePatch(this.api, NODES, { name }, { metadata: { labels } }).catch(
      (error: unknown) => {
        if (!isNotFound(error)) throw error;
      },
    );
  }

  private nodesOf(slice: Slice): Node[] {
    const shape = partitionShapeOf(slice);
    return slice.spec.partitionIds.flatMap((id) => this.byPartition.get(`${shape}/${id}`));
  }
}
