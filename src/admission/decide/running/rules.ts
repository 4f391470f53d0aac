import { timeOf, timestamp } from '../../../conditions/conditions.js';
import type { Policy } from '../../../config/policy.js';
import { keyOf } from '../../../kube/types.js';
import { drainingSince } from '../../../slice/ownership.js';
import { isBroken, isReady, isTerminating } from '../../../slice/phase.js';
import type { Slice } from '../../../slice/slice.js';
import { printable } from '../../../text/terminal.js';
import { formatDuration, listSome } from '../../../text/wording.js';
import { describeDemand } from '../../../workload/demands.js';
import { admittedAt, isAdmitted } from '../../../workload/lifecycle.js';
import { cannotPullImage } from '../../../workload/pod-state.js';
import { promoted, reportAssignment, storedReport } from '../annotations.js';
import { describeFindings, evidenceFor, flavorRead } from '../node-fitness.js';
import {
  type Decision,
  earliest,
  type FailureReason,
  firstMatch,
  type MissingPods,
  type Read,
  type RuleDecision,
  type Rules,
} from '../plan.js';
import { awaitLabels } from '../unlabelled-failure.js';
import { findShortfall, type Shortfall } from './missing-pods.js';
import { findSplit, findUnassignedPods, SPLIT_FIX } from './split.js';
import { findStuckPods, type StuckPod } from './stuck-pods.js';
import { keepQueuePosition } from './queue-position.js';
import { recordOf } from '../replicas/record.js';
import { planRepairs, type Repairs } from '../repair/repairs.js';
import { ReplicaPods } from '../replicas/replica-pods.js';
import { type MatchedReplica, matchSlices, type SliceMatches } from '../replicas/slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { isProbeGlitch, unknownHealthDeadlines } from './unknown-health.js';
import { lastFailureOf, noticedAt } from '../status.js';
import {
  describeSlices,
  evict,
  hasStopped,
  isTooDegraded,
  ready,
  readyMessage,
} from '../verdicts.js';

/** A split among pods that were created this soon after admission comes from the assignment itself. */
const FIRST_PODS_MS = 5 * 60_000;

interface Input {
  snapshot: WorkloadSnapshot;
  policy: Policy;
  matches: SliceMatches;
  pods: ReplicaPods;
  repairs: Repairs;
  /** The replicas that have not finished and are not being repaired, and their Slices. */
  replicas: MatchedReplica[];
  slices: Slice[];
  stuckPods: StuckPod[];
  shortfall?: Shortfall;
}

/** The verdict on a Workload whose pods may be training. */
export function judgeRunning(snapshot: WorkloadSnapshot, policy: Policy): RuleDecision {
  const matches = matchSlices(snapshot);
  const pods = new ReplicaPods(snapshot, matches.replicas);
  const repairs = planRepairs(snapshot, policy, matches.replicas, pods);
  const { finished, open } = repairs;
  const replicas = matches.replicas.filter(({ hosts }) => !finished.has(hosts) && !open.has(hosts));
  const slices = sorted([...matches.unexplained, ...replicas.flatMap((replica) => replica.slices)]);
  // A pod with no replica is expected to wait while a move may have left it behind.
  const stuckPods = findStuckPods(snapshot, policy, matches.demands, pods, (replica) =>
    replica ? open.has(replica.hosts) : recordOf(snapshot.workload).repairs.length > 0,
  );
  return firstMatch(RULES, {
    snapshot,
    policy,
    matches,
    pods,
    repairs,
    replicas,
    slices,
    stuckPods,
    shortfall: findShortfall(snapshot, policy, replicas, pods),
  });
}

