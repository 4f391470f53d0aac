import { whyVacate } from '../../node/maintenance.js';
import { drainingSince, ownerOf } from '../../slice/ownership.js';
import { createdAt, isBroken, isReady, isTerminating, phaseOf } from '../../slice/phase.js';
import type { Slice } from '../../slice/slice.js';
import { workloadNameOf } from '../../workload/pod.js';
import type { Workload } from '../../workload/workload.js';
import { nodesUnder, podsUnder, podsUsing } from './occupancy.js';
import { deadlineAfter, type DeleteCause, type SliceChange } from './plan.js';
import type { Policy } from '../../config/policy.js';
import type { ClusterIndex } from './snapshot.js';

const ENFORCE_DELETION_LABEL = 'kueue.gke.io/tpu-enforce-slice-deletion';

/** Its Slices are deleted when it ends, though reuse is on. */
export function enforcesDeletion(workload: Workload | undefined): boolean {
  return workload?.metadata.labels?.[ENFORCE_DELETION_LABEL]?.toLowerCase() === 'true';
}

export interface ClusterSnapshot {
  now: number;
  cluster: ClusterIndex;
  policy: Policy;
  policyCheck?: string;
}

export interface Step {
  change?: SliceChange;
  wakeAt?: number;
  /** The change is right only if no pod uses the Slice but those in the cache. */
  restsOnPods?: boolean;
}

/** When a Slice that is still forming stops being worth the wait. */
export function formationDeadline(slice: Slice, policy: Policy): number {
  return deadlineAfter(createdAt(slice), policy.activationTimeoutMs);
}

/** When a released Slice stops waiting for its pods. `since` is our own clock's, so it is exact. */
export function drainDeadline(since: number, policy: Policy): number {
  return since + policy.drainTimeoutMs;
}

/** One of its Nodes is being drained, or is under maintenance. */
export function mustGo({ spec }: Slice, { cluster, policy }: ClusterSnapshot): boolean {
  return nodesUnder(cluster, spec).some((node) => whyVacate(node, policy));
}

/** Ready, or on its way there: to form it again would only cost time. */
export function isWorthKeeping(slice: Slice, snapshot: ClusterSnapshot): boolean {
  const { now, policy } = snapshot;
  const isSound =
    isReady(slice) || (phaseOf(slice) === 'forming' && now < formationDeadline(slice, policy));
  return isSound && !mustGo(slice, snapshot);
}

/** The next step in giving up a Slice, which ends idle or deleted once no pod uses it. */
export function releaseStep(
  slice: Slice,
  end: 'idle' | DeleteCause,
  { now, cluster, policy, policyCheck }: ClusterSnapshot,
): Step {
  if (isTerminating(slice)) return {};
  if (isBroken(slice)) return { change: { kind: 'delete', slice, cause: 'failed' } };
  if (podsUsing(cluster, slice).length === 0) {
    return {
      change:
        end === 'idle'
          ? { kind: 'idle', slice, check: policyCheck }
          : { kind: 'delete', slice, cause: end },
      restsOnPods: true,
    };
  }
  const since = drainingSince(slice);
  if (since === undefined || hasNewPod(slice, since, { now, cluster }))
    return { change: { kind: 'start-drain', slice } };
  const wakeAt = drainDeadline(since, policy);
  if (now < wakeAt) return { wakeAt };
  return { change: { kind: 'delete', slice, cause: 'drain-timeout' }, restsOnPods: true };
}

/** Its job used the Slice again while nobody looked, and that pod is owed the whole timeout too. */
function hasNewPod(
  slice: Slice,
  since: number,
  { now, cluster }: Pick<ClusterSnapshot, 'now' | 'cluster'>,
): boolean {
  const { namespace, name } = ownerOf(slice) ?? {};
  return podsUnder(cluster, slice.spec).some(
    (pod) =>
      pod.createdAt! > since &&
      pod.createdAt! <= now &&
      pod.metadata.namespace === namespace &&
      workloadNameOf(pod) === name,
  );
}
