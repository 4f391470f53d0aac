import { timeOf, timestamp } from '../../../conditions/conditions.js';
import type { Policy } from '../../../config/policy.js';
import { workloadKey } from '../../../workload/key.js';
import { isBroken, isTerminating, phaseOf } from '../../../slice/phase.js';
import { printable } from '../../../text/terminal.js';
import { formatDuration, listSome } from '../../../text/wording.js';
import { describeDemand } from '../../../workload/demands.js';
import { admittedAt, isAdmitted } from '../../../workload/lifecycle.js';
import { cannotPullImage } from '../../../workload/pod-state.js';
import { isBound } from '../../../workload/pod.js';
import { describeFindings, evidenceFor, flavorRead } from '../node-fitness.js';
import { earliest, firstMatch, type Read, type RuleDecision, type Rules } from '../plan.js';
import { evictionDeadline, setbackOf, stalledRepairs } from '../repair/limits.js';
import { describeRepairs } from '../repair/message.js';
import { offerReads, offersMayChange } from '../repair/quota.js';
import { ongoing } from '../repair/repairs.js';
import { wouldBePlacedAgain } from '../repair/requeue.js';
import { toleranceOf } from '../replicas/elastic.js';
import { recordOf } from '../replicas/record.js';
import type { MatchedReplica } from '../replicas/slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { lastFailureOf } from '../status.js';
import { awaitLabels } from '../unlabelled-failure.js';
import {
  describeSlices,
  hasFailedUnder,
  hasStopped,
  isTooDegraded,
  readyMessage,
} from '../verdicts.js';
import { keepRunning, onUnusableNodes, overdueShortfall, stop } from './outcomes.js';
import { type Situation, situationOf, sortedByName, stuckPodEvidence } from './situation.js';
import { findSplit, findUnassignedPods, SPLIT_FIX } from './split.js';
import { unknownHealthEvidence } from './unknown-health.js';

/** A split among pods that were created this soon after admission comes from the assignment itself. */
const FIRST_PODS_MS = 5 * 60_000;
/** Queues are not watched, so a stalled repair reads them again this often. */
const OFFER_LIFETIME_MS = 30_000;

/** The verdict on a Workload whose pods may be training. */
export function judgeRunning(snapshot: WorkloadSnapshot, policy: Policy): RuleDecision {
  return firstMatch(RULES, situationOf(snapshot, policy));
}