const RULES: Rules<Input> = {
  'slice-deleted': (input) => {
    const deleted = input.slices.filter(isTerminating).map(({ metadata }) => metadata.name);
    if (deleted.length > 0)
      return stop(
        input,
        'Deletion',
        `Slice ${listSome(deleted)} was deleted while the job ran`,
        mayHaveFinished(input),
      );
    const demand = input.replicas.find(({ isMissing }) => isMissing)?.demand;
    if (!demand) return undefined;
    const message = `${describeDemand(demand)}: a ${demand.shape.name} Slice was deleted while the job ran`;
    return stop(input, 'Deletion', message, [{ kind: 'owned-slices' }]);
  },

  'failure-unlabelled': (input) => {
    const wait = awaitLabels(input.slices.filter(isBroken), input.snapshot);
    return wait && keepRunning(input, wait.message, wait.deadline);
  },

  'slice-failed': (input) => {
    const degraded = input.replicas.flatMap(({ slices, demand }) =>
      slices.filter((slice) => isTooDegraded(slice, demand, input.policy)),
    );
    const stopped = input.slices.filter(hasStopped);
    if (stopped.length + degraded.length === 0) return undefined;
    const message = describeSlices(sorted([...stopped, ...degraded]));
    return {
      ...stop(input, 'RuntimeFailure', message, mayHaveFinished(input)),
      failedUnderJob: stopped,
    };
  },

  'node-outside-slices': (input) => {
    const hostnames = input.replicas.flatMap(({ outsiders }) => outsiders);
    if (hostnames.length === 0) return undefined;
    const message = `The assignment now has node ${listSome(hostnames)}, which is in none of the job's Slices`;
    return stop(input, 'RuntimeFailure', message, [
      { kind: 'owned-slices' },
      { kind: 'nodes', hostnames },
    ]);
  },

  'replica-across-slices': (input) => {
    const hostnames = input.replicas.flatMap(({ strays }) => strays);
    if (hostnames.length === 0) return undefined;
    const message = `The assignment now has node ${listSome(hostnames)}, which is in another Slice than the rest of its replica`;
    return stop(input, 'RuntimeFailure', message, [{ kind: 'nodes', hostnames }]);
  },

  'repair-failed': (input) => {
    const { failure, decision } = input.repairs;
    if (!failure) return undefined;
    const { failedToForm, failedUnderJob, confirm = [] } = decision;
    return {
      ...stop(input, 'RuntimeFailure', failure.message, [...failure.evidence, ...confirm]),
      failedToForm,
      failedUnderJob,
    };
  },

  'pods-without-nodes': (input) => {
    const message =
      isAdmitted(input.snapshot.workload) &&
      findUnassignedPods(input.snapshot, input.matches.demands, input.pods);
    return message ? stop(input, 'ReplicaSplit', message, [{ kind: 'own-pods' }]) : undefined;
  },

  'pods-across-slices': (input) => {
    const { workload } = input.snapshot;
    // Until Kueue has admitted it, any pod that it has is left from an earlier assignment.
    const split = isAdmitted(workload) && findSplit(input.snapshot, input.pods);
    if (!split) return undefined;
    const retry = stop(input, 'ReplicaSplit', split.message, [{ kind: 'own-pods' }]);
    // Pods that were replaced later on, or beside terminating ones, may be split by chance.
    const isFromTheStart =
      split.createdAt < admittedAt(workload) + FIRST_PODS_MS &&
      recordOf(workload).repairs.length === 0 &&
      input.snapshot.cluster.terminatingPodsOf(keyOf(workload.metadata)).length === 0;
    const last = lastFailureOf(workload);
    // A Retry of this very reservation may have been overwritten, and is then no earlier failure.
    const cameBack =
      last?.reason === 'ReplicaSplit' && timeOf(last.lastTransitionTime)! <= admittedAt(workload);
    const cause =
      split.lastingCause ??
      (cameBack ? `It came back split after an eviction. To fix that, ${SPLIT_FIX}` : undefined);
    if (!cause || !isFromTheStart) return retry;
    const message = `${split.message}. ${cause}`;
    return {
      ...retry,
      reason: message,
      verdict: { state: 'Rejected', failure: 'ReplicaSplit', message },
    };
  },

  'pod-cannot-start': (input) => {
    const { snapshot, stuckPods } = input;
    const overdue = stuckPods.filter(({ deadline }) => snapshot.now >= deadline);
    if (overdue.length === 0) return undefined;
    const evidence = evidenceFor(overdue, snapshot.workload);
    return stop(input, 'RuntimeFailure', describeFindings(overdue), [
      ...evidence,
      { kind: 'own-pods' },
    ]);
  },

  'health-unknown': (input) => {
    const { snapshot, policy } = input;
    const deadlines = unknownHealthDeadlines(
      input.slices,
      input.replicas,
      input.pods,
      policy,
      noticedAt(snapshot.workload, 'HealthUnknown', snapshot.now),
    );
    const unknown = sorted([...deadlines.keys()]);
    const deadline = earliest([...deadlines.values()]);
    if (deadline === undefined) return undefined;
    if (snapshot.now < deadline) {
      const message = `${describeSlices(unknown)}; the job is restarted unless its health is known by ${timestamp(deadline)}`;
      const decision = keepRunning(input, message, deadline);
      if (!unknown.some(isProbeGlitch)) return decision;
      const note = { reason: 'HealthUnknown', message: describeSlices(unknown) } as const;
      return { ...decision, missingPods: stuckNote(input) ?? note };
    }
    const message = `${describeSlices(unknown)}, for longer than --unknown-health-grace=${formatDuration(policy.unknownHealthGraceMs)}`;
    const evidence: Read[] = [
      { kind: 'slices', names: unknown.map(({ metadata }) => metadata.name) },
    ];
    if (unknown.some(isProbeGlitch)) evidence.push({ kind: 'own-pods' });
    return stop(input, 'RuntimeFailure', message, evidence);
  },

  repairing: (input) => {
    const { message, decision } = input.repairs;
    if (!message) return undefined;
    return keepRunning(
      input,
      `${message}. The job is restarted unless that is over by ${timestamp(decision.deadline!)}`,
    );
  },

  'pod-waits-for-node': (input) => {
    const stuck = onUnusableNodes(input);
    if (!stuck[0]) return undefined;
    const { deadline } = stuck[0];
    const message = `${describeFindings(stuck)}; the job is restarted unless that changes by ${timestamp(deadline)}`;
    const decision = keepRunning(input, message, deadline);
    const { workload, cluster } = input.snapshot;
    // An unread flavor may tolerate the taint.
    const flavors = flavorRead(workload, workload.spec.podSets);
    const isUnread =
      stuck.some(({ cause }) => cause === 'taint') &&
      flavors.names.some((name) => !cluster.queueObject('flavor', name));
    return { ...decision, confirm: [...(decision.confirm ?? []), ...(isUnread ? [flavors] : [])] };
  },

  'pods-missing': (input) => {
    const { reason, message } = overdueShortfall(input) ?? {};
    if (!message || reason === 'CannotPullImage') return undefined;
    return keepRunning(input, `${readyMessage(input.slices)}. ${message}`);
  },

  running: (input) => {
    const { slices, repairs, pods } = input;
    const finished =
      repairs.finished.size > 0 ? `${repairs.finished.size} finished and released` : '';
    // A bad image is the user's to mend, and a new assignment would not help.
    const [unpulled] = pods.live
      .filter(cannotPullImage)
      .map(({ metadata }) => metadata.name)
      .sort();
    const notes = [
      slices.length > 0 || !finished ? readyMessage(slices) : '',
      finished,
      unpulled && `pod ${printable(unpulled)} cannot pull its image`,
    ];
    return keepRunning(input, notes.filter(Boolean).join('; '));
  },
};

