import type { Policy } from '../../../config/policy.js';
import { describeState, isReady, isTerminating, phaseOf } from '../../../slice/phase.js';
import type { Slice } from '../../../slice/slice.js';
import { cutToBytes } from '../../../text/wording.js';
import { isAdmitted } from '../../../workload/lifecycle.js';
import { readRecovery } from '../../../workload/recovery.js';
import { workersOf } from '../node-fitness.js';
import type { Read } from '../plan.js';
import { formingLimit } from '../progress.js';
import { isOpen, recordOf, type Repair } from '../replicas/record.js';
import type { Replica } from '../replicas/replica.js';
import type { MatchedReplica } from '../replicas/slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { blamesPartition } from '../unlabelled-failure.js';
import { hasFailedUnder, hasStopped, isTooDegraded } from '../verdicts.js';

/** Why a replica must leave a Slice that GKE has not failed. */
export interface Grievance {
  cause: string;
  /** Planned work is no failure of the replica or of its hardware. */
  isPlanned: boolean;
  evidence: Read[];
}

interface UnderRepair {
  replica: MatchedReplica;
  /** The stored repair, brought up to date with what has happened to its Slice since. */
  repair: Repair;
  /** A Slice whose failure is first seen now. */
  failedToForm?: Slice;
  failedUnderJob?: Slice;
  grievance?: Grievance;
}

/** Where a replica's repair stands. It follows from the stored record and the Slice alone. */
export type RepairState = UnderRepair &
  (
    | /** It must leave a Slice that still works, so its pods get their grace first. */
      { name: 'Vacating'; slice: Slice }
      /** Its Slice has failed, and is not deleted yet. */
    | { name: 'Dismantling'; slice: Slice }
    /** It has no Slice, and needs a site, perhaps a move, and a create. */
    | { name: 'Placing' }
    /** It had finished and given up its Slice, and its pods were made anew. */
    | { name: 'Restarting' }
    | { name: 'Forming'; slice: Slice }
    | { name: 'AwaitingPods'; slice: Slice }
  );

const LONGEST_CAUSE_BYTES = 200;
/** Twice the cubes of a block, which keeps a repair of many days within its annotation. */
const MOST_SUSPECTS = 288;

export function mayRepair({ demand }: Replica, policy: Policy): boolean {
  return (
    policy.repairTimeoutMs > 0 &&
    demand.members.some(({ podSet }) => readRecovery(podSet.template) === 'repair')
  );
}

/** Undefined for a replica that is serving, or whose trouble only an eviction may mend. */
export function repairStateOf(
  replica: MatchedReplica,
  last: Repair | undefined,
  grievance: Grievance | undefined,
  snapshot: WorkloadSnapshot,
  policy: Policy,
): RepairState | undefined {
  const slice = replica.slices.find((one) => !isTerminating(one));
  const current =
    last && isOpen(last)
      ? carryOn(last, replica, slice, grievance, snapshot, policy)
      : begin(last, replica, grievance, snapshot, policy);
  if (!current) return undefined;
  const { repair } = current;
  const known = { ...current, replica, grievance };
  if (!slice) return { ...known, name: repair.isRestart ? 'Restarting' : 'Placing' };
  const isGivenUp = slice.metadata.uid === repair.failedUid;
  if (!isReady(slice) || isTooDegraded(slice, replica.demand, policy))
    return { ...known, slice, name: isGivenUp ? 'Dismantling' : 'Forming' };
  // A failed Slice that recovers before it is deleted is kept, unless its pods are already leaving it.
  const isLeaving = isGivenUp && (grievance !== undefined || repair.awaitedPods !== undefined);
  return { ...known, slice, name: isLeaving ? 'Vacating' : 'AwaitingPods' };
}

type Update = Pick<UnderRepair, 'repair' | 'failedToForm' | 'failedUnderJob'>;

