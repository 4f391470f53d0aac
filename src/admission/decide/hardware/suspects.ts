import type { Policy } from '../../../config/policy.js';
import { hostnameOf, partitionIdOf } from '../../../node/labels.js';
import { isSuspect } from '../../../node/quarantine-marks.js';
import { CUBE, partitionKey } from '../../../slice/shape.js';
import { assignedHostnames } from '../../../workload/assignment.js';
import { readDemands } from '../../../workload/demands.js';
import { isAdmitted, reservedAt } from '../../../workload/lifecycle.js';
import type { Workload } from '../../../workload/workload.js';
import { deadlineAfter } from '../plan.js';
import type { Snapshot } from '../snapshot.js';
import type { History } from './history.js';

const unprobed = new WeakMap<History, Set<string>>();

/** The partitions that await their turn for a probe. */
export function unprobedIn(history: History): ReadonlySet<string> {
  const found =
    unprobed.get(history) ?? new Set(history.failures.flatMap((one) => one.pending ?? []));
  unprobed.set(history, found);
  return found;
}

/**
 * A wide Slice on more suspects than one round of probes can test would fail again, and clear
 * nothing. They are probed under its Workload instead, through its Retry delay and its next wait.
 */
export function waitForProbes(
  workload: Workload,
  { cluster, now, unprobed }: Pick<Snapshot, 'cluster' | 'now' | 'unprobed'>,
  policy: Policy,
): { deadline: number } | undefined {
  if (!unprobed?.size || policy.maxProbes === 0) return undefined;
  const deadline = deadlineAfter(reservedAt(workload), policy.activationTimeoutMs);
  const isReady = workload.status?.admissionChecks?.every(({ state }) => state === 'Ready');
  if (now >= deadline || isReady || isAdmitted(workload)) return undefined;
  // Two rounds cover a narrower Slice with one more attempt, so its job keeps its right of way.
  const podSets = readDemands(workload, policy)
    .demands.filter(({ shape }) => shape.partitions > 2 * policy.maxProbes)
    .flatMap(({ members }) => members.map(({ podSet }) => podSet));
  const [waiting, held] = [new Set<string>(), new Set<string>()];
  for (const hostname of assignedHostnames(workload, podSets)) {
    const node = cluster.nodeByHostname(hostname);
    const cube = partitionKey(CUBE, (node && partitionIdOf(node, CUBE)) ?? '');
    if (node && isSuspect(node)) held.add(cube);
    else if (unprobed.has(cube)) waiting.add(cube);
  }
  return waiting.size > 0 && waiting.size + held.size > policy.maxProbes ? { deadline } : undefined;
}

/** Gives the Workloads that are placed on a partition and mean to use it. It serves one decision. */
export function claimantsIn(
  { cluster, now, history }: Pick<Snapshot, 'cluster' | 'now'> & { history: History },
  policy: Policy,
): (partition: string) => Workload[] {
  const snapshot = { cluster, now, unprobed: unprobedIn(history) };
  const claims = new Map<Workload, boolean>();
  const isClaimant = (workload: Workload): boolean => {
    if (!claims.has(workload)) claims.set(workload, !waitForProbes(workload, snapshot, policy));
    return claims.get(workload)!;
  };
  return (partition) =>
    cluster
      .nodesIn(partition)
      .flatMap((node) => cluster.workloadsOn(hostnameOf(node) ?? ''))
      .filter(isClaimant);
}