/** Every pod waits a moment for GKE's labels, which is not worth a message. */
function onUnusableNodes({ stuckPods }: Input): StuckPod[] {
  return stuckPods.filter(({ cause }) => cause !== 'unlabelled');
}

function stuckNote(input: Input): MissingPods | undefined {
  const stuck = onUnusableNodes(input);
  return stuck[0] && { reason: 'NodeUnusable', message: describeFindings(stuck) };
}

function overdueShortfall({ shortfall, snapshot }: Input): MissingPods | undefined {
  const { reason, message, reportAt = Infinity } = shortfall ?? {};
  return snapshot.now >= reportAt ? { reason: reason!, message: message! } : undefined;
}

function sorted(slices: Slice[]): Slice[] {
  return [...new Set(slices)].sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
}

/** The cache may not show yet that the rest of a replica's pods have succeeded too. */
function mayHaveFinished({ replicas, pods }: Input): Read[] {
  const hasBegunTo =
    replicas.length > 1 &&
    replicas.some((replica) => pods.of(replica).some(({ state }) => state === 'succeeded'));
  return hasBegunTo ? [{ kind: 'own-pods' }] : [];
}

function stop(
  { snapshot, policy }: Input,
  failure: FailureReason,
  cause: string,
  evidence: Read[],
): Decision {
  const position = failure === 'RuntimeFailure' ? keepQueuePosition(snapshot, policy) : {};
  const message = position.note ? `${cause}. ${position.note}` : cause;
  return {
    reason: message,
    verdict: evict(failure, message),
    before: position.before,
    evidence: [...evidence, ...(position.evidence ?? [])],
    // A job can fail before the promotion, which waits for a quiet moment, was written.
    report: promoted(storedReport(snapshot.workload)),
    release: snapshot.own.filter(isBroken),
  };
}

function keepRunning(input: Input, message: string, deadline?: number): Decision {
  const { snapshot, slices, matches, repairs, stuckPods } = input;
  const { changes = [], ...repair } = repairs.decision;
  const overdue = overdueShortfall(input);
  const isRepairing = repairs.open.size > 0;
  const report = isRepairing
    ? storedReport(snapshot.workload)
    : reportAssignment(
        snapshot.workload,
        slices.map(({ metadata, spec }) => ({ name: metadata.name, spec })),
      );
  const inUse = new Set([
    ...slices,
    ...changes.flatMap((change) => ('slice' in change ? change.slice : [])),
  ]);
  const done = matches.replicas
    .filter(({ hosts }) => repairs.finished.has(hosts))
    .flatMap((one) => one.slices);
  return {
    ...repair,
    reason: message,
    verdict: ready(message, matches.demands),
    finalizer: slices.length > 0 || isRepairing ? true : undefined,
    report: slices.every(isReady) ? promoted(report) : report,
    changes: [
      ...changes,
      ...slices
        .filter((slice) => drainingSince(slice) !== undefined)
        .map((slice) => ({ kind: 'cancel-drain', slice }) as const),
    ],
    release: [...new Set([...matches.surplus, ...done])].filter((slice) => !inUse.has(slice)),
    deadline: earliest([deadline, repair.deadline]),
    missingPods: stuckNote(input) ?? overdue,
    wakeAt: earliest([
      deadline,
      repair.wakeAt,
      stuckPods[0]?.deadline,
      overdue ? undefined : input.shortfall?.reportAt,
    ]),
  };
}
