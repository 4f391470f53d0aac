import type { Policy } from '../../../config/policy.js';
import { isReady } from '../../../slice/phase.js';
import { formatDuration, listSome } from '../../../text/wording.js';
import { type Decision, earliest, type Read } from '../plan.js';
import { isLive, type ReplicaPods } from '../replicas/replica-pods.js';
import type { Replica } from '../replicas/replica.js';
import { type MatchedReplica } from '../replicas/slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { hasStopped } from '../verdicts.js';
import {
  describeRepair,
  isOpen,
  recordOf,
  type Repair,
  REPAIR_STEPS,
  type ReplicaRecord,
} from '../replicas/record.js';
import { nextRepairStep, type RepairStepPlan } from './step.js';
import { beginRepair, optsIntoRepair } from './begin.js';
import { writesFor } from './writes.js';

/** More at once is a fault of the fleet. It also keeps the record well within an annotation. */
const MOST_REPAIRS = 200;

/** What a running Workload does about replicas that have finished, restarted or lost their Slice. */
export interface Repairs {
  /** The digests of the hosts of the replicas that need no Slice now, or are being given a new one. */
  finished: Set<string>;
  open: Set<string>;
  /** Why the job must be evicted after all. */
  failure?: { message: string; evidence: Read[] };
  /** What is under way, for the check's message. */
  message?: string;
  decision: Omit<Decision, 'reason'>;
}

/** When the job is evicted unless the repair is over. */
export function repairDeadline({ startedAt, isRestart }: Repair, policy: Policy): number {
  return startedAt + (isRestart ? policy.activationTimeoutMs : policy.repairTimeoutMs);
}

export function planRepairs(
  snapshot: WorkloadSnapshot,
  policy: Policy,
  replicas: MatchedReplica[],
  pods: ReplicaPods,
): Repairs {
  const stored = recordOf(snapshot.workload);
  const finished = finishedReplicas(stored, replicas, pods, snapshot);
  const byHosts = new Map(replicas.map((replica) => [replica.hosts, replica]));
  const earlier = new Map(
    stored.repairs.map((one) => afterRewrite(one, byHosts)).map((one) => [one.hosts, one]),
  );
  // Kueue may replace a node of a replica that was repaired long ago, but may not undo a move.
  const lost = [...earlier.values()].find(
    (one) =>
      !byHosts.has(one.hosts) &&
      (isOpen(one) || one.formerHosts.some((hosts) => byHosts.has(hosts))),
  );

  const repairs = new Map(
    [...earlier].filter(([hosts]) => byHosts.has(hosts) && !finished.has(hosts)),
  );
  const begun = replicas
    .filter(({ hosts }) => !finished.has(hosts))
    .flatMap((replica) => {
      const last = earlier.get(replica.hosts);
      return last && isOpen(last)
        ? []
        : (beginRepair(replica, last, stored.finished.includes(replica.hosts), snapshot, policy) ??
            []);
    });
  const openCount = [...repairs.values()].filter(isOpen).length;
  const accepted = openCount + begun.length <= MOST_REPAIRS ? begun : [];
  for (const repair of accepted) repairs.set(repair.hosts, repair);

  const open = [...repairs.values()].filter(isOpen);
  const promised = new Set<string>();
  const steps = open.map((repair) => {
    const replica = byHosts.get(repair.hosts)!;
    const mayMove =
      policy.moveFailedSlices && optsIntoRepair(replica) && policy.repairTimeoutMs > 0;
    const step = nextRepairStep(repair, replica, { snapshot, policy, pods, mayMove, promised });
    for (const partition of step.repair.taken) promised.add(partition);
    repairs.set(repair.hosts, step.repair);
    return step;
  });

  const record = { finished: [...finished].sort(), repairs: newest([...repairs.values()]) };
  const ongoing = steps.filter(({ repair }) => isOpen(repair));
  const decision = writesFor(record, steps, byHosts, pods, snapshot);
  const failedUnderJob = snapshot.own.filter(
    (slice) =>
      hasStopped(slice) && accepted.some(({ failedUid }) => failedUid === slice.metadata.uid),
  );
  const deadline = earliest(ongoing.map(({ repair }) => repairDeadline(repair, policy)));
  return {
    finished,
    open: new Set(open.map(({ hosts }) => hosts)),
    failure: lost
      ? { message: `The assignment changed under the repair of ${lost.slice}`, evidence: [] }
      : failureAmong(ongoing, snapshot, policy),
    message:
      ongoing.length > 0
        ? listSome(
            ongoing.map(
              ({ repair, detail }) => describeRepair(repair) + (detail ? ` (${detail})` : ''),
            ),
            3,
            '; ',
          )
        : undefined,
    decision: {
      ...decision,
      failedUnderJob,
      failedToForm: steps.flatMap(({ failedToForm }) => failedToForm ?? []),
      deadline,
      wakeAt: earliest([
        deadline,
        ...ongoing.map(({ wakeAt }) => (wakeAt && wakeAt > snapshot.now ? wakeAt : undefined)),
      ]),
    },
  };
}

