import { hash } from 'node:crypto';
import type { Condition } from '../conditions/conditions.js';
import type { KubeObject, Resource } from '../kube/types.js';
import { parseShape, PARTITION_SHAPES, partitionKey, type PartitionShape } from './shape.js';

export interface SliceSpec {
  type: string;
  topology: string;
  partitionIds: string[];
}

export interface Slice extends KubeObject {
  spec: SliceSpec;
  status?: { conditions?: Condition[] };
}

export const SLICES: Resource<Slice> = {
  apiVersion: 'accelerator.gke.io/v1beta1',
  kind: 'Slice',
  plural: 'slices',
};

/** Asks GKE to keep trying after `SliceCreationFailed`. */
export const RETRY_ANNOTATION = 'slice.gke.io/retry-on-failure';

/** A digest of a set of names, whatever their order. It is stored, so it may never change. */
export function hashOfSet(items: readonly string[]): string {
  return hash('sha256', items.toSorted().join('\n')).slice(0, 16);
}

/**
 * Names a Slice after its hardware, so that a second create of it cannot succeed. Two specs have
 * the same name exactly when they describe the same Slice.
 */
export function sliceName(spec: SliceSpec): string {
  return `s-${spec.topology}-${hashOfSet(spec.partitionIds)}`;
}

export function sameSpec(a: SliceSpec, b: SliceSpec): boolean {
  if (a.type !== b.type || a.topology !== b.topology) return false;
  const ids = new Set(a.partitionIds);
  return (
    a.partitionIds.length === b.partitionIds.length && b.partitionIds.every((id) => ids.has(id))
  );
}

/** The partition keys that a Slice takes. With an unreadable shape, its ids may be of any. */
export function partitionsOfSlice({ topology, partitionIds }: SliceSpec): string[] {
  const { shape } = parseShape(topology);
  const keysIn = (partitionShape: PartitionShape): string[] =>
    partitionIds.map((id) => partitionKey(partitionShape, id));
  return shape ? keysIn(shape.partitionShape) : PARTITION_SHAPES.flatMap(keysIn);
}
