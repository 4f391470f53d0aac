import { timeOf } from '../../../conditions/conditions.js';
import type { Policy } from '../../../config/policy.js';
import { workloadKey } from '../../../workload/key.js';
import { isIdle } from '../../../slice/ownership.js';
import { isTerminating, readyCondition } from '../../../slice/phase.js';
import type { Demand } from '../../../workload/demands.js';
import { isBound, type Pod } from '../../../workload/pod.js';
import type { Account } from '../replicas/account.js';
import type { Repair } from '../replicas/record.js';
import { isLive, isPodOf } from '../replicas/replica-pods.js';
import { canSplit } from '../replicas/replica.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import type { RepairState } from './state.js';

/** Pods are deleted again this often to restore their ranks, and once more to keep their replicas whole. */
const MOST_TRIES_FOR_RANKS = 2;
export const MOST_MISPLACEMENTS = 3;
/** A job that may wait for ever goes on trying, with this pause. */
const MISPLACEMENT_PAUSE_MS = 5 * 60_000;
/** Kueue places new pods within a second. The wait is short, because one for a dead host can stay gated. */
const PLACING_MS = 2000;

/**
 * Keeps the repairs of one pod set from splitting its replicas.
 *
 * Kueue places a new pod by its rank only while no rank is there twice and no pod is off its rank's
 * host. Otherwise it fills the vacant hosts in any order. That is harmless while only one replica
 * has vacant hosts. In a crowded pod set, a repair therefore stops its old pods first, has Kueue
 * place the new ones again where it got them wrong, and only then forms the Slice that lets them bind.
 */
export class PodOrder {
  /** Several replicas can have vacant hosts. */
  readonly isCrowded: boolean;
  readonly hasSeveralRepairs: boolean;
  /** The pods that Kueue has sent to the wrong host, and that have no Slice there yet. */
  readonly misplaced: Pod[] = [];
  /** The pods that keep Kueue from going by rank until they have gone. */
  readonly terminating: Pod[] = [];
  private readonly offAssignment: Pod[] = [];
  private readonly hasGatedPods: boolean = false;
  private readonly tries: number;
  /** A pod that is sent to the wrong host would stay there, so one repair at a time leaves hosts vacant. */
  private readonly isSerial: boolean = false;
  /** The repairs whose new pods are yet to be made or placed. */
  private readonly lacking: RepairState[] = [];
  private turn?: RepairState;
  /** This decision leaves some repair's hosts vacant. */
  private isVacating = false;
  /** It stops old pods, or moves a replica onto an idle Slice. Their successors could start on that. */
  private step?: 'stop' | 'warm-move';

