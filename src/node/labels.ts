import type { KubeObject } from '../kube/types.js';
import { PARTITION_SHAPES, partitionKey, type PartitionShape } from '../slice/shape.js';

export const HOSTNAME_LABEL = 'kubernetes.io/hostname';
export const ACCELERATOR_LABEL = 'cloud.google.com/gke-tpu-accelerator';
export const BLOCK_LABEL = 'cloud.google.com/gce-topology-block';
/** GKE sets these two on the nodes of a formed Slice: its name, and its whole shape. */
export const SLICE_LABEL = 'cloud.google.com/gke-tpu-slice';
export const TOPOLOGY_LABEL = 'cloud.google.com/gke-tpu-topology';

function labelPerShape(suffix: string): Record<PartitionShape, string> {
  const entries = PARTITION_SHAPES.map((shape) => [
    shape,
    `cloud.google.com/gke-tpu-partition-${shape}-${suffix}`,
  ]);
  return Object.fromEntries(entries) as Record<PartitionShape, string>;
}

export const PARTITION_ID_LABEL = labelPerShape('id');
/** Health, not occupancy. */
export const PARTITION_STATE_LABEL = labelPerShape('state');

/** The shape text of a partition id or state label, valid or not. */
export function shapeInPartitionLabel(key: string): string | undefined {
  return /^cloud\.google\.com\/gke-tpu-partition-(.+)-(?:id|state)$/.exec(key)?.[1];
}

export function hostnameOf(node: KubeObject): string | undefined {
  return node.metadata.labels?.[HOSTNAME_LABEL];
}

export function partitionIdOf(node: KubeObject, shape: PartitionShape): string | undefined {
  return node.metadata.labels?.[PARTITION_ID_LABEL[shape]] || undefined;
}

export function partitionStateOf(node: KubeObject, shape: PartitionShape): string | undefined {
  return node.metadata.labels?.[PARTITION_STATE_LABEL[shape]];
}

/** Every partition that the node is in: at most one of each shape. */
export function partitionsOfNode(
  node: KubeObject & { partitions?: readonly string[] },
): readonly string[] {
  if (node.partitions) return node.partitions;
  const keys: string[] = [];
  for (const shape of PARTITION_SHAPES) {
    const id = partitionIdOf(node, shape);
    if (id) keys.push(partitionKey(shape, id));
  }
  return keys;
}
