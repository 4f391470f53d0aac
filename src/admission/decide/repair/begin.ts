import type { Policy } from '../../../config/policy.js';
import { describeState, isTerminating } from '../../../slice/phase.js';
import { cutToBytes } from '../../../text/wording.js';
import { isAdmitted } from '../../../workload/lifecycle.js';
import { readRecovery } from '../../../workload/recovery.js';
import { workersOf } from '../node-fitness.js';
import type { MatchedReplica } from '../replicas/slice-matches.js';
import type { Replica } from '../replicas/replica.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { hasStopped, isTooDegraded } from '../verdicts.js';
import type { Repair } from '../replicas/record.js';
import { withFailure } from './step.js';

const LONGEST_CAUSE_BYTES = 200;

export function optsIntoRepair({ demand }: Replica): boolean {
  return demand.members.some(({ podSet }) => readRecovery(podSet.template) === 'repair');
}

/** The repair that a replica needs now, if it needs one and may have it. `last` is its earlier one. */
export function beginRepair(
  replica: MatchedReplica,
  last: Repair | undefined,
  wasFinished: boolean,
  { workload, now }: WorkloadSnapshot,
  policy: Policy,
): Repair | undefined {
  const { slices, isMissing = false, demand, run, outsiders } = replica;
  const [slice] = slices;
  const hasFailed =
    slice !== undefined &&
    (isTerminating(slice) || hasStopped(slice) || isTooDegraded(slice, demand, policy));
  if (!isMissing && !hasFailed) return undefined;
  const repair = newRepair(replica, last, now, policy);
  if (wasFinished)
    return {
      ...repair,
      isRestart: true,
      cause: 'its finished replica was restarted',
      failedUid: slice?.metadata.uid,
    };

  const isWhole = run.length > 0 && slices.length <= 1 && (isMissing || outsiders.length === 0);
  const mayRepair = optsIntoRepair(replica) && policy.repairTimeoutMs > 0 && isAdmitted(workload);
  return isWhole && mayRepair ? withFailure(repair, slice, now) : undefined;
}

function newRepair(
  { slices: [slice], demand, hosts }: MatchedReplica,
  last: Repair | undefined,
  now: number,
  policy: Policy,
): Repair {
  // Failures count as consecutive until the replica has run for as long as a repair may take.
  const isConsecutive = last !== undefined && now < last.endedAt! + policy.repairTimeoutMs;
  return {
    hosts,
    slice:
      slice?.metadata.name ?? `a ${demand.shape.name} Slice of pod set ${workersOf(demand).name}`,
    cause:
      slice && !isTerminating(slice)
        ? cutToBytes(describeState(slice), LONGEST_CAUSE_BYTES)
        : 'deleted',
    step: slice ? 'Dismantling' : 'Forming',
    startedAt: now,
    failedAt: now,
    failures: isConsecutive ? last.failures : 0,
    suspects: isConsecutive ? last.suspects : [],
    formerHosts: last?.formerHosts ?? [],
    taken: last?.taken ?? [],
  };
}
