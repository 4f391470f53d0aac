import { isDeepStrictEqual } from 'node:util';
import { keyOf, type KubeObject } from '../../kube/types.js';
import { hostnameOf, partitionIdOf } from '../../node/labels.js';
import { troublesOf } from '../../node/trouble.js';
import { isIdle } from '../../slice/ownership.js';
import { isTerminating } from '../../slice/phase.js';
import { PARTITION_SHAPES, partitionKey } from '../../slice/shape.js';
import { assignedHostnames } from '../../workload/assignment.js';
import { readDemands } from '../../workload/demands.js';
import { priorityOf, stageOf } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';
import { selectingDemands } from '../decide/borrowed.js';
import { nodesUnder } from '../decide/occupancy.js';
import { isOpen, repairsOf } from '../decide/replicas/record.js';
import type { Wake } from '../observe/keys.js';
import type { ClusterView } from '../observe/view.js';
import { onNodeChange, onPodLeaving, slicesOver } from '../observe/wake.js';

/**
 * Wakes the Workloads under repair when a partition may have become theirs to take, or ceased to
 * be. Hundreds can wait for days, so the many changes on partitions that stay in use wake none of them.
 */
export function watchSpares(view: ClusterView, wake: Wake): void {
  const { workloads, slices, nodes } = view.stores;
  const repairing = workloads.index(partitionShapesAwaitedBy);
  const holdersOf = (node: KubeObject): Workload[] => view.workloadsOn(hostnameOf(node) ?? '');
  const isVacant = (node: KubeObject): boolean =>
    holdersOf(node).length === 0 &&
    view.podsOn(node.metadata.name).length === 0 &&
    slicesOver(view, node).every((slice) => isIdle(slice) || isTerminating(slice));
  // A job can move to a partition that nobody holds, and an eviction lets it preempt lesser jobs.
  const wakeRepairs = (changed: KubeObject[]): void => {
    for (const shape of PARTITION_SHAPES.filter((one) => repairing.count(one) > 0)) {
      const ids = new Set(changed.flatMap((node) => partitionIdOf(node, shape) ?? []));
      const toOutrank = [...ids].map((id) =>
        Math.max(...view.nodesIn(partitionKey(shape, id)).flatMap(holdersOf).map(priorityOf)),
      );
      const least = Math.min(...toOutrank);
      for (const waiter of repairing.get(shape))
        if (priorityOf(waiter) > least || isMovingTo(ids, waiter)) wake(keyOf(waiter.metadata));
    }
  };

  workloads.onChange((before, after) => {
    if (repairing.isEmpty || isDeepStrictEqual(reservationOf(before), reservationOf(after))) return;
    const hostnames = [before, after].flatMap((one) =>
      one && reservationOf(one) ? assignedHostnames(one) : [],
    );
    wakeRepairs(hostnames.flatMap((hostname) => view.nodeByHostname(hostname) ?? []));
  });
  slices.onChange((before) => {
    if (before && !repairing.isEmpty) wakeRepairs(nodesUnder(view, before.spec).filter(isVacant));
  });
  onNodeChange(view, (node) => {
    if (!repairing.isEmpty && (holdersOf(node).length === 0 || troublesOf(node).length === 0))
      wakeRepairs([node]);
  });
  // A partition that loses a Node can be no spare when its job leaves it, so a wait for it is in vain.
  nodes.onChange((before, after) => {
    if (!before || repairing.isEmpty) return;
    for (const shape of PARTITION_SHAPES)
      if (partitionIdOf(before, shape) && !(after && partitionIdOf(after, shape)))
        for (const waiter of repairing.get(shape)) wake(keyOf(waiter.metadata));
  });
  onPodLeaving(view, (_, node, hasLeft) => {
    if (hasLeft && node && !repairing.isEmpty && isVacant(node)) wakeRepairs([node]);
  });
}

function partitionShapesAwaitedBy(workload: Workload): string[] {
  if (!repairsOf(workload).some(isOpen)) return [];
  const { demands } = readDemands(workload, { shapeFromSelector: true });
  return [...demands, ...selectingDemands(workload)].map(({ shape }) => shape.partitionShape);
}

/** Kueue can give a spare away while the move waits for old pods, and another must then be found. */
function isMovingTo(ids: Set<string>, workload: Workload): boolean {
  return repairsOf(workload).some(
    ({ move }) => move && Object.values(move.to).some((id) => ids.has(id)),
  );
}

function reservationOf(workload: Workload | undefined): unknown {
  const isReserved = workload && stageOf(workload) === 'reserved';
  return isReserved && [workload.status?.admission, workload.spec.priority];
}
