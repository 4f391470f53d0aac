import { timeOf, timestamp } from '../../../conditions/conditions.js';
import type { Policy } from '../../../config/policy.js';
import { isOwnedBy } from '../../../slice/ownership.js';
import { isTerminating } from '../../../slice/phase.js';
import type { SliceSpec } from '../../../slice/slice.js';
import { workloadKey } from '../../../workload/key.js';
import { isAdmitted, reservedAt } from '../../../workload/lifecycle.js';
import { workloadNameOf } from '../../../workload/pod.js';
import { withAnnotation, type Workload } from '../../../workload/workload.js';
import { partitionsTouching, podsUnder } from '../occupancy.js';
import type { Decision, Read } from '../plan.js';
import type { Progress } from '../progress.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { lastFailureOf } from '../status.js';
import { evict } from '../verdicts.js';

/** When Kueue last gave its nodes to another. Any change of a Workload has Kueue count them anew. */
const CONTESTED_ANNOTATION = 'slicegate.dev/contested-at';

export function contestedAt({ metadata }: Workload): string | undefined {
  return metadata.annotations?.[CONTESTED_ANNOTATION];
}

export function withContest(workload: Workload, at: string | undefined): Workload {
  return withAnnotation(workload, CONTESTED_ANNOTATION, at);
}

interface Rivalry {
  rival: Workload;
  message: string;
  evidence: Read[];
}

/** The Retry of a Workload whose nodes are taken. It is delayed only if the last one did not help. */
export function yieldToRival(
  snapshot: WorkloadSnapshot,
  progress: Progress[],
  policy: Policy,
): Decision | undefined {
  const found = findRival(snapshot, progress);
  if (!found) return undefined;
  const { rival, message, evidence } = found;
  const last = lastFailureOf(snapshot.workload);
  const delayMs = last?.message === message && !last.recovered ? policy.retryDelayMs : 0;
  // The write wakes this Workload, so it is made only once for a reservation.
  const at = reservedAt(snapshot.workload);
  const stored = timeOf(contestedAt(rival)) ?? 0;
  const isContested = stored >= at && stored <= Math.max(at, snapshot.now);
  return {
    reason: message,
    verdict: evict('RuntimeFailure', message, delayMs),
    evidence,
    before: isContested ? [] : [{ kind: 'contest', rival, at: timestamp(at) }],
  };
}

/**
 * A running Workload that holds some of a waiting one's nodes. Kueue allows that when it does not
 * know of a move yet, when a replica restarts on nodes that it had freed, or when it has lost count
 * of them in a restart of its own.
 */
export function findRival(
  { workload, cluster }: WorkloadSnapshot,
  progress: Progress[],
): Rivalry | undefined {
  const isOther = ({ metadata }: Workload): boolean => metadata.uid !== workload.metadata.uid;
  const moverOn = (spec: SliceSpec): Workload | undefined =>
    [...partitionsTouching(cluster, spec)]
      .flatMap((partition) => cluster.workloadsRepairingOn(partition))
      .find(isOther);
  for (const { wanted, holders } of progress) {
    const mover = cluster.hasRepairedPartitions() && moverOn(wanted.spec);
    if (mover) return rivalry(mover, 'took some of the assigned nodes to repair a Slice', []);
    if (holders.length === 0) continue;

    const placed = new Set(
      wanted.placement.flatMap(({ hostname }) => cluster.workloadsOn(hostname)),
    );
    for (const rival of [...placed].filter((other) => isOther(other) && isAdmitted(other))) {
      const pod = holders
        .filter((slice) => isOwnedBy(slice, rival.metadata))
        .flatMap(({ spec }) => podsUnder(cluster, spec))
        .find((one) => !isTerminating(one) && workloadNameOf(one) === rival.metadata.name);
      if (pod)
        return rivalry(rival, 'is running on some of the assigned nodes', [
          { kind: 'pods-on', nodeNames: [pod.spec!.nodeName!] },
        ]);
    }
  }
  return undefined;
}

function rivalry(rival: Workload, what: string, reads: Read[]): Rivalry {
  const key = workloadKey(rival.metadata);
  return {
    rival,
    message: `Workload ${key} ${what}`,
    evidence: [{ kind: 'other-workloads', keys: [key] }, ...reads],
  };
}
