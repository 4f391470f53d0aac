import { describeState, isBroken, isReady, isTerminating, phaseOf } from '../../../slice/phase.js';
import type { Slice } from '../../../slice/slice.js';
import { isBound, type Pod } from '../../../workload/pod.js';
import type { Action, Read, SliceChange } from '../plan.js';
import { type Progress, progressOf } from '../progress.js';
import { formationDeadline } from '../release.js';
import { isLive, type ReplicaPods } from '../replicas/replica-pods.js';
import { type Replica, sizeOf } from '../replicas/replica.js';
import type { MatchedReplica } from '../replicas/slice-matches.js';
import { isTooDegraded } from '../verdicts.js';
import type { WantedSlice } from '../wanted.js';
import { hasMoved, type Repair } from '../replicas/record.js';
import { chooseSite, flavorReadsFor, partitionsOf, type Site, type SiteInput } from './site.js';

/** A replica that fails more often in a row than this is evicted. */
export const MOST_FAILURES = 3;

export interface StepInput extends SiteInput {
  pods: ReplicaPods;
}

/** What one open repair does next. */
export interface RepairStepPlan {
  /** It must be stored before any of the writes below, unless only its step has changed. */
  repair: Repair;
  /** What is awaited, for the check's message. */
  detail?: string;
  /** Why the job must be evicted after all. */
  failure?: { message: string; evidence: Read[] };
  failedToForm?: Slice;
  /** A move that is new, or one that is stored and can now be made. */
  announces?: WantedSlice;
  move?: Action;
  changes?: SliceChange[];
  progress?: Progress;
  /** The old pods. Once they are deleted, the repair is stored again with `awaitedPods`. */
  restart?: { pods: Pod[]; awaitedPods: number };
  confirm?: Read[];
  wakeAt?: number;
}

/** A repair goes through its steps in the order in which they are tested here. */
export function nextRepairStep(
  stored: Repair,
  replica: MatchedReplica,
  input: StepInput,
): RepairStepPlan {
  const { snapshot, policy } = input;
  const slice = replica.slices.find((one) => !isTerminating(one));
  const isSound =
    slice !== undefined && isReady(slice) && !isTooDegraded(slice, replica.demand, policy);
  const isNewFailure =
    slice !== undefined &&
    !isSound &&
    slice.metadata.uid !== stored.failedUid &&
    hasFailed(slice, stored, input);
  const repair = isNewFailure ? withFailure(stored, slice, snapshot.now) : stored;
  const failedToForm = isNewFailure && stored.formedUid !== slice.metadata.uid ? slice : undefined;

  if (repair.failures > MOST_FAILURES) {
    const last = slice ? `Slice ${slice.metadata.name} is ${describeState(slice)}` : repair.cause;
    const message = `the replica has failed ${repair.failures} times in a row (last: ${last})`;
    return { repair, failedToForm, failure: { message, evidence: [{ kind: 'owned-slices' }] } };
  }
  if (isSound)
    return onSlice(
      { ...repair, formedUid: slice.metadata.uid, failedUid: undefined, move: undefined },
      replica,
      input,
    );

  const site = chooseSite(repair, replica, input);
  const confirm = flavorReadsFor(site, replica, snapshot);
  if (site.kind === 'nowhere')
    return {
      repair,
      failedToForm,
      confirm,
      failure: { message: site.why, evidence: site.evidence },
    };
  // The old Slice may yet recover, so nothing else is done until its deletion is stored.
  if (slice && slice.metadata.uid === repair.failedUid) {
    const changes: SliceChange[] = [{ kind: 'delete', slice, cause: 'failed' }];
    return { repair: { ...repair, step: 'Dismantling' }, failedToForm, changes };
  }
  const next = atSite(site, { ...repair, move: undefined }, stored.move, replica, input);
  return { ...next, confirm: [...confirm, ...(next.confirm ?? [])] };
}

function hasFailed(slice: Slice, repair: Repair, { snapshot, policy }: StepInput): boolean {
  if (isBroken(slice) || isReady(slice)) return true;
  if (slice.metadata.uid === repair.formedUid) return phaseOf(slice) === 'forming';
  return snapshot.now >= formationDeadline(slice, policy);
}

/** From the second failure on, the partitions are suspect, and the Slice is moved if it can be. */
export function withFailure(repair: Repair, slice: Slice | undefined, now: number): Repair {
  const failures = repair.failures + 1;
  const suspects = failures > 1 ? (slice?.spec.partitionIds ?? []) : [];
  return {
    ...repair,
    failures,
    failedAt: now,
    failedUid: slice?.metadata.uid,
    suspects: [...new Set([...repair.suspects, ...suspects])],
    awaitedPods: undefined,
  };
}

