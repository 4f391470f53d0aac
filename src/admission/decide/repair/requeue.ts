import { hostnameOf, partitionsOfNode } from '../../../node/labels.js';
import type { TrimmedNode } from '../../../node/trim.js';
import { isForeign, isOwnedBy, ownerOf } from '../../../slice/ownership.js';
import { isTerminating } from '../../../slice/phase.js';
import { partitionKey } from '../../../slice/shape.js';
import type { Slice } from '../../../slice/slice.js';
import type { Demand } from '../../../workload/demands.js';
import { type Pod, workloadNameOf } from '../../../workload/pod.js';
import { constraintsOf, flavorRead, needsOtherNodes, workersOf } from '../node-fitness.js';
import type { Account } from '../replicas/account.js';
import type { Replica } from '../replicas/replica.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { type Offer, offersFor } from './quota.js';
import { suitabilityFor } from './suitability.js';

/** Whether Kueue would find nodes for all these replicas of one pod set if the job were evicted now. */
export function wouldBePlacedAgain(
  snapshot: WorkloadSnapshot,
  replicas: Replica[],
  account: Account,
): boolean {
  const { demand } = replicas[0]!;
  const competitors = competitorsOf(demand, account, snapshot);
  return offersFor(snapshot, demand, replicas.length * demand.shape.chips).some((offer) =>
    hasRoom(offer, replicas, competitors, snapshot),
  );
}

/** It counts the replicas' own nodes, free ones, and those of the jobs that would yield. */
function hasRoom(
  { flavor, yields }: Offer,
  replicas: Replica[],
  competitors: Replica[],
  snapshot: WorkloadSnapshot,
): boolean {
  const { workload, cluster } = snapshot;
  const { demand } = replicas[0]!;
  const { partitionShape, partitions } = demand.shape;
  const alike = [...replicas, ...competitors];
  const own = new Set(alike.flatMap(({ placement }) => placement.map(({ hostname }) => hostname)));
  const isOwnPod = (pod: Pod): boolean =>
    pod.metadata.namespace === workload.metadata.namespace &&
    workloadNameOf(pod) === workload.metadata.name;
  const isReleased = (slice: Slice): boolean =>
    !ownerOf(slice) || isTerminating(slice) || isOwnedBy(slice, workload.metadata);
  const isAvailable = (node: TrimmedNode): boolean => {
    const hostname = hostnameOf(node) ?? '';
    const holders = cluster.workloadsOn(hostname);
    const slices = (): Slice[] => partitionsOfNode(node).flatMap((key) => cluster.slicesOn(key));
    // An evicted job keeps its quota for as long as its pods take to stop, which may be hours. Its
    // Slices are released only after a live read, so they also show whether it has come back.
    const isLeft = (): boolean =>
      cluster.podsOn(node.metadata.name).every(isOwnPod) && slices().every(isReleased);
    return (
      (own.has(hostname) || (holders.length > 0 ? holders.every(yields) : isLeft())) &&
      !slices().some(isForeign)
    );
  };

  const suits = suitabilityFor(snapshot, replicas[0]!, flavor);
  const level = workersOf(demand).topologyRequest?.required ?? '';
  // A Slice stays within a block, and the whole pod set within one domain of the required level.
  const slicesByDomain = new Map<string | undefined, number>();
  for (const ids of cluster.partitionsByBlock(partitionShape).values()) {
    const inBlock = new Map<string | undefined, number>();
    for (const id of ids) {
      const nodes = cluster.nodesIn(partitionKey(partitionShape, id));
      if (!nodes.every(isAvailable) || !suits(nodes)) continue;
      const domain = nodes[0]!.metadata.labels?.[level];
      inBlock.set(domain, (inBlock.get(domain) ?? 0) + 1);
    }
    for (const [domain, count] of inBlock)
      slicesByDomain.set(
        domain,
        (slicesByDomain.get(domain) ?? 0) + Math.floor(count / partitions),
      );
    const counts = [...slicesByDomain.values()];
    const total = counts.reduce((sum, count) => sum + count, 0);
    if (total >= alike.length && counts.some((count) => count >= replicas.length)) return true;
  }
  return false;
}

/**
 * The replicas of other pod sets that cannot stay on their nodes either, and could use the same
 * ones. Kueue places a finished replica again too.
 */
function competitorsOf(
  demand: Demand,
  { demands, replicas }: Account,
  snapshot: WorkloadSnapshot,
): Replica[] {
  const { workload, cluster } = snapshot;
  const labelsOf = (one: Demand): Record<string, string> =>
    constraintsOf(snapshot, workersOf(one)).flavorLabels;
  const own = labelsOf(demand);
  const isAlike = (one: Demand): boolean =>
    one.shape.name === demand.shape.name &&
    flavorRead(workload, [workersOf(one)]).names.every((name) =>
      cluster.queueObject('flavor', name),
    ) &&
    Object.entries(labelsOf(one)).every(([key, value]) => (own[key] ?? value) === value);
  const alike = new Set(demands.filter((one) => one !== demand && isAlike(one)));
  return replicas.filter((one) => alike.has(one.demand) && needsOtherNodes(snapshot, one));
}
