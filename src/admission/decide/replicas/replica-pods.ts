import { hostnameOf } from '../../../node/labels.js';
import { isTerminating } from '../../../slice/phase.js';
import { assignedPods } from '../../../workload/assignment.js';
import { assignedChips, type Demand } from '../../../workload/demands.js';
import type { Workload } from '../../../workload/workload.js';
import { workloadKey } from '../../../workload/key.js';
import { reservedAt } from '../../../workload/lifecycle.js';
import { isBound, type Pod } from '../../../workload/pod.js';
import { moveTimesIn, recordOf } from './record.js';
import { type Replica, sizeOf } from './replica.js';
import type { MatchedReplica } from './slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';

/** Where Kueue puts a pod for as long as it knows every pod's rank. */
export interface Seat {
  replica: MatchedReplica;
  /** Undefined for a pod that has no index. */
  hostname?: string;
}

/** A running Workload's TPU pods, sorted by the replica whose hosts they are on or assigned to. */
export class ReplicaPods {
  /** Every pod that has not ended, and is not being deleted. */
  readonly live: Pod[];
  private readonly byHosts = new Map<string | undefined, Pod[]>();
  private readonly ranked: Map<string | undefined, MatchedReplica[]> = new Map();
  private readonly replicaByHostname = new Map<string | undefined, MatchedReplica>();

  constructor(
    private readonly snapshot: WorkloadSnapshot,
    replicas: MatchedReplica[],
  ) {
    const { workload, namespace, cluster } = snapshot;
    const pods = cluster.podsOf(workloadKey({ namespace, name: workload.metadata.name }));
    this.live = pods.filter(isLive);
    if (pods.length === 0) return;
    for (const replica of replicas)
      for (const { hostname } of replica.placement) this.replicaByHostname.set(hostname, replica);
    this.ranked = rankedReplicas(workload, replicas);
    const sole = soleReplicas(workload, replicas);
    const since = reservedAt(workload);
    const movedAt = moveTimesIn(recordOf(workload));
    // The host of a pod that succeeded before this assignment, or before a move, may be another replica's now.
    // A spare was free before its move, so a pod that succeeded there in the move's second came after it.
    const hasKeptHost = (pod: Pod): boolean =>
      pod.since! > Math.max(since, (movedAt.get(this.replicaOf(pod)?.hosts) ?? 0) - 1000);
    for (const pod of pods) {
      // A pod that is told to stop may exit with 0 though its work is not done.
      if (pod.state === 'succeeded' && isTerminating(pod)) continue;
      const hasHost = pod.state === 'succeeded' ? hasKeptHost(pod) : pod.state !== 'gated';
      const goesByRank = !hasHost || pod.state === 'succeeded';
      // Pods that succeeded before this reservation may be a Job's earlier wave.
      const isEarlier = pod.state === 'succeeded' && pod.since! < since;
      const only = isEarlier ? undefined : sole.get(pod.podSet);
      const byRank = goesByRank ? (this.seatOf(pod)?.replica ?? only) : undefined;
      const replica = (hasHost ? this.replicaOf(pod) : undefined) ?? byRank;
      if (!this.byHosts.has(replica?.hosts)) this.byHosts.set(replica?.hosts, []);
      this.byHosts.get(replica?.hosts)!.push(pod);
    }
  }

  /** Undefined for a pod that is still gated. */
  hostnameOf(pod: Pod): string | undefined {
    if (pod.assignedHostname || !pod.spec?.nodeName) return pod.assignedHostname;
    const node = this.snapshot.cluster.nodeByName(pod.spec.nodeName);
    return (node && hostnameOf(node)) ?? pod.spec.nodeName;
  }

  replicaOf(pod: Pod): MatchedReplica | undefined {
    return this.replicaByHostname.get(this.hostnameOf(pod));
  }

  /** Undefined where the job's nth replica is not the nth Slice. */
  seatOf(pod: Pod): Seat | undefined {
    const replica = this.ranked.get(pod.podSet)?.[Number(pod.replica)];
    if (!replica || pod.index === undefined) return replica && { replica };
    const podsOnAHost = sizeOf(replica) / replica.placement.length;
    return { replica, hostname: replica.placement[Math.floor(pod.index / podsOnAHost)]?.hostname };
  }

  /** Terminating and succeeded pods are included. */
  of({ hosts }: Replica): Pod[] {
    return this.byHosts.get(hosts) ?? [];
  }

  /** Pods that were given a host which is not in the assignment. Terminating ones are included. */
  offAssignment(): Pod[] {
    return (this.byHosts.get(undefined) ?? []).filter(
      (pod) => pod.state !== 'succeeded' && this.hostnameOf(pod) !== undefined,
    );
  }

  haveSucceeded(replica: Replica): boolean {
    const pods = this.of(replica);
    return (
      !pods.some((pod) => isLive(pod) || isBound(pod)) &&
      pods.filter(({ state }) => state === 'succeeded').length >= sizeOf(replica)
    );
  }

  areReady(replica: Replica): boolean {
    const ready = this.of(replica).filter(
      (pod) => !isTerminating(pod) && (pod.state === 'ready' || pod.state === 'succeeded'),
    );
    return ready.length >= sizeOf(replica);
  }
}

export function isPodOf({ members }: Demand, pod: Pod): boolean {
  return members.some(({ podSet }) => podSet.name === pod.podSet);
}

export function isLive(pod: Pod): boolean {
  return pod.state !== 'succeeded' && !isTerminating(pod);
}

/** The replicas of each pod set in which Kueue gives the job's nth replica the nth Slice. */
function rankedReplicas(
  workload: Workload,
  replicas: MatchedReplica[],
): Map<string | undefined, MatchedReplica[]> {
  const demands = new Set(replicas.map(({ demand }) => demand));
  return new Map(
    [...demands].flatMap((demand) => {
      const { podSet } = demand.members[0]!;
      const own = replicas.filter((replica) => replica.demand === demand);
      const isRanked =
        demand.members.length === 1 &&
        own.length === podSet.topologyRequest?.subGroupCount &&
        assignedPods(workload, podSet) === podSet.count;
      return isRanked ? [[podSet.name, own] as const] : [];
    }),
  );
}

/** The replica of each pod set that has only one, whose pods therefore need no rank. */
function soleReplicas(
  workload: Workload,
  replicas: MatchedReplica[],
): Map<string | undefined, MatchedReplica> {
  return new Map(
    replicas
      .filter(({ demand }) => assignedChips(workload, demand) === demand.shape.chips)
      .flatMap((replica) =>
        replica.demand.members
          .filter(({ podSet }) => assignedPods(workload, podSet) === podSet.count)
          .map(({ podSet }) => [podSet.name, replica] as const),
      ),
  );
}
