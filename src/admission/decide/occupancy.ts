import { partitionsOfNode } from '../../node/labels.js';
import type { TrimmedNode } from '../../node/trim.js';
import { ownerOf } from '../../slice/ownership.js';
import { CHIPS_ON_A_HOST, parseShape } from '../../slice/shape.js';
import { partitionsOfSlice, type Slice, type SliceSpec } from '../../slice/slice.js';
import { workloadKey } from '../../workload/key.js';
import { isBound, type Pod } from '../../workload/pod.js';
import type { Read } from './plan.js';
import type { ClusterIndex } from './snapshot.js';

export function nodesUnder(cluster: ClusterIndex, spec: SliceSpec): TrimmedNode[] {
  return partitionsOfSlice(spec).flatMap((partition) => cluster.nodesIn(partition));
}

/** Partitions of any shape that share a node with the spec's, and its own even if no Node is known. */
export function partitionsTouching(cluster: ClusterIndex, spec: SliceSpec): Set<string> {
  const touching = new Set(partitionsOfSlice(spec));
  for (const node of nodesUnder(cluster, spec))
    for (const partition of partitionsOfNode(node)) touching.add(partition);
  return touching;
}

export function slicesOverlapping(cluster: ClusterIndex, spec: SliceSpec): Slice[] {
  return [
    ...new Set(
      [...partitionsTouching(cluster, spec)].flatMap((partition) => cluster.slicesOn(partition)),
    ),
  ];
}

export function podsUnder(cluster: ClusterIndex, spec: SliceSpec): Pod[] {
  return nodesUnder(cluster, spec).flatMap(({ metadata }) => cluster.podsOn(metadata.name));
}

/** The pods that may be using a Slice: those on its nodes, and its owner's on nodes we cannot place. */
export function podsUsing(cluster: ClusterIndex, slice: Slice): Pod[] {
  const onItsNodes = podsUnder(cluster, slice.spec);
  const owner = ownerOf(slice);
  const { shape } = parseShape(slice.spec.topology);
  if (onItsNodes.length > 0 || !owner || !shape) return onItsNodes;
  return cluster.podsOffPartitions(workloadKey(owner), shape.partitionShape);
}

/** The live read that shows whether any pod is on these Slices. */
export function podsOnRead(cluster: ClusterIndex, slices: Slice[]): Read & { nodeNames: string[] } {
  const nodes = slices.flatMap(({ spec }) => nodesUnder(cluster, spec));
  return { kind: 'pods-on', nodeNames: nodes.map(({ metadata }) => metadata.name) };
}

/**
 * The cheaper way to see that none of a Workload's pods is on these Slices. While a wide job drains,
 * listing all its pods for each Slice would read them once for every Slice that it has.
 */
export function releaseRead(cluster: ClusterIndex, slices: Slice[]): Read {
  const read = podsOnRead(cluster, slices);
  const owner = ownerOf(slices[0]!);
  const chips = slices.reduce(
    (sum, { spec }) => sum + (parseShape(spec.topology).shape?.chips ?? NaN),
    0,
  );
  const knowsEveryNode = read.nodeNames.length * CHIPS_ON_A_HOST === chips;
  const remaining = owner ? cluster.podsOf(workloadKey(owner)).filter(isBound).length : 0;
  return knowsEveryNode && remaining > 2 * read.nodeNames.length ? read : { kind: 'pods' };
}
