import {
  findCondition,
  sameCondition,
  timeOf,
  timestamp,
  type WantedCondition,
} from '../../conditions/conditions.js';
import type { Policy } from '../../config/policy.js';
import { workloadKey } from '../../workload/key.js';
import { hostnameOf, partitionsOfNode } from '../../node/labels.js';
import type { TrimmedNode } from '../../node/trim.js';
import { createdAt, isReady, phaseOf } from '../../slice/phase.js';
import type { Slice } from '../../slice/slice.js';
import { hasFinalizer } from '../../workload/lifecycle.js';
import type { Pod } from '../../workload/pod.js';
import { type Action, deadlineAfter, earliest, type Plan, type Read } from './plan.js';
import type { Snapshot } from './snapshot.js';
import { hasRoomFor } from './status.js';

/** It is True while a dead host keeps a pod of the job that slicegate may not remove. */
export const DEAD_HOST_CONDITION = 'TPUSliceDeadHost';

/** The right may be granted at any time, so a refused removal is tried again. */
export const REFUSAL_PAUSE_MS = 60_000;
const NEXT_PASS_MS = 1000;
const MOST_PODS_IN_A_COMMAND = 16;

/** A terminating pod whose kubelet has gone silent, and so will not confirm that it has ended. */
export interface DeadHostPod {
  pod: Pod;
  node: TrimmedNode;
  /** When its own grace is over and, if removal is on, the Node has been silent for long enough. */
  dueAt: number;
  /** A Slice on the Node that may still work. Its containers may then be running, so it stays. */
  shelter?: Slice;
}

/** Only a job that is ours, and only on hosts that need a Slice. The first by name comes first. */
export function deadHostPods(snapshot: Snapshot, policy: Policy): DeadHostPod[] {
  const { workload, checks, cluster, namespace, name } = snapshot;
  if (workload && checks.length === 0 && !hasFinalizer(workload)) return [];
  const found = cluster.terminatingPodsOf(workloadKey({ namespace, name })).flatMap((pod) => {
    // Once its Workload is gone, only the pod can tell that its Slice came from a slice controller.
    if (!workload && !pod.namesShape) return [];
    const node = cluster.nodeByName(pod.spec?.nodeName ?? '');
    if (!node?.isSilent || partitionsOfNode(node).length === 0) return [];
    const dueAt = Math.max(
      graceEndOf(pod),
      deadlineAfter(node.notReadySince!, policy.deadHostGraceMs),
    );
    const shelter = partitionsOfNode(node)
      .flatMap((partition) => cluster.slicesOn(partition))
      .find((slice) => mayRunOn(slice, pod));
    return [{ pod, node, dueAt, shelter }];
  });
  return found.sort((a, b) => (a.pod.metadata.name < b.pod.metadata.name ? -1 : 1));
}

/** GKE can also take a pod's Slice back to forming, which is no failure yet. */
function mayRunOn(slice: Slice, pod: Pod): boolean {
  const phase = phaseOf(slice);
  if (phase === 'forming') return createdAt(slice) <= (pod.createdAt ?? 0);
  return isReady(slice) || phase === 'unknown';
}

/** A terminating pod's deletion time is the end of its grace period. */
export function graceEndOf({ metadata }: Pod): number {
  return deadlineAfter(timeOf(metadata.deletionTimestamp) ?? 0, 0);
}

/** Its finalizers let go of a pod only once it has ended, so a forced deletion alone is not enough. */
export function freeingCommand(pods: Pod[], kubectl = 'kubectl'): string {
  const names = pods.slice(0, MOST_PODS_IN_A_COMMAND).map(({ metadata }) => metadata.name);
  const target = `pod ${names.join(' ')} -n ${pods[0]!.metadata.namespace}`;
  return `${kubectl} patch ${target} --subresource=status --type=merge -p '{"status":{"phase":"Failed"}}' && ${kubectl} delete ${target} --force --grace-period=0 --ignore-not-found --wait=false`;
}

/** Names one of these terminating pods and its node, and says what will make it go. */
export function describeTerminating(pods: Pod[], snapshot: Snapshot, policy: Policy): string {
  const dead = deadHostPods(snapshot, policy).filter(({ pod }) => pods.includes(pod));
  const { metadata, spec } =
    dead[0]?.pod ?? pods.reduce((a, b) => (a.metadata.name <= b.metadata.name ? a : b));
  const others = pods.length > 1 ? ` (and ${pods.length - 1} more)` : '';
  const where = spec?.nodeName ? ` on Node ${spec.nodeName}` : '';
  const lead = `pod ${metadata.name}${others} is still terminating${where}`;
  return dead[0] ? `${lead}, which is silent. ${wayOut(dead, snapshot, policy)}` : lead;
}

