import { isDeepStrictEqual } from 'node:util';
import { keyOf, type KubeObject } from '../../kube/types.js';
import { hostnameOf } from '../../node/labels.js';
import { troublesOf } from '../../node/trouble.js';
import { isIdle } from '../../slice/ownership.js';
import { isTerminating } from '../../slice/phase.js';
import { assignedHostnames } from '../../workload/assignment.js';
import { stageOf } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';
import { nodesUnder } from '../decide/occupancy.js';
import { isOpen, repairsOf } from '../decide/replicas/record.js';
import type { Wake } from '../observe/keys.js';
import type { ClusterView } from '../observe/view.js';
import { onNodeChange, onPodLeaving, slicesOver } from '../observe/wake.js';

/**
 * Wakes the Workloads under repair when a Node may have become theirs to take. Hundreds can wait for
 * days, so the many changes on Nodes that stay in use wake none of them.
 */
export function watchSpares(view: ClusterView, wake: Wake): void {
  const { workloads, slices } = view.stores;
  const repairing = workloads.index((workload) =>
    repairsOf(workload).some(isOpen) ? ['open'] : [],
  );
  const wakeRepairs = (applies: (waiter: Workload) => boolean = () => true): void => {
    for (const waiter of repairing.get('open')) if (applies(waiter)) wake(keyOf(waiter.metadata));
  };
  const isUnreserved = (node: KubeObject): boolean =>
    view.workloadsOn(hostnameOf(node) ?? '').length === 0;
  const isVacant = (node: KubeObject): boolean =>
    isUnreserved(node) &&
    view.podsOn(node.metadata.name).length === 0 &&
    slicesOver(view, node).every((slice) => isIdle(slice) || isTerminating(slice));
  const reservationOf = (workload: Workload | undefined): unknown =>
    workload &&
    stageOf(workload) === 'reserved' && [workload.status?.admission, workload.spec.priority];

  workloads.onChange((before, after) => {
    if (repairing.isEmpty || isDeepStrictEqual(reservationOf(before), reservationOf(after))) return;
    const left = before && reservationOf(before) ? assignedHostnames(before) : [];
    if (left.flatMap((hostname) => view.nodeByHostname(hostname) ?? []).some(isUnreserved))
      wakeRepairs();
    // An eviction would place a job that can preempt this one.
    else if (after && reservationOf(after))
      wakeRepairs(({ spec }) => (spec.priority ?? 0) > (after.spec.priority ?? 0));
  });
  slices.onChange((before) => {
    if (before && !repairing.isEmpty && nodesUnder(view, before.spec).some(isVacant)) wakeRepairs();
  });
  onNodeChange(view, (node) => {
    if (!repairing.isEmpty && (isUnreserved(node) || troublesOf(node).length === 0)) wakeRepairs();
  });
  onPodLeaving(view, (_, node, hasLeft) => {
    if (hasLeft && node && !repairing.isEmpty && isVacant(node)) wakeRepairs();
  });
}