function atSite(
  site: Exclude<Site, { kind: 'nowhere' }>,
  repair: Repair,
  storedMove: Repair['move'],
  replica: MatchedReplica,
  input: StepInput,
): RepairStepPlan {
  const { snapshot, policy } = input;
  // A replica that never left the nodes which Kueue holds for it takes nothing from anybody.
  const isUnreserved = repair.isRestart === true || hasMoved(repair);
  if (site.kind === 'nowhere-yet') {
    const taken = storedMove ? [] : repair.taken;
    const waiting = { ...repair, step: 'WaitingForNodes', taken } as const;
    const forming = replica.slices.find((slice) => !isTerminating(slice));
    return {
      repair: waiting,
      detail: site.why,
      wakeAt: forming && formationDeadline(forming, policy),
    };
  }
  const { wanted } = site;
  if (site.kind === 'elsewhere') {
    const move = { hosts: wanted.hosts, to: site.to };
    const moving = {
      ...repair,
      step: 'Moving',
      move,
      taken: partitionsOf(site),
      awaitedPods: undefined,
    } as const;
    const detail = `to ${wanted.name}`;
    // A rival may have been placed there before the move was stored, so it is checked once more after.
    if (storedMove?.hosts !== move.hosts) return { repair: moving, detail, announces: wanted };
    const hostnames = new Map(
      replica.run
        .map(({ hostname }, at) => [hostname, wanted.run[at]!.hostname] as const)
        .filter(([from, to]) => from !== to),
    );
    const podSets = replica.demand.members.map(({ podSet }) => podSet);
    return { repair: moving, detail, move: { kind: 'move', podSets, hostnames } };
  }

  const here = { ...repair, taken: isUnreserved ? partitionsOf(site) : [] };
  const progress = progressOf(wanted, snapshot, policy);
  const { slice, awaited: detail, changes } = progress;
  if (slice) {
    const forming = onSlice(here, replica, input);
    return { ...forming, detail, progress, wakeAt: formationDeadline(slice, policy) };
  }
  const isWarm = changes[0]?.kind === 'claim';
  if (
    repair.isRestart &&
    !isWarm &&
    input.pods.of(replica).some((pod) => isLive(pod) && isBound(pod))
  ) {
    const message = 'its pods started on a Slice that was being dismantled';
    return {
      repair,
      failure: {
        message,
        evidence: [{ kind: 'own-pods' }, { kind: 'slices', names: [wanted.name] }],
      },
    };
  }
  // Partitions that have just failed twice get some time to recover.
  const formsAt =
    repair.failedAt +
    (repair.suspects.some((id) => wanted.spec.partitionIds.includes(id)) ? policy.retryDelayMs : 0);
  const step = replica.slices.length > 0 ? 'Dismantling' : 'Forming';
  const unformed = { ...here, step, awaitedPods: undefined } as const;
  if (snapshot.now < formsAt) return { repair: unformed, wakeAt: formsAt };
  const plan = { repair: unformed, detail, progress, wakeAt: progress.wakeAt };
  return repair.isRestart && changes.length > 0
    ? { ...plan, confirm: [{ kind: 'own-pods' }] }
    : plan;
}

/**
 * The replica has its new Slice, which may still be forming. The old pods are deleted no sooner,
 * because their replacements would be scheduled on the old Slice while its node labels last.
 */
function onSlice(repair: Repair, replica: Replica, { pods, snapshot }: StepInput): RepairStepPlan {
  const own = pods.of(replica);
  const isFormed =
    repair.formedUid !== undefined &&
    snapshot.own.some((slice) => slice.metadata.uid === repair.formedUid && isReady(slice));
  const step = isFormed ? 'RestartingPods' : 'Forming';
  if (repair.awaitedPods === undefined && !repair.isRestart) {
    const old = own.filter(isBound);
    const left = hasMoved(repair) ? pods.offAssignment().length : 0;
    const restart = {
      pods: old.filter(isLive),
      awaitedPods: Math.min(sizeOf(replica), old.length + left),
    };
    return {
      repair: { ...repair, step },
      restart,
      confirm: [{ kind: 'workload' }, { kind: 'own-pods' }],
    };
  }
  const back = own.filter((pod) => !isTerminating(pod) && pod.spec?.nodeName).length;
  const awaited = repair.awaitedPods ?? 0;
  if (isFormed && back >= awaited) return { repair: { ...repair, step, endedAt: snapshot.now } };
  return {
    repair: { ...repair, step },
    detail: isFormed ? `${back} of ${awaited} are on their nodes` : undefined,
  };
}
