import { findCondition, timeOf } from '../../conditions/conditions.js';
import type { Policy } from '../../config/policy.js';
import { workloadKey } from '../../workload/key.js';
import { idleMarks } from '../../slice/ownership.js';
import { RETRY_ANNOTATION } from '../../slice/slice.js';
import { stageOf } from '../../workload/lifecycle.js';
import { isBound, type Pod } from '../../workload/pod.js';
import { flavorRead, needsOtherNodes, vacatedNodes } from './node-fitness.js';
import { slicesOverlapping } from './occupancy.js';
import type { Decision, SliceChange } from './plan.js';
import { enforcesDeletion } from './release.js';
import { Spares } from './repair/spares.js';
import { type Replica, replicaOn } from './replicas/replica.js';
import type { WorkloadSnapshot } from './snapshot.js';
import { assess } from './waiting/assessment.js';
import { wantedBy, type WantedSlice } from './wanted.js';

/** Old pods can stay for days, and a spare that does not form must not be tried for that long. */
const FORMED_WITHIN_MS = 10_000;
/** No watch tells an evicted job that a spare has become free, or that its replacement has failed. */
const LOOK_AGAIN_MS = 1000;

/** Whether a replica that lost its Slice at this time may get a replacement now. */
export function mayFormReplacement(
  since: number,
  { workload, now, createFailure }: WorkloadSnapshot,
  policy: Policy,
): boolean {
  const isOn = policy.formReplacements && policy.reuseSlices && !enforcesDeletion(workload);
  return isOn && !createFailure && now <= since + FORMED_WITHIN_MS;
}

/** The create of an idle Slice on a spare. Nothing is dismantled for it, since it may go unused. */
export function replacementOn(
  { name, spec }: WantedSlice,
  { cluster, now, policyCheck }: WorkloadSnapshot,
  policy: Policy,
): SliceChange[] {
  if (slicesOverlapping(cluster, spec).length > 0) return [];
  const marks = idleMarks(now, policyCheck);
  if (policy.gkeSideRetry) marks.annotations[RETRY_ANNOTATION] = 'true';
  return [{ kind: 'create', manifest: { metadata: { name, ...marks }, spec } }];
}

/**
 * Kueue places some kinds of job again only when their pods have gone. Meanwhile, each replica on
 * broken hardware gets an idle Slice on a spare, for the next assignment to find.
 */
export function formReplacements(
  snapshot: WorkloadSnapshot,
  policy: Policy,
): Pick<Decision, 'changes' | 'confirm' | 'wakeAt'> {
  const { workload, cluster, checks } = snapshot;
  if (stageOf(workload) !== 'evicted' || checks.length === 0) return {};
  const evicted = findCondition(workload.status?.conditions, 'Evicted');
  if (!mayFormReplacement(timeOf(evicted?.lastTransitionTime) ?? 0, snapshot, policy)) return {};
  if (!cluster.podsOf(workloadKey(workload.metadata)).some(holdsUpEviction)) return {};

  // Nothing tells which cubes Kueue will put together for a larger Slice.
  const needsSpare = (replica: Replica): boolean =>
    replica.demand.shape.partitions === 1 &&
    (needsOtherNodes(snapshot, replica) || vacatedNodes(snapshot, policy, [replica]).length > 0);
  const promised = new Set<string>();
  const sparesByDemand = new Map<Replica['demand'], Spares>();
  const stranded = assess(snapshot, policy).wanted.filter(needsSpare);
  if (stranded.length === 0) return {};
  const changes = stranded.flatMap((replica): SliceChange[] => {
    const spares = sparesByDemand.get(replica.demand) ?? new Spares(snapshot, replica, promised);
    sparesByDemand.set(replica.demand, spares);
    const to = spares.take(replica, [0], { suspects: [] });
    const moved = to && replicaOn(replica.demand, spares.placementAfter(replica, to));
    const wanted = moved && wantedBy(moved, cluster).wanted;
    return wanted ? replacementOn(wanted, snapshot, policy) : [];
  });
  const confirm = changes.length > 0 ? [flavorRead(workload, workload.spec.podSets)] : [];
  return { changes, confirm, wakeAt: snapshot.now + LOOK_AGAIN_MS };
}

/** Kueue does not wait for a Job's pods, and a Deployment's next pod has a Workload of its own. */
function holdsUpEviction(pod: Pod): boolean {
  return isBound(pod) && !['Job', 'ReplicaSet'].includes(pod.controller?.kind ?? '');
}
