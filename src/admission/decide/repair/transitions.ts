import { isIdle } from '../../../slice/ownership.js';
import { describeState, isReady, isTerminating } from '../../../slice/phase.js';
import { partitionKey } from '../../../slice/shape.js';
import { partitionsOfSlice, sameSpec } from '../../../slice/slice.js';
import { describeTerminating } from '../dead-host.js';
import { podsUnder } from '../occupancy.js';
import { earliest, type Read, type SliceChange } from '../plan.js';
import { formingLimit, type Progress, progressOf } from '../progress.js';
import { mayFormReplacement, replacementOn } from '../replacements.js';
import { hasMoved, type Repair } from '../replicas/record.js';
import { labelDeadline } from '../unlabelled-failure.js';
import type { WantedSlice } from '../wanted.js';
import {
  AWAITS_TURN,
  emptying,
  hasOldPods,
  hasRecoveredUnseen,
  mustStopPods,
  settle,
  stopPods,
} from './old-pods.js';
import { chooseSite, type Site } from './site.js';
import type { RepairState } from './state.js';
import type { Transition, TransitionInput } from './transition-types.js';

/** A replica that fails more often in a row than this is given up. */
const MOST_FAILURES = 3;
/** One that its job can do without is tried again all the same, after a pause that doubles up to this. */
const PAUSES_MS = { first: 60_000, longest: 30 * 60_000 };

type In<Name> = Extract<RepairState, { name: Name }>;
type Sited<Kind> = Extract<Site, { kind: Kind }>;

export function transitionOf(state: RepairState, input: TransitionInput): Transition {
  if (state.name === 'AwaitingPods') return awaitingPods(state, input);
  const site = chooseSite(state, input);
  const next = unserved(state, site, input);
  const nodelessSince = next.nodeless && (state.repair.nodelessSince ?? input.snapshot.now);
  return {
    ...next,
    changes: [...(next.changes ?? []), ...headStart(state, site, next, input)],
    repair: { ...next.repair, nodelessSince },
    hopeless: tooManyFailures(state) ?? next.hopeless ?? noWayOut(site),
    confirm: [...site.confirm, ...(next.confirm ?? [])],
    wakeAt: earliest([site.wakeAt, next.wakeAt]),
  };
}

/** No pod can be sent to the spare until a crowded pod set has moved, so its Slice can form meanwhile. */
function headStart(
  { repair }: RepairState,
  site: Site,
  next: Transition,
  { order, snapshot, policy }: TransitionInput,
): SliceChange[] {
  const isWaiting =
    site.kind === 'elsewhere' && order.isCrowded && !order.hasSeveralRepairs && !next.move;
  return isWaiting && mayFormReplacement(repair.failedAt, snapshot, policy)
    ? replacementOn(site.wanted, snapshot, policy)
    : [];
}

function unserved(
  state: Exclude<RepairState, In<'AwaitingPods'>>,
  site: Site,
  input: TransitionInput,
): Transition {
  switch (state.name) {
    case 'Vacating':
      return vacating(state, site, input);
    case 'Dismantling': {
      // A wait for nodes that began under a Slice which never formed does not begin anew.
      const isWaiting = site.kind === 'nowhere' && state.repair.nodelessSince !== undefined;
      return { ...(isWaiting && waitingForNodes(state, site)), ...dismantling(state) };
    }
    case 'Placing':
      return placing(state, site, input);
    case 'Restarting':
      return restarting(state, site, input);
    case 'Forming':
      return forming(state, site, input);
  }
}

/** A move goes first where it can, because Kueue evicts for a tainted node that it finds empty. */
function movesFirst(
  state: In<'Vacating'>,
  { to }: Sited<'elsewhere'>,
  input: TransitionInput,
): boolean {
  const { isCrowded, isSettled, hasSeveralRepairs } = input.order;
  if (!isCrowded) return true;
  // New pods would start on the old Slice while it goes. On a cube that is kept, they do so anyway.
  const keepsNothing = Object.keys(to).length === state.replica.demand.shape.partitions;
  const isEmpty = state.repair.awaitedPods !== undefined && isSettled && !hasOldPods(state, input);
  return keepsNothing && isEmpty && !hasSeveralRepairs;
}

function vacating(state: In<'Vacating'>, site: Site, input: TransitionInput): Transition {
  const { repair, replica, grievance, slice } = state;
  if (site.kind === 'elsewhere' && movesFirst(state, site, input))
    return moving(state, site, input);
  const hopeless =
    site.kind === 'nowhere' && grievance?.isPlanned
      ? { message: site.why, evidence: site.evidence }
      : undefined;
  return { ...emptying(slice, input.pods.of(replica), repair, state, input), hopeless };
}

/** The old Slice may yet recover, so nothing else is done until its deletion is stored. */
function dismantling({ repair, slice }: In<'Dismantling'>): Transition {
  return {
    repair: { ...repair, step: 'Dismantling' },
    changes: [{ kind: 'delete', slice, cause: 'failed' }],
  };
}

