import type { KubeObject } from '../../kube/types.js';
import { partitionIdOf, partitionsOfNode } from '../../node/labels.js';
import { ownerOf } from '../../slice/ownership.js';
import { parseShape } from '../../slice/shape.js';
import { partitionsOfSlice, type Slice, type SliceSpec } from '../../slice/slice.js';
import { isBound, type Pod } from '../../workload/pod.js';
import type { Read } from './plan.js';
import type { ClusterIndex } from './snapshot.js';

export function nodesUnder(cluster: ClusterIndex, spec: SliceSpec): KubeObject[] {
  return partitionsOfSlice(spec).flatMap((partition) => cluster.nodesIn(partition));
}

/** Partitions of any shape that share a node with the spec's, and its own even if no Node is known. */
export function partitionsTouching(cluster: ClusterIndex, spec: SliceSpec): Set<string> {
  return new Set([
    ...partitionsOfSlice(spec),
    ...nodesUnder(cluster, spec).flatMap(partitionsOfNode),
  ]);
}

export function slicesOverlapping(cluster: ClusterIndex, spec: SliceSpec): Slice[] {
  return [
    ...new Set(
      [...partitionsTouching(cluster, spec)].flatMap((partition) => cluster.slicesOn(partition)),
    ),
  ];
}

/** The pods that may be using a Slice: those on its nodes, and its owner's on nodes we cannot place. */
export function podsUsing(cluster: ClusterIndex, slice: Slice): Pod[] {
  const onItsNodes = nodesUnder(cluster, slice.spec).flatMap(({ metadata }) =>
    cluster.podsOn(metadata.name),
  );
  const owner = ownerOf(slice);
  const { shape } = parseShape(slice.spec.topology);
  if (onItsNodes.length > 0 || !owner || !shape) return onItsNodes;
  return cluster.podsOf(`${owner.namespace}/${owner.name}`).filter((pod) => {
    if (!isBound(pod)) return false;
    const node = cluster.nodeByName(pod.spec?.nodeName ?? '');
    const id = node && partitionIdOf(node, shape.partitionShape);
    return id === undefined;
  });
}

/** The live read that shows whether any pod is on these Slices. */
export function podsOnRead(cluster: ClusterIndex, slices: Slice[]): Read {
  const nodes = slices.flatMap(({ spec }) => nodesUnder(cluster, spec));
  return { kind: 'pods-on', nodeNames: nodes.map(({ metadata }) => metadata.name) };
}
