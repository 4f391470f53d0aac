import type { Policy } from '../../../config/policy.js';
import { isReady, phaseOf } from '../../../slice/phase.js';
import type { Slice } from '../../../slice/slice.js';
import { describeFindings, evidenceFor, vacatedNodes } from '../node-fitness.js';
import { earliest, type Read } from '../plan.js';
import { ongoing, planRepairs, type PodSetRepairs } from '../repair/repairs.js';
import type { Grievance } from '../repair/state.js';
import { type Account, accountOf } from '../replicas/account.js';
import { toleranceOf } from '../replicas/elastic.js';
import { recordOf } from '../replicas/record.js';
import type { MatchedReplica } from '../replicas/slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { noticedAt } from '../status.js';
import { describeSlices } from '../verdicts.js';
import type { NodeFinding } from '../wanted.js';
import { findShortfall, type Shortfall } from './missing-pods.js';
import { findStuckPods, type StuckPod } from './stuck-pods.js';
import { unknownHealthDeadlines, unknownHealthEvidence } from './unknown-health.js';

/** All that the rules for a running Workload go by. */
export interface Situation {
  snapshot: WorkloadSnapshot;
  policy: Policy;
  account: Account;
  repairs: PodSetRepairs[];
  /** The replicas that have not finished and are not under repair, and their Slices. */
  serving: MatchedReplica[];
  slices: Slice[];
  /** What is wrong with those replicas, or with one whose repair only waits for its pods. */
  vacated: NodeFinding[];
  stuckPods: StuckPod[];
  /** The Slices of unknown health, each with the time at which it starts to count as failed. */
  unknownHealth: Map<Slice, number>;
  shortfall?: Shortfall;
  /** When the next grace ends, for a replica under repair too. */
  wakeAt?: number;
}

export function situationOf(snapshot: WorkloadSnapshot, policy: Policy): Situation {
  const { workload, now } = snapshot;
  const account = accountOf(snapshot);
  const { pods, demands } = account;
  const unfinished = account.replicas.filter(({ hosts }) => !account.finished.has(hosts));
  const vacated = new Map(unfinished.map((one) => [one, vacatedNodes(snapshot, policy, [one])]));
  const stuckPods = findStuckPods(snapshot, policy, demands, pods);
  const unknownHealth = unknownHealthDeadlines(
    [...account.unexplained, ...unfinished.flatMap(({ slices }) => slices)],
    unfinished,
    pods,
    policy,
    noticedAt(workload, 'HealthUnknown', now),
  );

  const hasTrouble = stuckPods.length + unknownHealth.size > 0;
  const elastic = demands.filter(
    (one) => hasTrouble && toleranceOf(workload, one, policy, account) > 0,
  );
  const grievanceOf = (replica: MatchedReplica): Grievance | undefined => {
    const nodes = vacated.get(replica)!;
    if (nodes.length > 0)
      return { cause: nodes[0]!.message, isPlanned: true, evidence: evidenceFor(nodes, workload) };
    // What would evict any other job costs one that can run on with fewer replicas only a repair.
    if (!elastic.includes(replica.demand)) return undefined;
    const stuck = stuckPods.filter((pod) => pod.replica === replica && now >= pod.deadline);
    if (
      stuck.length > 0 &&
      replica.slices.some((one) => isReady(one) || phaseOf(one) === 'unknown')
    )
      return unplanned(describeFindings(stuck), stuckPodEvidence(stuck, snapshot));
    const unknown = replica.slices.filter(
      (slice) => phaseOf(slice) === 'unknown' && now >= (unknownHealth.get(slice) ?? Infinity),
    );
    return unknown[0] && unplanned(describeSlices(unknown), unknownHealthEvidence(unknown));
  };
  const repairs = planRepairs(snapshot, policy, account, grievanceOf);

  const states = new Map(repairs.flatMap(ongoing).map(({ state }) => [state.replica, state.name]));
  const serving = unfinished.filter((replica) => !states.has(replica));
  const slices = sortedByName([...account.unexplained, ...serving.flatMap((one) => one.slices)]);
  const inUse = new Set(slices);
  const holdsSlice = (replica: MatchedReplica): boolean =>
    (states.get(replica) ?? 'AwaitingPods') === 'AwaitingPods' &&
    !account.finished.has(replica.hosts);
  return {
    snapshot,
    policy,
    account,
    repairs,
    serving,
    slices,
    vacated: serving.flatMap((replica) => vacated.get(replica)!),
    // A pod with no replica is expected to wait while a move may have left it behind.
    stuckPods: stuckPods.filter(({ replica }) =>
      replica ? holdsSlice(replica) : recordOf(workload).repairs.length === 0,
    ),
    unknownHealth: new Map([...unknownHealth].filter(([slice]) => inUse.has(slice))),
    wakeAt: earliest(
      [...unknownHealth]
        .filter(([slice, at]) => at > now && phaseOf(slice) === 'unknown')
        .map(([, at]) => at),
    ),
    shortfall: findShortfall(snapshot, policy, unfinished.filter(holdsSlice), pods),
  };
}

function unplanned(cause: string, evidence: Read[]): Grievance {
  return { cause, isPlanned: false, evidence };
}

/** The Slice may have failed unseen, and that calls for a repair. */
export function stuckPodEvidence(stuck: StuckPod[], { workload }: WorkloadSnapshot): Read[] {
  return [...evidenceFor(stuck, workload), { kind: 'own-pods' }, { kind: 'owned-slices' }];
}

export function sortedByName(slices: Slice[]): Slice[] {
  return [...new Set(slices)].sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
}
