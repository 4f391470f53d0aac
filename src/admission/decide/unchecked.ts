import type { Policy } from '../../config/policy.js';
import { hostnameOf } from '../../node/labels.js';
import type { Slice } from '../../slice/slice.js';
import { assignedHostnames } from '../../workload/assignment.js';
import { hasFinalizer } from '../../workload/lifecycle.js';
import { nodesUnder } from './occupancy.js';
import type { Decision } from './plan.js';
import { claimUnderPods } from './progress.js';
import { matchSlices } from './replicas/slice-matches.js';
import type { WorkloadSnapshot } from './snapshot.js';

/** A Workload without our check cannot be evicted, so it keeps the Slices that its pods can use. */
export function keepUnchecked(snapshot: WorkloadSnapshot, policy: Policy): Decision {
  const { workload, own, cluster } = snapshot;
  const isHeld = hasFinalizer(workload);
  if (own.length === 0 && !isHeld)
    return { reason: "The Workload carries no check of slicegate's" };
  const { replicas, surplus } = matchSlices(snapshot);
  const changes = isHeld ? replicas.flatMap((one) => claimUnderPods(one, snapshot, policy)) : [];
  const assigned = new Set<string | undefined>(assignedHostnames(workload));
  const isElsewhere = ({ spec }: Slice): boolean => {
    const nodes = nodesUnder(cluster, spec);
    return (
      assigned.size > 0 && nodes.length > 0 && !nodes.some((one) => assigned.has(hostnameOf(one)))
    );
  };
  return {
    reason: 'Our check was removed from its queue, so it keeps its Slices until it ends',
    changes,
    confirm: changes.length > 0 ? [{ kind: 'workload' }] : [],
    release: own.filter((slice) => surplus.includes(slice) || isElsewhere(slice)),
  };
}