  constructor(
    demand: Demand,
    states: RepairState[],
    isElastic: boolean,
    private readonly account: Account,
    private readonly snapshot: WorkloadSnapshot,
    private readonly policy: Policy,
  ) {
    const { workload, cluster } = snapshot;
    const { pods, finished } = account;
    this.tries = Math.min(...states.map(({ repair }) => repair.misplacements ?? 0));
    const hasFinished = account.replicas.some(
      (replica) => replica.demand === demand && finished.has(replica.hosts),
    );
    // A job that has not asked for repair must not have its pods deleted.
    const isAtRisk = canSplit(workload, demand) && states.some(({ repair }) => !repair.isRestart);
    this.hasSeveralRepairs = states.length > 1;
    this.isCrowded = isAtRisk && (this.hasSeveralRepairs || hasFinished || isElastic);
    if (!isAtRisk) return;

    const isMember = (pod: Pod): boolean => isPodOf(demand, pod);
    this.terminating = cluster.terminatingPodsOf(workloadKey(workload.metadata)).filter(isMember);
    this.offAssignment = pods.offAssignment().filter((pod) => isMember(pod) && isLive(pod));
    this.hasGatedPods = pods.live.some((pod) => isMember(pod) && pod.state === 'gated');
    const seated = pods.live.filter((pod) => isMember(pod) && pods.replicaOf(pod));
    const offRank = seated.filter((pod) => this.isOffRank(pod));
    const isOnIdleSlice = ({ move, taken }: Repair): boolean =>
      !move && taken.some((key) => cluster.slicesOn(key).some(isIdle));
    // Nodes keep their labels while a lost Slice goes, so a new pod can start there, to no purpose.
    const lostAt = new Map(
      states.flatMap(({ name, replica, repair }) =>
        name === 'Placing' && !repair.isRestart && !isOnIdleSlice(repair)
          ? [[replica, repair.failedAt] as const]
          : [],
      ),
    );
    const late = offRank.filter(
      (pod) => pod.createdAt! + 1000 > (lostAt.get(pods.replicaOf(pod)!) ?? Infinity),
    );
    // If none of them is another replica's, they go with that Slice's other pods, and cost no try.
    const stranded = new Set(late.some((pod) => this.isOffReplica(pod)) ? late : []);
    const isPlacedForGood = (pod: Pod): boolean => isBound(pod) && !stranded.has(pod);
    const bound = offRank.filter(isPlacedForGood);
    // With running pods off their ranks, Kueue will fill hosts in any order from now on.
    const areRanksLost = bound.length > 0;
    this.isSerial = areRanksLost || states.some(isLeavingOpenHosts);

    const unserved = new Set([...finished, ...states.map(({ replica }) => replica.hosts)]);
    const mendsRanks = !areRanksLost && this.tries < MOST_TRIES_FOR_RANKS;
    // If whole replicas run on each other's Slices, the labels do not say where a pod belongs.
    if (!bound.some((pod) => this.isOffReplica(pod)))
      this.misplaced = offRank.filter(
        (pod) =>
          !isPlacedForGood(pod) &&
          unserved.has(pods.replicaOf(pod)!.hosts) &&
          (mendsRanks || this.isOffReplica(pod)),
      );
    const hasNewSlice = ({ name, repair }: RepairState): boolean =>
      (name === 'Forming' || name === 'AwaitingPods' || isOnIdleSlice(repair)) && !repair.isRestart;
    const short = states.filter((one) => this.lacksPods(one) && snapshot.now < this.turnEndOf(one));
    const strays = short.length > 0 ? this.countStrays(states, unserved) : undefined;
    this.lacking = short.filter((one) => this.lacksPods(one, strays!.get(one)));
    this.turn =
      this.lacking.find((one) => hasNewSlice(one) || this.isSerial) ??
      states.find((one) => hasNewSlice(one) && one.repair.awaitedPods === undefined);
  }

  /** No old pod is left to confuse Kueue, and every new one is where it belongs. */
  get isSettled(): boolean {
    return this.terminating.length + this.offAssignment.length + this.misplaced.length === 0;
  }

  /** When a wait for missing pods may end. */
  get waitsEndAt(): number[] {
    return this.lacking.flatMap((state) => [this.placedAt([state]), this.turnEndOf(state)]);
  }

  /** It is stored, because no object shows when the last old pod went. */
  podsDueSince(state: RepairState): number | undefined {
    if (!this.lacksPods(state)) return undefined;
    const isDue = this.isCrowded && this.terminating.length === 0;
    return state.repair.podsDueSince ?? (isDue ? this.snapshot.now : undefined);
  }

  /** Kueue keeps getting it wrong. */
  get isHopeless(): boolean {
    return this.misplaced.length > 0 && this.tries >= MOST_MISPLACEMENTS;
  }

  /** When the misplaced pods are deleted. Undefined while their successors would fare no better. */
  get replaceMisplacedAt(): number | undefined {
    if (this.misplaced.length === 0 || this.terminating.length + this.offAssignment.length > 0)
      return undefined;
    if (this.isHopeless) return this.misplaced[0]!.createdAt! + MISPLACEMENT_PAUSE_MS;
    // A pod that Kueue has yet to place may be misplaced too, and would cost a try of its own.
    return this.hasGatedPods ? this.placedAt(this.lacking) : 0;
  }