const RULES: Rules<Situation> = {
  'slice-deleted': (input) => {
    const deleted = input.slices.filter(isTerminating).map(({ metadata }) => metadata.name);
    if (deleted.length > 0) {
      const message = `Slice ${listSome(deleted)} was deleted while the job ran`;
      return stop(input, 'Deletion', message, [{ kind: 'own-pods' }]);
    }
    const demand = input.serving.find(({ isMissing }) => isMissing)?.demand;
    if (!demand) return undefined;
    const message = `${describeDemand(demand)}: a ${demand.shape.name} Slice was deleted while the job ran`;
    return stop(input, 'Deletion', message, [{ kind: 'owned-slices' }, { kind: 'own-pods' }]);
  },

  'failure-unlabelled': (input) => {
    const wait = awaitLabels(input.slices.filter(isBroken), input.snapshot, input.policy);
    if (!wait) return undefined;
    const decision = keepRunning(input, wait.message, wait.deadline);
    return { ...decision, failedUnderJob: [...(decision.failedUnderJob ?? []), ...wait.toTaint] };
  },

  'slice-failed': (input) => {
    const degraded = input.serving.flatMap(({ slices, demand }) =>
      slices.filter((slice) => isTooDegraded(slice, demand, input.policy)),
    );
    const stopped = input.slices.filter(hasStopped);
    if (stopped.length + degraded.length === 0) return undefined;
    const message = describeSlices(sortedByName([...stopped, ...degraded]));
    // Only a failure is for good. A watch that lags can show any other state after it has passed.
    const passing = [...stopped, ...degraded].filter((slice) => phaseOf(slice) !== 'failed');
    const decision = stop(input, 'RuntimeFailure', message, [
      { kind: 'slices', names: passing.map(({ metadata }) => metadata.name) },
      ...mayHaveFinished(input),
    ]);
    const failed = stopped.filter((slice) => hasFailedUnder(input.snapshot.workload, slice));
    return { ...decision, failedUnderJob: [...decision.failedUnderJob!, ...failed] };
  },

  'node-outside-slices': (input) => {
    const hostnames = input.serving.flatMap(({ outsiders }) => outsiders);
    if (hostnames.length === 0) return undefined;
    const message = `The assignment now has node ${listSome(hostnames)}, which is in none of the job's Slices`;
    return stop(input, 'RuntimeFailure', message, [
      { kind: 'owned-slices' },
      { kind: 'nodes', hostnames },
    ]);
  },

  'replica-across-slices': (input) => {
    const hostnames = input.serving.flatMap(({ hostsOnOtherSlices }) => hostsOnOtherSlices);
    if (hostnames.length === 0) return undefined;
    const message = `The assignment now has node ${listSome(hostnames)}, which is in another Slice than the rest of its replica`;
    return stop(input, 'RuntimeFailure', message, [{ kind: 'nodes', hostnames }]);
  },

  'node-vacated': (input) => {
    const { vacated, snapshot } = input;
    if (vacated.length === 0) return undefined;
    const evidence = [...evidenceFor(vacated, snapshot.workload), ...mayHaveFinished(input)];
    return stop(input, 'RuntimeFailure', describeFindings(vacated), evidence);
  },

  'pods-without-nodes': (input) => {
    const { snapshot, account } = input;
    const message =
      isAdmitted(snapshot.workload) && findUnassignedPods(snapshot, account.demands, account.pods);
    return message ? stop(input, 'ReplicaSplit', message, [{ kind: 'own-pods' }]) : undefined;
  },

  'pods-across-slices': (input) => {
    const { snapshot, account, repairs } = input;
    const { workload, cluster } = snapshot;
    // A repair has Kueue place a pod again that it has sent to the wrong host, until that pod has a Slice.
    const isRepairing = repairs.flatMap(ongoing).some(({ repair }) => !repair.isRestart);
    const misplaced = new Set(repairs.flatMap(({ order }) => order.misplaced));
    const placed = account.pods.live.filter(
      (pod) => !isRepairing || (isBound(pod) && !misplaced.has(pod)),
    );
    // Until Kueue has admitted it, any pod that it has is left from an earlier assignment.
    const split = isAdmitted(workload) && findSplit(snapshot, account.pods, placed);
    if (!split) return undefined;
    const retry = stop(input, 'ReplicaSplit', split.message, [{ kind: 'own-pods' }]);
    // Pods that were replaced later on, or beside terminating ones, may be split by chance.
    const isFromTheStart =
      split.createdAt < admittedAt(workload) + FIRST_PODS_MS &&
      recordOf(workload).repairs.length === 0 &&
      cluster.terminatingPodsOf(workloadKey(workload.metadata)).length === 0;
    const last = lastFailureOf(workload);
    // A Retry of this very reservation may have been overwritten, and is then no earlier failure.
    // The Ready that recovers from an earlier one usually falls in the same second as the admission.
    const sinceLast = last ? admittedAt(workload) - timeOf(last.lastTransitionTime)! : -1;
    const cameBack =
      last?.reason === 'ReplicaSplit' && (last.recovered ? sinceLast >= 0 : sinceLast > 0);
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

  'repair-failed': (input) => {
    const { snapshot, policy, account } = input;
    // A job that can do without the replica repairs it anew on the hosts that Kueue has given it.
    const lost = account.overtaken.find(({ isUndone }) => isUndone || !runsOnWithFewer(input));
    if (lost) {
      const message = `The assignment changed under the repair of ${lost.repair.slice}`;
      return stop(input, 'RuntimeFailure', message, []);
    }
    for (const repairs of input.repairs) {
      const open = ongoing(repairs);
      const setbacks = open.flatMap((step) => setbackOf(step, repairs, snapshot, policy) ?? []);
      if (setbacks.length <= repairs.tolerance) continue;
      const evidence = [
        ...setbacks.slice(0, repairs.tolerance + 1).flatMap((one) => one.evidence),
        ...open.flatMap(({ confirm = [] }) => confirm),
      ];
      return stop(input, 'RuntimeFailure', setbacks[repairs.tolerance]!.message, evidence);
    }
    return undefined;
  },

  'repair-stalled': (input) => {
    const { snapshot, account } = input;
    for (const repairs of input.repairs) {
      const [stalled] = stalledRepairs(repairs, snapshot.now);
      if (!stalled || !wouldBePlacedAgain(snapshot, repairs.replicas, account)) continue;
      const { repair, detail, nodeless = [], confirm = [] } = stalled;
      const message = `Could not repair ${repair.slice} (${repair.cause}): ${detail}. An eviction can place the whole job sooner`;
      const reads: Read[] = [
        { kind: 'owned-slices' },
        { kind: 'own-pods' },
        ...offerReads(snapshot, stalled.state.replica.demand),
        flavorRead(snapshot.workload, snapshot.workload.spec.podSets),
      ];
      return stop(input, 'RuntimeFailure', message, [...nodeless, ...confirm, ...reads]);
    }
    return undefined;
  },

  'pod-cannot-start': (input) => {
    const { snapshot, stuckPods } = input;
    const overdue = stuckPods.filter(({ deadline }) => snapshot.now >= deadline);
    if (overdue.length === 0) return undefined;
    const evidence = stuckPodEvidence(overdue, snapshot);
    return stop(input, 'RuntimeFailure', describeFindings(overdue), evidence);
  },

  'health-unknown': (input) => {
    const { snapshot, policy, unknownHealth } = input;
    const deadline = earliest([...unknownHealth.values()]);
    if (deadline === undefined) return undefined;
    const unknown = sortedByName([...unknownHealth.keys()]);
    if (snapshot.now < deadline) {
      const replica = input.serving.find(({ slices }) => slices.includes(unknown[0]!));
      const message = `${describeSlices(unknown)}; ${fateOf(replica, input)} unless its health is known by ${timestamp(deadline)}`;
      return keepRunning(input, message, deadline);
    }
    const message = `${describeSlices(unknown)}, for longer than --unknown-health-grace=${formatDuration(policy.unknownHealthGraceMs)}`;
    return stop(input, 'RuntimeFailure', message, unknownHealthEvidence(unknown));
  },

  repairing: (input) => {
    const { snapshot, policy, repairs } = input;
    if (repairs.flatMap(ongoing).length === 0) return undefined;
    const deadline = earliest(repairs.map((one) => evictionDeadline(one, policy)));
    // Whether an eviction would help depends on what the queue would offer the job.
    const stalled = repairs.flatMap(
      (one) => stalledRepairs(one, snapshot.now)[0]?.state.replica.demand ?? [],
    );
    const reads = stalled.flatMap((demand) => offerReads(snapshot, demand));
    const message = describeRepairs(repairs, deadline, snapshot);
    const decision = keepRunning(input, message, undefined, reads);
    if (!stalled.some((demand) => offersMayChange(snapshot, demand))) return decision;
    return { ...decision, wakeAt: earliest([decision.wakeAt, snapshot.now + OFFER_LIFETIME_MS]) };
  },

  'pod-waits-for-node': (input) => {
    const stuck = onUnusableNodes(input);
    if (!stuck[0]) return undefined;
    const { deadline, replica } = stuck[0];
    const message = `${describeFindings(stuck)}; ${fateOf(replica, input)} unless that changes by ${timestamp(deadline)}`;
    const { workload, cluster } = input.snapshot;
    // An unread flavor may tolerate the taint.
    const flavors = flavorRead(workload, workload.spec.podSets);
    const isUnread =
      stuck.some(({ cause }) => cause === 'taint') &&
      flavors.names.some((name) => !cluster.queueObject('flavor', name));
    return keepRunning(input, message, deadline, isUnread ? [flavors] : []);
  },

  'pods-missing': (input) => {
    const { reason, message } = overdueShortfall(input) ?? {};
    if (!message || reason === 'CannotPullImage') return undefined;
    return keepRunning(input, `${readyMessage(input.slices)}. ${message}`);
  },

  running: (input) => {
    const { slices, account } = input;
    const finished =
      account.finished.size > 0 ? `${account.finished.size} finished and released` : '';
    // A bad image is the user's to mend, and a new assignment would not help.
    const [unpulled] = account.pods.live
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

/** The cache may not show yet that the rest of a replica's pods have succeeded too. */
function mayHaveFinished({ serving, account }: Situation): Read[] {
  const hasBegunTo =
    serving.length > 1 &&
    serving.some((replica) => account.pods.of(replica).some(({ state }) => state === 'succeeded'));
  return hasBegunTo ? [{ kind: 'own-pods' }] : [];
}

function runsOnWithFewer({ account, snapshot, policy }: Situation): boolean {
  return account.demands.every(
    (demand) => toleranceOf(snapshot.workload, demand, policy, account) > 0,
  );
}

function fateOf(
  replica: MatchedReplica | undefined,
  { account, snapshot, policy }: Situation,
): string {
  const isElastic = replica && toleranceOf(snapshot.workload, replica.demand, policy, account) > 0;
  return isElastic ? 'its replica is repaired' : 'the job is restarted';
}