/** A replica stays finished though its pods are deleted, until one of them is made anew. */
function finishedReplicas(
  stored: ReplicaRecord,
  replicas: MatchedReplica[],
  pods: ReplicaPods,
  { workload }: WorkloadSnapshot,
): Set<string> {
  const before = new Set(stored.finished);
  const finished = replicas.filter((one) =>
    before.has(one.hosts) ? !pods.of(one).some(isLive) : pods.hasFinished(one),
  );
  const onSlices = new Set(
    replicas.flatMap(({ demand }) => demand.members.map(({ podSet }) => podSet)),
  );
  const hasOtherWork =
    finished.length < replicas.length ||
    workload.spec.podSets.some((podSet) => !onSlices.has(podSet));
  // With nothing else left, the job is about to finish or to start further pods, so it keeps its good Slices.
  const isDone = ({ hosts, slices }: MatchedReplica): boolean =>
    hasOtherWork || before.has(hosts) || !slices.some(isReady);
  return new Set(finished.filter(isDone).map(({ hosts }) => hosts));
}

/** A move is over once the assignment shows its hosts. */
function afterRewrite(repair: Repair, byHosts: Map<string, Replica>): Repair {
  const { hosts, move, formerHosts } = repair;
  if (!move || byHosts.has(hosts) || !byHosts.has(move.hosts)) return repair;
  return {
    ...repair,
    hosts: move.hosts,
    move: undefined,
    formerHosts: [...new Set([...formerHosts, hosts])].slice(-8),
  };
}

function newest(repairs: Repair[]): Repair[] {
  const age = ({ endedAt = Number.MAX_SAFE_INTEGER }: Repair): number => -endedAt;
  return repairs.length <= MOST_REPAIRS
    ? repairs
    : repairs.toSorted((a, b) => age(a) - age(b)).slice(0, MOST_REPAIRS);
}

function failureAmong(
  steps: RepairStepPlan[],
  snapshot: WorkloadSnapshot,
  policy: Policy,
): Repairs['failure'] {
  for (const { repair, failure, detail } of steps) {
    const lead = `Could not repair ${repair.slice} (${repair.cause})`;
    if (failure) return { ...failure, message: `${lead}: ${failure.message}` };
    if (snapshot.repairRefusal)
      return { message: `${lead}: ${snapshot.repairRefusal}`, evidence: [] };
    if (snapshot.now < repairDeadline(repair, policy)) continue;
    const limit = repair.isRestart
      ? `--activation-timeout=${formatDuration(policy.activationTimeoutMs)}`
      : `--repair-timeout=${formatDuration(policy.repairTimeoutMs)}`;
    const message = `${lead} within ${limit}: slicegate was ${REPAIR_STEPS[repair.step]}${detail ? ` (${detail})` : ''}`;
    return { message, evidence: [{ kind: 'owned-slices' }, { kind: 'own-pods' }] };
  }
  return undefined;
}
