import PQueue from 'p-queue';
import type { Api } from '../kube/api.js';
import { NODES } from '../kube/resources.js';
import type { Taint } from '../kube/types.js';
import {
  ACCELERATOR,
  BLOCK,
  CUBE,
  HOSTNAME,
  PARTITION_NODES,
  partitionLabel,
  type PartitionShape,
  TPU,
} from './labels.js';

export interface FleetOptions {
  /** Begins every name and id, so that fleets with different prefixes share nothing. */
  prefix?: string;
  blocks?: number;
  /** In each block. */
  cubes?: number;
  /** Pads each Node to about 8 KB, as on GKE. */
  padded?: boolean;
  /** One Node holds a cube's 64 chips, and there are no smaller partitions. */
  wholeCubeNodes?: boolean;
  /** Added to every Node. */
  labels?: Record<string, string>;
}

export interface Partition {
  id: string;
  /** Node names, which are their hostnames too, in Kueue's order. */
  nodes: string[];
}

export interface Cube extends Partition {
  block: string;
  partitions: Record<PartitionShape, Partition[]>;
}

export interface NodeManifest {
  metadata: { name: string; labels: Record<string, string>; annotations?: Record<string, string> };
  spec: { taints: Taint[] };
  status: object;
}

export interface Fleet {
  cubes: Cube[];
  nodes: NodeManifest[];
}

/** Labels each Node with its fleet's prefix, for a ResourceFlavor to select. */
export const FLEET_LABEL = 'sandbox.slicegate.dev/fleet';
const CONCURRENT_CREATES = 16;
const BOOTED = '2025-01-01T00:00:00Z';

/** Block `tpu-b0` has the cube `tpu-b0-c0`, with the Nodes `tpu-b0-c0-n00` to `-n15`. */
export function planFleet(options: FleetOptions = {}): Fleet {
  const { prefix = 'tpu', blocks = 1, cubes: cubesPerBlock = 1 } = options;
  const cubes = numbered(`${prefix}-b`, blocks).flatMap((block) =>
    numbered(`${block}-c`, cubesPerBlock).map((id) => planCube(block, id, options)),
  );
  const nodes = cubes.flatMap((cube) =>
    cube.nodes.map((name) => nodeManifest(name, cube, { ...options, prefix })),
  );
  return { cubes, nodes };
}

export async function createFleet(api: Api, options: FleetOptions = {}): Promise<Fleet> {
  const fleet = planFleet(options);
  const queue = new PQueue({ concurrency: CONCURRENT_CREATES });
  await Promise.all(fleet.nodes.map((node) => queue.add(() => api.create(NODES, node))));
  return fleet;
}

/** Padded with zeros, so that they sort as they count. */
function numbered(stem: string, count: number): string[] {
  const width = String(count - 1).length;
  return Array.from({ length: count }, (_, index) => stem + String(index).padStart(width, '0'));
}

function planCube(block: string, id: string, { wholeCubeNodes }: FleetOptions): Cube {
  const nodes = numbered(`${id}-n`, wholeCubeNodes ? 1 : PARTITION_NODES[CUBE]);
  const partitionsOf = (shape: string, size: number): Partition[] => {
    if (shape === CUBE) return [{ id, nodes }];
    return numbered(`${id}-${shape}-`, wholeCubeNodes ? 0 : nodes.length / size).map(
      (partition, index) => ({
        id: partition,
        nodes: nodes.slice(index * size, (index + 1) * size),
      }),
    );
  };
  const partitions = Object.fromEntries(
    Object.entries(PARTITION_NODES).map(([shape, size]) => [shape, partitionsOf(shape, size)]),
  ) as Cube['partitions'];
  return { id, block, nodes, partitions };
}

function nodeManifest(
  name: string,
  cube: Cube,
  options: FleetOptions & { prefix: string },
): NodeManifest {
  const labels: Record<string, string> = {
    [HOSTNAME]: name,
    [ACCELERATOR]: 'tpu7x',
    [BLOCK]: cube.block,
    'cloud.google.com/gke-accelerator-topology-mode': 'PROVISION_ONLY',
    'cloud.google.com/gke-nodepool': cube.id,
    [FLEET_LABEL]: options.prefix,
  };
  for (const [shape, partitions] of Object.entries(cube.partitions)) {
    const partition = partitions.find(({ nodes }) => nodes.includes(name));
    if (!partition) continue;
    labels[partitionLabel(shape, 'id')] = partition.id;
    labels[partitionLabel(shape, 'state')] = 'HEALTHY';
  }
  const chips = options.wholeCubeNodes ? '64' : '4';
  const capacity = {
    [TPU]: chips,
    cpu: '224',
    memory: '960Gi',
    'ephemeral-storage': '100Gi',
    pods: '110',
  };
  const node = {
    metadata: { name, labels: { ...labels, ...options.labels } },
    spec: { taints: [{ key: TPU, value: 'present', effect: 'NoSchedule' }] },
    status: {
      capacity,
      allocatable: capacity,
      conditions: [
        { type: 'Ready', status: 'True', reason: 'KubeletReady', lastTransitionTime: BOOTED },
      ],
    },
  };
  return options.padded ? padded(node) : node;
}

/** A GKE Node's bulk is in its labels, its annotations and its list of images. */
function padded({ metadata, spec, status }: NodeManifest): NodeManifest {
  const filler = (count: number, value: string): Record<string, string> =>
    Object.fromEntries(numbered('padding.example.com/key-', count).map((key) => [key, value]));
  const images = numbered('images.example.com/system/component-', 20).map((image) => ({
    names: [`${image}@sha256:${'0'.repeat(64)}`, `${image}:v1.0.0`],
    sizeBytes: 50_000_000,
  }));
  return {
    metadata: {
      name: metadata.name,
      labels: { ...filler(12, 'a-typical-value'), ...metadata.labels },
      annotations: filler(4, metadata.name.padEnd(100, '.')),
    },
    spec,
    status: { ...status, images },
  };
}