  /**
   * Whether this repair may leave hosts vacant now. It may not while pods could bind in the wrong
   * place on another repair's new Slice.
   */
  takeTurn(state: RepairState, step?: 'stop' | 'warm-move'): boolean {
    if (this.turn && this.turn !== state) return false;
    if (step && this.isCrowded && (this.step ?? step) !== step) return false;
    const others = step === 'warm-move' ? this.lacking.filter((other) => other !== state) : [];
    if (this.snapshot.now < this.placedAt(others)) return false;
    if ((this.replaceMisplacedAt ?? Infinity) <= this.snapshot.now) return false;
    if (this.isSerial) this.turn = state;
    this.isVacating = true;
    this.step ??= step;
    return true;
  }

  /** Whether this repair may get its Slice now. If its pods are yet to be placed, that takes the turn. */
  takeTurnToForm(state: RepairState): boolean {
    if (!this.lacksPods(state)) return true;
    if (this.isVacating) return false;
    this.turn ??= state;
    return true;
  }

  /** By when these repairs' missing pods have their hosts, if all goes as usual. */
  private placedAt(states: RepairState[]): number {
    const dueSince = states.flatMap((state) => this.podsDueSince(state) ?? []);
    return Math.max(0, ...dueSince.map((since) => since + PLACING_MS));
  }

  /** A pod that has not come in this time may never come, and must not hold up the other repairs. */
  private turnEndOf(state: RepairState): number {
    if (state.name === 'Forming' || this.terminating.length > 0) return Infinity;
    const formedAt = 'slice' in state && timeOf(readyCondition(state.slice)?.lastTransitionTime);
    return (
      Math.max(formedAt || 0, this.podsDueSince(state) ?? state.repair.failedAt) +
      this.policy.podStartGraceMs
    );
  }

  private lacksPods({ replica, repair }: RepairState, strays = 0): boolean {
    const placed = this.account.pods
      .of(replica)
      .filter((pod) => isLive(pod) && pod.state !== 'gated');
    return placed.length + strays < (repair.awaitedPods ?? 0);
  }

  /** By repair, how many new pods of its replica are on another's hosts, and stay until that has had a turn. */
  private countStrays(states: RepairState[], unserved: Set<string>): Map<RepairState, number> {
    const { pods, replicas } = this.account;
    const misplaced = new Set(this.misplaced);
    const stateOf = new Map(states.map((state) => [state.replica, state]));
    const counts = new Map<RepairState, number>();
    const candidates = replicas
      .flatMap((replica) =>
        pods.of(replica).filter((pod) => unserved.has(replica.hosts) || pod.state === 'succeeded'),
      )
      .filter((pod) => pod.state !== 'gated' && !isTerminating(pod) && !misplaced.has(pod));
    for (const pod of [...candidates, ...this.offAssignment.filter(isBound)]) {
      const state = this.isOffReplica(pod) && stateOf.get(pods.seatOf(pod)!.replica);
      // Older pods may have run there all along. A pod's time is cut to seconds.
      if (state && pod.createdAt! + 1000 > state.repair.startedAt)
        counts.set(state, (counts.get(state) ?? 0) + 1);
    }
    return counts;
  }

  private isOffReplica(pod: Pod): boolean {
    const { pods } = this.account;
    const seat = pods.seatOf(pod);
    return seat !== undefined && seat.replica !== pods.replicaOf(pod);
  }

  private isOffRank(pod: Pod): boolean {
    const { pods } = this.account;
    const hostname = pods.seatOf(pod)?.hostname;
    return hostname ? hostname !== pods.hostnameOf(pod) : this.isOffReplica(pod);
  }
}

/** Its pods are stopped while their Slice is there, and nothing keeps a new pod off that Slice's nodes. */
function isLeavingOpenHosts({ name, repair, replica, grievance }: RepairState): boolean {
  const hasOldSlice = name === 'Vacating' || (name === 'Placing' && replica.slices.length > 0);
  return hasOldSlice && repair.wasWorking === true && !grievance?.isPlanned;
}