function begin(
  last: Repair | undefined,
  replica: MatchedReplica,
  grievance: Grievance | undefined,
  { workload, now }: WorkloadSnapshot,
  policy: Policy,
): Update | undefined {
  const { slices, isMissing = false, demand, placement, hosts, outsiders } = replica;
  const [slice] = slices;
  const isLost =
    isMissing ||
    (slice !== undefined &&
      (isTerminating(slice) || hasStopped(slice) || isTooDegraded(slice, demand, policy)));
  if (!isLost && !(slice && grievance)) return undefined;
  const repair = newRepair(replica, isLost ? undefined : grievance, last, now, policy);
  const failedUnderJob = slice && hasFailedUnder(workload, slice) ? slice : undefined;
  if (isLost && recordOf(workload).finished.includes(hosts)) {
    const cause = 'its finished replica was restarted';
    return { repair: { ...repair, isRestart: true, cause }, failedUnderJob };
  }

  const isWhole =
    placement.length > 0 && slices.length <= 1 && (isMissing || outsiders.length === 0);
  if (!isWhole || !mayRepair(replica, policy) || !isAdmitted(workload)) return undefined;
  return { repair: giveUp(repair, slice, grievance, now), failedUnderJob };
}

/** Without a `grievance`, the cause is the state of the replica's Slice. */
function newRepair(
  { hosts, demand, slices: [slice] }: MatchedReplica,
  grievance: Grievance | undefined,
  last: Repair | undefined,
  now: number,
  policy: Policy,
): Repair {
  // Failures count as consecutive until the replica has run for as long as a repair may take.
  const isConsecutive = last !== undefined && now < last.endedAt! + policy.repairTimeoutMs;
  const state = slice && !isTerminating(slice) ? describeState(slice) : 'deleted';
  return {
    hosts,
    slice:
      slice?.metadata.name ?? `a ${demand.shape.name} Slice of pod set ${workersOf(demand).name}`,
    cause: cutToBytes(grievance?.cause ?? state, LONGEST_CAUSE_BYTES),
    step: slice ? 'Dismantling' : 'Forming',
    startedAt: now,
    failedAt: now,
    failedUid: slice?.metadata.uid,
    failures: isConsecutive ? last.failures : 0,
    suspects: isConsecutive ? last.suspects : [],
    formerHosts: last?.formerHosts ?? [],
    movedAt: last?.movedAt,
    taken: last?.taken ?? [],
  };
}

function carryOn(
  repair: Repair,
  replica: MatchedReplica,
  slice: Slice | undefined,
  grievance: Grievance | undefined,
  { workload, now }: WorkloadSnapshot,
  policy: Policy,
): Update {
  if (!slice || slice.metadata.uid === repair.failedUid) return { repair };
  const hadFormed = slice.metadata.uid === repair.formedUid;
  // While GKE is still trying to form it, the Slice gets as long as at a first start.
  const hasFailed =
    phaseOf(slice) === 'failed' ||
    isTooDegraded(slice, replica.demand, policy) ||
    (hadFormed
      ? hasStopped(slice)
      : !isReady(slice) && now >= formingLimit(slice, workload, policy).deadline);
  const mustLeave = grievance !== undefined && (hadFormed || isReady(slice));
  if (!hasFailed && !mustLeave) return { repair };
  const isToBlame = !hadFormed && hasFailed && !isReady(slice) && phaseOf(slice) !== 'unknown';
  return {
    repair: giveUp(repair, slice, grievance, now),
    failedToForm: isToBlame ? slice : undefined,
    failedUnderJob: hadFormed && hasStopped(slice) ? slice : undefined,
  };
}

/** From the second failure on, the partitions are suspect, and the Slice is moved if it can be. */
function giveUp(
  repair: Repair,
  slice: Slice | undefined,
  grievance: Grievance | undefined,
  now: number,
): Repair {
  const given = {
    ...repair,
    failedAt: now,
    failedUid: slice?.metadata.uid,
    wasWorking: (grievance && slice && !hasStopped(slice)) || undefined,
    blamed: slice && blamesPartition(slice) ? slice.metadata.name : undefined,
    awaitedPods: undefined,
    misplacements: undefined,
  };
  if (grievance?.isPlanned) return given;
  const failures = repair.failures + 1;
  const suspects = failures > 1 ? (slice?.spec.partitionIds ?? []) : [];
  return {
    ...given,
    failures,
    suspects: [...new Set([...repair.suspects, ...suspects])].slice(-MOST_SUSPECTS),
  };
}
