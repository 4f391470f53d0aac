import { isDeepStrictEqual } from 'node:util';
import { keyOf, type KubeObject } from '../../kube/types.js';
import { hostnameOf, partitionsOfNode, SLICE_LABEL, TOPOLOGY_LABEL } from '../../node/labels.js';
import type { TrimmedNode } from '../../node/trim.js';
import { isTerminating } from '../../slice/phase.js';
import type { Slice, SliceSpec } from '../../slice/slice.js';
import { isBound, workloadNameOf } from '../../workload/pod.js';
import { nodesUnder } from '../decide/occupancy.js';
import type { Wake } from './keys.js';
import type { ClusterView } from './view.js';

// What a change to one object means for others. Each reconciler builds its watches from these.

/** Calls `listener` with the Node as it was and as it is, if a decision could tell them apart. */
export function onNodeChange(view: ClusterView, listener: (node: KubeObject) => void): void {
  view.stores.nodes.onChange((before, after) => {
    if (before && after && looksTheSame(before, after)) return;
    for (const node of [before, after]) if (node) listener(node);
  });
}

/** The labels that forming adds are no difference, because the Slice's own change says as much. */
function looksTheSame(a: TrimmedNode, b: TrimmedNode): boolean {
  const [before, after] = [a.metadata.labels ?? {}, b.metadata.labels ?? {}];
  return (
    a.notReadySince === b.notReadySince &&
    a.isSilent === b.isSilent &&
    isDeepStrictEqual([a.spec, a.allocatable], [b.spec, b.allocatable]) &&
    Object.keys({ ...before, ...after }).every(
      (key) => before[key] === after[key] || key === SLICE_LABEL || key === TOPOLOGY_LABEL,
    )
  );
}

/** Calls `listener` when a TPU pod has ended or is told to, with its Node if that is known. */
export function onPodLeaving(
  view: ClusterView,
  listener: (pod: KubeObject, node: KubeObject | undefined, hasLeft: boolean) => void,
): void {
  view.stores.pods.onChange((before, after) => {
    if (!before?.usesTpus || !isBound(before)) return;
    const hasLeft = after?.metadata.uid !== before.metadata.uid || !isBound(after);
    if (hasLeft || (isTerminating(after) && !isTerminating(before)))
      listener(before, view.nodeByName(before.spec?.nodeName ?? ''), hasLeft);
  });
}

export function slicesOver(view: ClusterView, node: KubeObject): Slice[] {
  return partitionsOfNode(node).flatMap((partition) => view.slicesOn(partition));
}

/** Wakes the Workloads that Kueue placed on a Slice's nodes, since they may be waiting for it. */
export function wakeNeighbours(view: ClusterView, spec: SliceSpec, wake: Wake): void {
  wakeWorkloadsOn(view, nodesUnder(view, spec), wake);
}

export function wakeWorkloadsOn(view: ClusterView, nodes: KubeObject[], wake: Wake): void {
  const placed = new Set<KubeObject>();
  for (const node of nodes)
    for (const workload of view.workloadsOn(hostnameOf(node) ?? '')) placed.add(workload);
  for (const { metadata } of placed) wake(keyOf(metadata));
}

export function wakeWorkloadOf(pod: KubeObject, wake: Wake): void {
  const name = workloadNameOf(pod);
  if (name) wake(keyOf({ namespace: pod.metadata.namespace, name }));
}