function placing(state: In<'Placing'>, site: Site, input: TransitionInput): Transition {
  const { snapshot, order } = input;
  if (site.kind === 'nowhere') {
    const waiting = waitingForNodes(state, site);
    // Its pods hang on nothing, perhaps for days.
    const mayStop =
      input.isElastic && state.replica.slices.length === 0 && hasOldPods(state, input);
    return mayStop ? { ...stopPods(waiting.repair, state, input), ...waiting } : waiting;
  }
  if (site.kind === 'elsewhere') return moving(state, site, input);

  const step = state.replica.slices.length > 0 ? 'Dismantling' : 'Forming';
  const repair: Repair = { ...holding(state.repair, site.wanted, input), step };
  const progress = progressOf(site.wanted, snapshot, input.policy);
  // A move that keeps a cube leaves the old Slice in the way of the new one.
  const old = progress.holders.find(
    (one) =>
      isReady(one) &&
      !isTerminating(one) &&
      one.metadata.uid === repair.failedUid &&
      snapshot.own.includes(one),
  );
  if (old) return emptying(old, podsUnder(snapshot.cluster, old.spec), repair, state, input);
  const isWarm = progress.changes[0]?.kind === 'claim';
  const unsettled = order.isCrowded ? settle(repair, state, input, isWarm) : undefined;
  if (unsettled) return unsettled;
  const next = create(repair, site.wanted, progress, input);
  if (!order.isCrowded) return { ...next, repair: { ...next.repair, awaitedPods: undefined } };
  if (!next.progress?.changes.length) return next;
  return order.takeTurnToForm(state)
    ? { ...next, confirm: [{ kind: 'own-pods' }] }
    : { repair, detail: AWAITS_TURN };
}

/** The replica's pods are already there, and are waiting for their Slice. */
function restarting(state: In<'Restarting'>, site: Site, input: TransitionInput): Transition {
  if (site.kind === 'nowhere') return waitingForNodes(state, site);
  if (site.kind === 'elsewhere') return moving(state, site, input);
  const { wanted } = site;
  const step = state.replica.slices.length > 0 ? 'Dismantling' : 'Forming';
  const repair: Repair = { ...holding(state.repair, wanted, input), step };
  const progress = progressOf(wanted, input.snapshot, input.policy);
  if (progress.changes[0]?.kind !== 'claim' && hasOldPods(state, input)) {
    if (input.isElastic)
      return state.replica.slices.length > 0 ? { repair } : stopPods(repair, state, input);
    const message = 'its pods started on a Slice that was being dismantled';
    const evidence: Read[] = [{ kind: 'own-pods' }, { kind: 'slices', names: [wanted.name] }];
    return { repair, hopeless: { message, evidence } };
  }
  const next = create(repair, wanted, progress, input);
  return { ...next, confirm: progress.changes.length > 0 ? [{ kind: 'own-pods' }] : [] };
}

function forming(state: In<'Forming'>, site: Site, input: TransitionInput): Transition {
  const { snapshot, policy } = input;
  const { deadline: wakeAt } = formingLimit(state.slice, snapshot.workload, policy);
  if (site.kind === 'nowhere') return { ...waitingForNodes(state, site), wakeAt };
  if (site.kind === 'elsewhere') return { ...moving(state, site, input), wakeAt };
  const repair: Repair = { ...holding(state.repair, site.wanted, input), step: 'Forming' };
  const progress = progressOf(site.wanted, snapshot, policy);
  const next = mustStopPods(repair) ? stopPods(repair, state, input) : { repair };
  return { detail: progress.awaited, ...next, progress, wakeAt };
}

function awaitingPods(state: In<'AwaitingPods'>, input: TransitionInput): Transition {
  const repair: Repair = {
    ...state.repair,
    step: 'RestartingPods',
    formedUid: state.slice.metadata.uid,
    failedUid: undefined,
    move: undefined,
    nodelessSince: undefined,
  };
  // The reason to leave a working Slice has passed before any pod was stopped.
  const isCalledOff = repair.wasWorking && state.repair.failedUid === state.slice.metadata.uid;
  if (isCalledOff || hasRecoveredUnseen(state, input))
    return { repair: { ...repair, endedAt: input.snapshot.now } };
  if (mustStopPods(repair)) return stopPods(repair, state, input);
  const own = input.pods.of(state.replica);
  const back = own.filter((pod) => !isTerminating(pod) && pod.spec?.nodeName).length;
  const awaited = repair.awaitedPods ?? 0;
  if (back >= awaited) return { repair: { ...repair, endedAt: input.snapshot.now } };
  const old = [...own, ...input.pods.offAssignment()].filter(isTerminating);
  const blocker =
    old.length > 0 ? `; ${describeTerminating(old, input.snapshot, input.policy)}` : '';
  return { repair, detail: `${back} of ${awaited} are on their nodes${blocker}` };
}

