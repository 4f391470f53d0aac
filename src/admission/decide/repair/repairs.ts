import type { Policy } from '../../../config/policy.js';
import type { Demand } from '../../../workload/demands.js';
import type { Account } from '../replicas/account.js';
import { toleranceOf } from '../replicas/elastic.js';
import { isOpen } from '../replicas/record.js';
import type { MatchedReplica } from '../replicas/slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { PodOrder } from './pod-order.js';
import { prefersSpare } from './site.js';
import { Spares } from './spares.js';
import { type Grievance, mayRepair, type RepairState, repairStateOf } from './state.js';
import type { Transition } from './transition-types.js';
import { transitionOf } from './transitions.js';

/** More at once is a fault of the fleet. It also keeps the record well within an annotation. */
export const MOST_REPAIRS = 200;

export type PlannedRepair = Transition & { state: RepairState };

/** The open repairs of one pod set, or of one group of pod sets. */
export interface PodSetRepairs {
  replicas: MatchedReplica[];
  steps: PlannedRepair[];
  order: PodOrder;
  /** How many of its replicas the job can do without. */
  tolerance: number;
}

/** The state and the next step of each replica that needs a repair and may have one. */
export function planRepairs(
  snapshot: WorkloadSnapshot,
  policy: Policy,
  account: Account,
  grievanceOf: (replica: MatchedReplica) => Grievance | undefined,
): PodSetRepairs[] {
  const { replicas, finished, repairs, pods } = account;
  const needed = replicas.flatMap((replica) => {
    if (finished.has(replica.hosts)) return [];
    const last = repairs.get(replica.hosts);
    return repairStateOf(replica, last, grievanceOf(replica), snapshot, policy) ?? [];
  });
  const isUnderWay = ({ replica }: RepairState): boolean => {
    const stored = repairs.get(replica.hosts);
    return stored !== undefined && isOpen(stored);
  };
  const states = needed.length <= MOST_REPAIRS ? needed : needed.filter(isUnderWay);

  const promised = new Set<string>();
  const planFor = (demand: Demand): PodSetRepairs => {
    const own = states.filter(({ replica }) => replica.demand === demand);
    const sample = own[0]!.replica;
    const tolerance = toleranceOf(snapshot.workload, demand, policy, account);
    const isElastic = tolerance > 0;
    const order = new PodOrder(demand, own, isElastic, account, snapshot, policy);
    const mayMove = policy.moveFailedSlices && mayRepair(sample, policy);
    const spares = mayMove ? new Spares(snapshot, sample, promised) : undefined;
    const input = { snapshot, policy, pods, order, spares, isElastic };
    // Those that could stay choose last. Among equals, a move that is stored keeps its spare.
    const movingFirst = own.toSorted((a, b) => Number(!a.repair.move) - Number(!b.repair.move));
    const pressed = movingFirst.filter(
      (one) => own.length > 1 && !(spares && prefersSpare(one, input)),
    );
    const next = new Map(
      [...new Set([...pressed, ...movingFirst])].map((state) => [
        state,
        transitionOf(state, input),
      ]),
    );
    const steps = own.map((state) => {
      const { repair, ...step } = next.get(state)!;
      return { ...step, repair: { ...repair, podsDueSince: order.podsDueSince(state) }, state };
    });
    return { replicas: replicas.filter((one) => one.demand === demand), steps, order, tolerance };
  };
  return [...new Set(states.map(({ replica }) => replica.demand))].map(planFor);
}

/** Those that have not ended with this very decision. */
export function ongoing({ steps }: PodSetRepairs): PlannedRepair[] {
  return steps.filter(({ repair }) => isOpen(repair));
}
