import { partitionsOfNode, SLICE_LABEL, TOPOLOGY_LABEL } from '../../node/labels.js';
import { isForeign, OWNER_POD_SET } from '../../slice/ownership.js';
import { parseShape } from '../../slice/shape.js';
import type { Slice } from '../../slice/slice.js';
import { assignedPods, assignedHostnames } from '../../workload/assignment.js';
import type { Demand } from '../../workload/demands.js';
import { hasFinalizer } from '../../workload/lifecycle.js';
import { requirementsOf, tpusPerPod } from '../../workload/pod-template.js';
import { readRequest } from '../../workload/request.js';
import type { PodSet, Workload } from '../../workload/workload.js';
import type { WorkloadSnapshot } from './snapshot.js';

// A pod set that selects a formed topology and names no shape expects someone else to have made its
// Slice. Kueue may place it on a Slice of ours, though, and then it borrows that Slice.

export interface Borrower {
  demand: Demand;
  /** The Slices that are on its hosts now. */
  slices: Slice[];
}

/** The pod sets of a waiting Workload that were placed on our Slices. */
export function borrowersOf({ workload, cluster }: WorkloadSnapshot): Borrower[] {
  return selectingDemands(workload).flatMap((demand) => {
    const podSets = demand.members.map(({ podSet }) => podSet);
    const partitions = assignedHostnames(workload, podSets)
      .flatMap((hostname) => cluster.nodeByHostname(hostname) ?? [])
      .flatMap(partitionsOfNode);
    const slices = [...new Set([...new Set(partitions)].flatMap((key) => cluster.slicesOn(key)))];
    // The finalizer shows that we took it on, so it gets a new Slice if the borrowed one went first.
    const isOurs = slices.length > 0 || (partitions.length > 0 && hasFinalizer(workload));
    return isOurs && !slices.some(isForeign) ? [{ demand, slices }] : [];
  });
}

/** The pod sets of a running Workload that claimed the Slices which they borrowed. */
export function claimedDemandsOf(snapshot: WorkloadSnapshot): Demand[] {
  const { workload, checks, own } = snapshot;
  // Kueue can write an older entry over ours. The hosts then tell what was borrowed, as at first.
  const hasLostEntry =
    hasFinalizer(workload) && checks.length > 0 && checks.every(({ state }) => state === 'Pending');
  const borrowing = (hasLostEntry ? borrowersOf(snapshot) : []).flatMap(
    ({ demand }) => demand.members,
  );
  const served = (podSet: PodSet): boolean =>
    borrowing.some((member) => member.podSet === podSet) ||
    own.some(({ metadata }) => metadata.annotations?.[OWNER_POD_SET] === podSet.name) ||
    checks.some(
      ({ state, podSetUpdates }) =>
        state === 'Ready' && podSetUpdates?.some(({ name }) => name === podSet.name),
    );
  return selectingDemands(workload).filter(({ members }) =>
    members.some(({ podSet }) => served(podSet)),
  );
}

/** What the pod sets that select a formed topology would ask for, if they borrowed. */
export function selectingDemands(workload: Workload): Demand[] {
  const demands = new Map<string, Demand>();
  for (const podSet of workload.spec.podSets) {
    const request = readRequest(podSet.template, { shapeFromSelector: true });
    if (request.kind !== 'none' || request.why !== 'own-slice') continue;
    const selected = requirementsOf(podSet.template?.spec).filter(
      ({ operator }) => operator === 'In',
    );
    const topologies = new Set(
      selected.flatMap(({ key, values = [] }) => (key === TOPOLOGY_LABEL ? values : [])),
    );
    const { shape } = parseShape([...topologies].join());
    const isByName = selected.some(({ key }) => key === SLICE_LABEL);
    if (!shape || isByName || assignedPods(workload, podSet) <= 0) continue;
    const group = `${shape.name} ${podSet.topologyRequest?.podSetGroupName ?? ` ${podSet.name}`}`;
    if (!demands.has(group)) demands.set(group, { members: [], shape, toleratesDegraded: true });
    demands.get(group)!.members.push({ podSet, tpusPerPod: tpusPerPod(podSet.template?.spec) });
  }
  return [...demands.values()];
}
