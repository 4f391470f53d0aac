import { isDeepStrictEqual } from 'node:util';
import { findCondition } from '../../conditions/conditions.js';
import { keyOf, type KubeObject } from '../../kube/types.js';
import { hostnameOf, partitionsOfNode } from '../../node/labels.js';
import { IN_USE_CONDITION, isIdle } from '../../slice/ownership.js';
import { isTerminating } from '../../slice/phase.js';
import { hasQuarantineMarks } from '../../node/quarantine-marks.js';
import type { Slice, SliceSpec } from '../../slice/slice.js';
import { workloadNameOf } from '../../workload/pod.js';
import { nodesUnder } from '../decide/occupancy.js';
import { PRIORITY, type Wake } from './keys.js';
import { type ClusterView, isOurCheck, ownerKeyOf } from './view.js';

/** Maps each change in the caches to the keys whose decision it can change. Nothing else wakes one. */
export function wakeOnChanges(view: ClusterView, wake: Wake): void {
  const { workloads, checks, slices, nodes, pods } = view.stores;

  workloads.onChange((before, after) => wake('workload', keyOf((after ?? before)!.metadata)));

  checks.onChange((before, after) => {
    const { name } = (after ?? before)!.metadata;
    if (isOurCheck(after)) wake('check', name);
    if (isOurCheck(before) === isOurCheck(after)) return;
    for (const { metadata, status } of workloads.list()) {
      if (status?.admissionChecks?.some((entry) => entry.name === name))
        wake('workload', keyOf(metadata));
    }
  });

  slices.onChange((before, after) => {
    for (const slice of [before, after]) if (slice) wakeKeepers(slice, wake);
    if (before && before.spec.partitionIds.join() !== after?.spec.partitionIds.join())
      wakeNeighbours(view, before.spec, wake);
    if (after) wakeNeighbours(view, after.spec, wake);
  });

  nodes.onChange((before, after) => {
    const versions = [before, after].filter((node) => node !== undefined);
    if (versions.some(hasQuarantineMarks))
      wake('node', versions[0]!.metadata.name, PRIORITY.housekeeping);
    if (isDeepStrictEqual(before?.metadata.labels, after?.metadata.labels)) return;
    for (const node of versions) {
      wakeAround(view, node, wake);
      // A node's labels also tell which Slices its neighbours' partitions overlap.
      for (const partition of partitionsOfNode(node))
        wakeWorkloadsOn(view, view.nodesIn(partition), wake);
      for (const pod of view.podsOn(node.metadata.name)) wakeWorkloadOf(pod, wake);
    }
  });

  pods.onChange((before, after) => {
    if (!before?.usesTpus) return;
    const node = view.nodeByName(before.spec?.nodeName ?? '');
    if (!after || after.metadata.uid !== before.metadata.uid) {
      if (node) wakeAround(view, node, wake);
      wakeWorkloadOf(before, wake);
    } else if (node && isTerminating(after) && !isTerminating(before)) {
      for (const slice of slicesOver(view, node).filter(isIdle)) wakeKeepers(slice, wake);
    }
  });
}

/** Every key that has anything to decide. */
export function wakeAll(view: ClusterView, wake: Wake): void {
  const { workloads, slices, nodes } = view.stores;
  for (const { metadata } of workloads.list()) wake('workload', keyOf(metadata));
  for (const slice of slices.list()) wakeKeepers(slice, wake);
  for (const node of nodes.list())
    if (hasQuarantineMarks(node)) wake('node', node.metadata.name, PRIORITY.housekeeping);
}

/** Workloads that were placed on a Slice's nodes, and so may be waiting for it. */
export function wakeNeighbours(view: ClusterView, spec: SliceSpec, wake: Wake): void {
  wakeWorkloadsOn(view, nodesUnder(view, spec), wake);
}

function wakeKeepers(slice: Slice, wake: Wake): void {
  const owner = ownerKeyOf(slice);
  if (owner) wake('workload', owner, PRIORITY.verdict);
  if (isIdle(slice) || findCondition(slice.status?.conditions, IN_USE_CONDITION))
    wake('pool', slice.metadata.name, PRIORITY.housekeeping);
}

function wakeAround(view: ClusterView, node: KubeObject, wake: Wake): void {
  wakeWorkloadsOn(view, [node], wake);
  for (const slice of slicesOver(view, node)) {
    wakeKeepers(slice, wake);
    // A Workload that waits to claim an idle Slice need not be placed on this very node.
    if (isIdle(slice)) wakeNeighbours(view, slice.spec, wake);
  }
}

function slicesOver(view: ClusterView, node: KubeObject): Slice[] {
  return partitionsOfNode(node).flatMap((partition) => view.slicesOn(partition));
}

function wakeWorkloadsOn(view: ClusterView, nodes: KubeObject[], wake: Wake): void {
  const placed = new Set(nodes.flatMap((node) => view.workloadsOn(hostnameOf(node) ?? '')));
  for (const { metadata } of placed) wake('workload', keyOf(metadata));
}

function wakeWorkloadOf(pod: KubeObject, wake: Wake): void {
  const name = workloadNameOf(pod);
  if (name) wake('workload', keyOf({ namespace: pod.metadata.namespace, name }));
}
