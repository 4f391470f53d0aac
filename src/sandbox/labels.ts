// Spelled out here, not imported, so that a typo in the controller's copy fails a test.
export const HOSTNAME = 'kubernetes.io/hostname';
export const BLOCK = 'cloud.google.com/gce-topology-block';
export const ACCELERATOR = 'cloud.google.com/gke-tpu-accelerator';
export const SLICE_NAME = 'cloud.google.com/gke-tpu-slice';
export const SLICE_TOPOLOGY = 'cloud.google.com/gke-tpu-topology';
export const TPU = 'google.com/tpu';

export const CUBE = '4x4x4';
/** Nodes in a partition of each shape. */
export const PARTITION_NODES = { '4x4x4': 16, '2x4x4': 8, '2x2x4': 4, '2x2x2': 2, '2x2x1': 1 };
export type PartitionShape = keyof typeof PARTITION_NODES;

export function partitionLabel(shape: string, suffix: 'id' | 'state'): string {
  return `cloud.google.com/gke-tpu-partition-${shape}-${suffix}`;
}