function wayOut(dead: DeadHostPod[], snapshot: Snapshot, policy: Policy): string {
  const { dueAt, shelter } = dead[0]!;
  const obstacle = removalObstacle(snapshot, policy);
  if (obstacle)
    return `${obstacle}. Once you know that the host is down, run: ${freeingCommand(dead.map(({ pod }) => pod))}`;
  return shelter
    ? `slicegate removes it once Slice ${shelter.metadata.name} has failed or is gone`
    : `slicegate removes it at ${timestamp(dueAt)}`;
}

function removalObstacle(snapshot: Snapshot, policy: Policy): string | undefined {
  if (policy.deadHostGraceMs === 0) return '--dead-host-grace is off';
  return snapshot.removalRefusedAt === undefined
    ? undefined
    : 'slicegate may not remove it, which deploy/repair.yaml allows';
}

/**
 * Adds the removal of a dead host's pods to any rule's plan, since such a pod can hold up an
 * eviction, a start or a repair. It is planned only when nothing else is to be written, so that it
 * delays no verdict and directly follows the live reads which show the host to be dead.
 */
export function withDeadHostPods(plan: Plan, snapshot: Snapshot, policy: Policy): Plan {
  const { now, removalRefusedAt = -Infinity } = snapshot;
  const dead = deadHostPods(snapshot, policy);
  const overdue = dead.filter(({ dueAt }) => now >= dueAt);
  const retryAt = removalRefusedAt + REFUSAL_PAUSE_MS;
  const removable = policy.deadHostGraceMs > 0 ? overdue.filter(({ shelter }) => !shelter) : [];
  const times = [...dead.map(({ dueAt }) => dueAt), ...(removable.length > 0 ? [retryAt] : [])];
  const informed = {
    ...plan,
    later: conditionWrite(overdue, snapshot, policy) ?? plan.later,
    wakeAt: earliest([plan.wakeAt, ...times.filter((time) => time > now)]),
  };
  // A failure is reported on every pass for as long as its label is awaited.
  const isBusy = plan.actions.some(({ kind }) => kind !== 'quarantine');
  if (removable.length === 0 || now < retryAt) return informed;
  // Not every write wakes its Workload again.
  if (isBusy) return { ...informed, wakeAt: earliest([informed.wakeAt, now + NEXT_PASS_MS]) };
  const nodes = removable.map(({ node }) => node);
  const proof: Read[] = [
    { kind: 'nodes', hostnames: nodes.map((node) => hostnameOf(node) ?? node.metadata.name) },
    { kind: 'pods-on', nodeNames: nodes.map(({ metadata }) => metadata.name) },
    { kind: 'owned-slices' },
  ];
  if (!snapshot.workload) proof.push({ kind: 'workload' });
  return {
    ...informed,
    confirm: [...plan.confirm, ...proof],
    actions: [{ kind: 'remove-dead-pods', pods: removable.map(({ pod }) => pod) }, ...plan.actions],
  };
}

/** An evicted Workload gets no verdict, so this condition is where its user finds the way out. */
function conditionWrite(
  overdue: DeadHostPod[],
  snapshot: Snapshot,
  policy: Policy,
): Action | undefined {
  if (!snapshot.workload) return undefined;
  const { metadata, status } = snapshot.workload;
  const stored = findCondition(status?.conditions, DEAD_HOST_CONDITION);
  // A new leader has not heard the refusal yet, and must not take the condition back meanwhile.
  if (overdue.length > 0 && !removalObstacle(snapshot, policy)) return undefined;
  if ((overdue.length === 0 && !stored) || metadata.deletionTimestamp) return undefined;
  const pods = overdue.map(({ pod }) => pod);
  const condition: WantedCondition = {
    type: DEAD_HOST_CONDITION,
    observedGeneration: stored?.observedGeneration,
    ...(pods.length > 0
      ? {
          status: 'True',
          reason: 'PodStuck',
          message: `The job's ${describeTerminating(pods, snapshot, policy)}`,
        }
      : { status: 'False', reason: 'NoPodStuck', message: 'No pod is left on a dead host' }),
  };
  return sameCondition(stored, condition) || !hasRoomFor(status?.conditions, DEAD_HOST_CONDITION)
    ? undefined
    : { kind: 'condition', condition };
}
