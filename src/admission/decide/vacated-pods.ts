import type { Policy } from '../../config/policy.js';
import { workloadKey } from '../../workload/key.js';
import { whyVacate } from '../../node/maintenance.js';
import { JOB_TRACKING_FINALIZER } from '../../workload/pod.js';
import { REFUSAL_PAUSE_MS } from './dead-host.js';
import type { Plan } from './plan.js';
import type { Snapshot } from './snapshot.js';

/**
 * GKE or an operator may stop a pod on a node that is being emptied, before Kueue or a repair does.
 * Its Job would count a trainer that then saves and exits with 0 as done, so any rule's plan also
 * takes that pod out of the count.
 */
export function withVacatedPods(plan: Plan, snapshot: Snapshot, policy: Policy): Plan {
  const { checks, cluster, now, removalRefusedAt = -Infinity } = snapshot;
  if (checks.length === 0 || now < removalRefusedAt + REFUSAL_PAUSE_MS) return plan;
  const pods = cluster.terminatingPodsOf(workloadKey(snapshot)).filter(({ metadata, spec }) => {
    const node = cluster.nodeByName(spec?.nodeName ?? '');
    return metadata.finalizers?.includes(JOB_TRACKING_FINALIZER) && node && whyVacate(node, policy);
  });
  if (pods.length === 0) return plan;
  return { ...plan, actions: [...plan.actions, { kind: 'untrack-pods', pods }] };
}