/** A move that is called off lets go of its spares, but not of the cubes that it would have kept. */
function waitingForNodes({ repair, replica }: RepairState, site: Sited<'nowhere'>): Transition {
  const { partitionShape } = replica.demand.shape;
  const spares = Object.values(repair.move?.to ?? {}).map((id) => partitionKey(partitionShape, id));
  const taken = repair.taken.filter((key) => !spares.includes(key));
  return {
    repair: { ...repair, step: 'WaitingForNodes', move: undefined, taken },
    detail: site.why,
    nodeless: site.evidence,
  };
}

/** A rival may have been placed on the spare before the move was stored, so it is checked once more after. */
function moving(state: RepairState, site: Sited<'elsewhere'>, input: TransitionInput): Transition {
  const { replica } = state;
  const { wanted, to } = site;
  const isNew = state.repair.move?.hosts !== wanted.hosts;
  const repair: Repair = {
    ...state.repair,
    step: 'Moving',
    move: { hosts: wanted.hosts, to, at: isNew ? input.snapshot.now : state.repair.move?.at },
    taken: partitionsOfSlice(wanted.spec).sort(),
    awaitedPods: input.order.isCrowded ? state.repair.awaitedPods : undefined,
  };
  const detail = `to ${wanted.name}`;
  const takes = { metadata: { name: wanted.name, labels: {}, annotations: {} }, spec: wanted.spec };
  if (isNew) return { repair, detail, announces: takes };
  // The pods could be bound to an idle Slice of their shape that overlaps the spare, and keep it there.
  const progress = progressOf(wanted, input.snapshot, input.policy);
  const lookalikes = progress.holders.filter(
    (one) =>
      isIdle(one) && one.spec.topology === wanted.spec.topology && !sameSpec(one.spec, wanted.spec),
  );
  if (lookalikes.length > 0) return { repair, detail: progress.awaited, progress };
  // Kueue evicts a job that has two dead hosts, so several replicas leave theirs at once. They can
  // if the spare has no Slice yet, on which a misplaced pod could start.
  const { isCrowded, hasSeveralRepairs } = input.order;
  const isWarm = progress.holders.some((one) => sameSpec(one.spec, wanted.spec));
  const mustSettle = isCrowded && state.name === 'Placing' && (isWarm || !hasSeveralRepairs);
  const unsettled = mustSettle ? settle(repair, state, input) : undefined;
  if (unsettled) return unsettled;
  // Old pods that a move leaves behind are stopped next.
  const step = isWarm ? 'warm-move' : mustStopPods(repair) ? 'stop' : undefined;
  if (!input.order.takeTurn(state, step)) return { repair, detail: AWAITS_TURN };
  const hostnames = new Map(
    replica.placement
      .map(({ hostname }, at) => [hostname, wanted.placement[at]!.hostname] as const)
      .filter(([from, onto]) => from !== onto),
  );
  const podSets = replica.demand.members.map(({ podSet }) => podSet);
  return { repair, detail, move: { kind: 'move', podSets, hostnames, takes } };
}

/** The create or the claim of the Slice, unless its partitions need time first. */
function create(
  repair: Repair,
  wanted: WantedSlice,
  progress: Progress,
  { snapshot, policy }: TransitionInput,
): Transition {
  const { failedAt, failures, suspects, blamed } = repair;
  const labelledAt = blamed === wanted.name ? labelDeadline(failedAt) : 0;
  if (snapshot.now < labelledAt)
    return { repair, detail: 'GKE has yet to label the broken partition', wakeAt: labelledAt };
  const pauseMs =
    failures > MOST_FAILURES
      ? Math.min(PAUSES_MS.first * 2 ** (failures - MOST_FAILURES - 1), PAUSES_MS.longest)
      : policy.retryDelayMs;
  const formsAt = suspects.some((id) => wanted.spec.partitionIds.includes(id))
    ? failedAt + pauseMs
    : 0;
  if (snapshot.now < formsAt) return { repair, wakeAt: formsAt };
  return { repair, detail: progress.awaited, progress, wakeAt: progress.wakeAt };
}

/** A replica that never left the nodes which Kueue holds for it alone takes nothing from anybody. */
function holding(
  repair: Repair,
  { spec, placement }: WantedSlice,
  { snapshot }: TransitionInput,
): Repair {
  // A record that was removed no longer shows the move which put two Workloads on these nodes.
  const isUnreserved =
    repair.isRestart === true ||
    hasMoved(repair) ||
    (repair.taken.length > 0 && !repair.move) ||
    placement.some(({ hostname }) => snapshot.cluster.workloadsOn(hostname).length > 1);
  return { ...repair, move: undefined, taken: isUnreserved ? partitionsOfSlice(spec).sort() : [] };
}

function tooManyFailures(state: RepairState): Transition['hopeless'] {
  const { failures, cause } = state.repair;
  if (failures <= MOST_FAILURES) return undefined;
  const last =
    'slice' in state
      ? `Slice ${state.slice.metadata.name} is ${describeState(state.slice)}`
      : cause;
  return {
    message: `the replica has failed ${failures} times in a row (last: ${last})`,
    evidence: [],
  };
}

function noWayOut(site: Site): Transition['hopeless'] {
  return site.kind === 'nowhere' && site.isLasting
    ? { message: site.why, evidence: site.evidence }
    : undefined;
}
