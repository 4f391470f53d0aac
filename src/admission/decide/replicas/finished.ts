import { workloadKey } from '../../../workload/key.js';
import { admittedAt, isAdmitted } from '../../../workload/lifecycle.js';
import { isReady, isTerminating } from '../../../slice/phase.js';
import { isBound, type Pod } from '../../../workload/pod.js';
import { deadlineAfter, earliest, type Read } from '../plan.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { hasMoved, isOpen, recordOf } from './record.js';
import { isLive, isPodOf, type ReplicaPods } from './replica-pods.js';
import type { MatchedReplica } from './slice-matches.js';

/** These controllers replace a pod however it ended, so their replicas never finish. */
const RESTARTING_KINDS = ['RayCluster', 'StatefulSet', 'ReplicaSet'];
/** If a Job may not be read, a pause this long after its last pod shows that no more will follow. */
const LONGEST_GAP_MS = 60_000;

/** The replicas that are done. One stays so though its pods are deleted, until one is made anew. */
export function findFinished(
  snapshot: WorkloadSnapshot,
  replicas: MatchedReplica[],
  pods: ReplicaPods,
): { finished: Set<string>; confirm: Read[]; wakeAt?: number } {
  const { workload, now } = snapshot;
  const stored = recordOf(workload);
  const before = new Set(stored.finished);
  // A repaired replica's pod that Kueue sends to these free hosts is no restart. It is deleted again.
  const isRestarted = (replica: MatchedReplica, pod: Pod): boolean => {
    const { hosts } = pods.seatOf(pod)?.replica ?? replica;
    const isAstray = stored.repairs.some((one) => isOpen(one) && one.hosts === hosts);
    return isBound(pod) || (isLive(pod) && !isAstray);
  };
  const stillDone = replicas.filter(
    (one) => before.has(one.hosts) && !pods.of(one).some((pod) => isRestarted(one, pod)),
  );
  // Only its repair removes the pods that a move has left behind, which may be another replica's.
  const leavesPods = ({ hosts, demand }: MatchedReplica): boolean =>
    stored.repairs.some(
      (one) => isOpen(one) && (one.move?.hosts === hosts || (one.hosts === hosts && hasMoved(one))),
    ) && pods.offAssignment().some((pod) => isLive(pod) && isPodOf(demand, pod));
  const succeeded = replicas.filter(
    (one) => !before.has(one.hosts) && pods.haveSucceeded(one) && !leavesPods(one),
  );
  const lastPods = succeeded.map((replica) => lastToSucceed(pods.of(replica)));
  const placed = succeeded.length > 0 ? placedPodsByJob(snapshot) : new Map<string, never>();
  const doneAt = succeeded.map((replica, at) => doneTime(replica, lastPods[at]!, placed, snapshot));
  const done = [...stillDone, ...succeeded.filter((_, at) => now >= doneAt[at]!)];

  const onSlices = new Set(
    replicas.flatMap(({ demand }) => demand.members.map(({ podSet }) => podSet)),
  );
  const hasOtherWork =
    done.length < replicas.length || workload.spec.podSets.some((podSet) => !onSlices.has(podSet));
  // With nothing else left, the job is about to finish, so it keeps its good Slices until then.
  const releases = ({ hosts, slices, outsiders }: MatchedReplica): boolean =>
    hasOtherWork || before.has(hosts) || !slices.some(isReady) || outsiders.length > 0;
  const unread = lastPods.filter(
    (pod) => pod.controller?.kind === 'Job' && typeof snapshot.cluster.jobOf(pod) !== 'object',
  );
  return {
    finished: new Set(done.filter(releases).map(({ hosts }) => hosts)),
    confirm: unread.length > 0 ? [{ kind: 'jobs', pods: unread }] : [],
    wakeAt: earliest(doneAt.filter((time) => time > now)),
  };
}

function lastToSucceed(pods: Pod[]): Pod {
  const succeeded = pods.filter(({ state }) => state === 'succeeded');
  return succeeded.reduce((a, b) => (a.since! >= b.since! ? a : b));
}

/** From when a replica whose pods have all succeeded counts as done. It may only be between two pods. */
function doneTime(
  { slices }: MatchedReplica,
  last: Pod,
  placed: Map<string, Set<unknown>>,
  { cluster, workload }: WorkloadSnapshot,
): number {
  const { kind = '', uid = '' } = last.controller ?? {};
  if (kind !== 'Job') return RESTARTING_KINDS.includes(kind) ? Infinity : 0;
  const job = cluster.jobOf(last);
  if (!job) return Infinity;
  // A Job makes no pods while it is suspended, so that time is no pause.
  const pausedAt = isAdmitted(workload) ? Math.max(last.since!, admittedAt(workload)) : Infinity;
  if (job === 'unreadable')
    return slices.some(isReady) ? deadlineAfter(pausedAt, LONGEST_GAP_MS) : 0;
  return (placed.get(uid)?.size ?? 0) >= (job.completions ?? 0) ? 0 : Infinity;
}

/**
 * By the Job's UID. A pod that is gated, or has a successor to come, does not count, because that may
 * yet be sent to any replica. One that is stopped during a repair does, since the repair awaits its successor.
 */
function placedPodsByJob({ workload, cluster }: WorkloadSnapshot): Map<string, Set<unknown>> {
  const isRepairing = recordOf(workload).repairs.some((one) => isOpen(one) && !one.isRestart);
  const placed = new Map<string, Set<unknown>>();
  for (const pod of cluster.podsOf(workloadKey(workload.metadata))) {
    const isReplaced = isRepairing && isBound(pod) && pod.index !== undefined;
    const uid = pod.controller?.uid;
    if (!uid || pod.state === 'gated' || (isTerminating(pod) && !isReplaced)) continue;
    placed.set(uid, (placed.get(uid) ?? new Set()).add(pod.index ?? pod));
  }
  return placed;
}
