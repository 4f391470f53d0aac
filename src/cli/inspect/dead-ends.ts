// Ways in which a job stops for good, which its state alone does not show.
import { lastFailureOf } from '../../admission/decide/status.js';
import { describeSlices } from '../../admission/decide/verdicts.js';
import type { ClusterView } from '../../admission/observe/view.js';
import { timeOf } from '../../conditions/conditions.js';
import { keyOf } from '../../kube/types.js';
import { isBroken, isTerminating } from '../../slice/phase.js';
import type { Slice } from '../../slice/slice.js';
import { counted } from '../../text/wording.js';
import { type Demand, describeDemand } from '../../workload/demands.js';
import type { Workload } from '../../workload/workload.js';
import { finishedPods, kueueMessageOf, trueCondition } from './workload-state.js';

/**
 * Why a queued Workload can never run again, if some of its pods have succeeded. Kueue places only
 * the others. When they do not fill whole partitions it fails to, and tries again for ever.
 */
export function whyStranded(workload: Workload, demands: Demand[]): string | undefined {
  for (const demand of demands) {
    let [finished, left, chipsLeft] = [0, 0, 0];
    for (const { podSet, tpusPerPod } of demand.members) {
      const done = finishedPods(workload, podSet);
      const rest = Math.max(0, (podSet.count ?? 1) - done);
      finished += done;
      left += rest;
      chipsLeft += rest * tpusPerPod;
    }
    if (finished > 0 && chipsLeft % demand.shape.chips !== 0)
      return `${describeDemand(demand)}: ${counted(finished, 'pod')} succeeded before the job was evicted. Kueue asks for nodes only for the other ${left}, which cannot fill a ${demand.shape.name} Slice`;
  }
  return undefined;
}

/** Kueue has ended the Workload because its job no longer matches it. It makes no other. */
export function isOutOfSync(workload: Workload): boolean {
  return trueCondition(workload, 'Finished')?.reason === 'OutOfSync';
}

/** A resource that the job asks for and its ClusterQueue has no quota for. Only Kueue's message tells. */
export function uncoveredResourceOf(workload: Workload): string | undefined {
  return /resource (\S+) unavailable in ClusterQueue/.exec(kueueMessageOf(workload) ?? '')?.[1];
}

/** Kueue tells a job's pods to stop within seconds of an eviction. */
const SLOW_EVICTION_MS = 60_000;

/**
 * Kueue refuses to lower its own count of finished pods while a job holds quota. After a JobSet has
 * restarted such pods, Kueue fails on that at each reconcile, before it would suspend the job.
 */
export function isEvictionStuck(workload: Workload, view: ClusterView, now: number): boolean {
  const since = timeOf(trueCondition(workload, 'Evicted')?.lastTransitionTime) ?? now;
  return (
    now > since + SLOW_EVICTION_MS &&
    workload.spec.podSets.some((podSet) => finishedPods(workload, podSet) > 0) &&
    view
      .allPodsOf(keyOf(workload.metadata))
      .some((pod) => pod.state !== 'succeeded' && !isTerminating(pod))
  );
}

/**
 * A Job that has given up stays unfinished until its last pod has gone. Meanwhile Kueue may admit it
 * again on a new Slice, which records a recovery that the job never made.
 */
const SHORTEST_RECOVERY_MS = 60_000;

/** The failure of a Slice that came just before a job ended without success. */
export function failureBeforeEnd(workload: Workload, own: Slice[]): string | undefined {
  const finished = trueCondition(workload, 'Finished');
  if (!finished || finished.reason === 'Succeeded' || isOutOfSync(workload)) return undefined;
  const broken = own.filter(isBroken);
  if (broken.length > 0) return describeSlices(broken);
  const failure = lastFailureOf(workload);
  const isOfSlice = failure?.reason === 'RuntimeFailure' || failure?.reason === 'Deletion';
  if (!isOfSlice) return undefined;
  const ranMs =
    (timeOf(finished.lastTransitionTime) ?? 0) - (timeOf(failure.lastTransitionTime) ?? 0);
  return failure.recovered && ranMs >= SHORTEST_RECOVERY_MS ? undefined : failure.message;
}
