import { timeOf } from '../../../conditions/conditions.js';
import type { Policy } from '../../../config/policy.js';
import { TOPOLOGY_LABEL } from '../../../node/labels.js';
import { readyCondition } from '../../../slice/phase.js';
import type { Demand } from '../../../workload/demands.js';
import { admittedAt } from '../../../workload/lifecycle.js';
import { lacksRoom } from '../../../workload/pod-state.js';
import type { Pod } from '../../../workload/pod.js';
import { deadHostPods } from '../dead-host.js';
import { constraintsOf, findingOn } from '../node-fitness.js';
import { deadlineAfter } from '../plan.js';
import type { ReplicaPods } from '../replicas/replica-pods.js';
import type { MatchedReplica } from '../replicas/slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { noticedAt } from '../status.js';
import type { NodeFinding } from '../wanted.js';

/** A pod that its assigned node keeps from starting, so that another placement can help. */
export interface StuckPod extends NodeFinding {
  replica?: MatchedReplica;
  cause?: string;
  deadline: number;
}

/** When the replica last got what its pods need in order to start. */
export function startableSince({ workload }: WorkloadSnapshot, replica?: MatchedReplica): number {
  const formedAt = replica?.slices.map(
    (one) => timeOf(readyCondition(one)?.lastTransitionTime) ?? 0,
  );
  return Math.max(admittedAt(workload), ...(formedAt ?? []));
}

/**
 * It looks only at the pods of `demands`, since a pod set that holds no Slice is not ours to judge.
 * The earliest deadline comes first.
 */
export function findStuckPods(
  snapshot: WorkloadSnapshot,
  policy: Policy,
  demands: Demand[],
  pods: ReplicaPods,
): StuckPod[] {
  const { workload, cluster, now } = snapshot;
  const waiting = pods.live.filter(
    ({ state, assignedHostname }) => state === 'unscheduled' && assignedHostname,
  );
  // A Slice that GKE still calls ready keeps a dead host's pod from being removed. An eviction ends that.
  const sheltered = deadHostPods(snapshot, policy).filter(
    ({ pod, shelter, dueAt }) =>
      shelter && policy.deadHostGraceMs > 0 && now >= dueAt && pods.replicaOf(pod),
  );
  if (waiting.length + sheltered.length === 0) return [];
  const podSets = new Map(
    demands.flatMap(({ members, shape }) =>
      members.map(({ podSet }) => [
        podSet.name,
        { shape, wanted: constraintsOf(snapshot, podSet) },
      ]),
    ),
  );
  const noticed = noticedAt(workload, 'NodeUnusable', now);

  const findingsFor = (pod: Pod, stuckSince: number): StuckPod[] => {
    const replica = pods.replicaOf(pod);
    const { shape, wanted } = podSets.get(pod.podSet ?? '') ?? {};
    if (!shape || !wanted) return [];
    const hostname = pods.hostnameOf(pod)!;
    const since = Math.max(stuckSince, startableSince(snapshot, replica));
    const finding = (detail: string, cause?: string, countsFrom = 0): StuckPod => ({
      message: `Pod ${pod.metadata.name} cannot ${pod.spec?.nodeName ? 'be replaced' : 'start'}: ${detail}`,
      hostnames: [hostname],
      replica,
      cause,
      deadline: Math.max(
        deadlineAfter(Math.max(since, noticed), policy.podStartGraceMs),
        countsFrom,
      ),
    });

    const node = cluster.nodeByHostname(hostname);
    if (!node) return [finding(`Node ${hostname} is gone`)];
    const unfit = findingOn(hostname, node, wanted);
    if (unfit) return [finding(unfit.message, unfit.cause, unfit.countsFrom)];
    if (node.metadata.labels?.[TOPOLOGY_LABEL] !== shape.name) {
      // Labelling is the last part of forming, so it gets as long.
      const graceMs = Math.max(policy.podStartGraceMs, policy.activationTimeoutMs);
      const detail = `GKE has not given Node ${hostname} the label ${TOPOLOGY_LABEL}`;
      return [{ ...finding(detail, 'unlabelled'), deadline: deadlineAfter(since, graceMs) }];
    }
    // A TPU pod that is still there will leave. Anything else that fills the node will not.
    return lacksRoom(pod) && cluster.podsOn(node.metadata.name).length === 0
      ? [finding(`Node ${hostname} has no room for it`)]
      : [];
  };
  return [
    ...waiting.flatMap((pod) => findingsFor(pod, pod.since!)),
    ...sheltered.flatMap(({ pod, dueAt }) => findingsFor(pod, dueAt)),
  ].sort((a, b) => a.deadline - b.deadline || (a.message < b.message ? -1 : 1));
}
