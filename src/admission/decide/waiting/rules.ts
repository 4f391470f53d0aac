import { timestamp } from '../../../conditions/conditions.js';
import { counted, formatDuration, listSome } from '../../../text/wording.js';
import { partitionsOfNode, TOPOLOGY_LABEL } from '../../../node/labels.js';
import { isIdle } from '../../../slice/ownership.js';
import { isBroken, isReady, isTerminating, phaseOf } from '../../../slice/phase.js';
import type { Slice } from '../../../slice/slice.js';
import { assignedHostnames } from '../../../workload/assignment.js';
import { describeDemand } from '../../../workload/demands.js';
import { reservedAt, wasEverEvicted } from '../../../workload/lifecycle.js';
import { SHAPE_ANNOTATION } from '../../../workload/request.js';
import {
  deadlineAfter,
  earliest,
  type FailureReason,
  firstMatch,
  type Decision,
  type Read,
  type Rules,
  type SliceChange,
  type RuleDecision,
} from '../plan.js';
import type { Policy } from '../../../config/policy.js';
import { stepsOf } from '../progress.js';
import { reportAssignment } from '../annotations.js';
import { selectingDemands } from '../borrowed.js';
import { assess, type Assessment } from './assessment.js';
import {
  describeFindings,
  evidenceFor,
  MOST_FINDINGS_CONFIRMED,
  vacatedNodes,
} from '../node-fitness.js';
import { podsUsing } from '../occupancy.js';
import { describeTerminating, graceEndOf } from '../dead-host.js';
import { waitForProbes } from '../hardware/suspects.js';
import { awaitLabels, hasOnePartition } from '../unlabelled-failure.js';
import { type EarlierPods, harmfulEarlierPods } from './earlier-pods.js';
import { findRival, yieldToRival } from './rivals.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { describeSlices, isTooDegraded, placeAgain, ready, readyMessage } from '../verdicts.js';
import { type NodeFinding } from '../wanted.js';

export { assess };

type Input = Assessment & EarlierPods & { snapshot: WorkloadSnapshot; policy: Policy };

/** The verdict on a Workload that has its quota and does not run yet. */
export function judgeWaiting(snapshot: WorkloadSnapshot, policy: Policy): RuleDecision {
  const assessment = assess(snapshot, policy);
  const earlier = harmfulEarlierPods(snapshot, assessment.wanted);
  return firstMatch(RULES, { ...assessment, ...earlier, snapshot, policy });
}

const RULES: Rules<Input> = {
  'no-shape': ({ shapeless, snapshot }) => {
    for (const podSet of shapeless) {
      const onPartition = assignedHostnames(snapshot.workload, [podSet]).find((hostname) => {
        const node = snapshot.cluster.nodeByHostname(hostname);
        return node && partitionsOfNode(node).length > 0;
      });
      if (!onPartition) continue;
      const message = `Pod set ${podSet.name} uses TPUs on nodes that need a Slice, but names no shape; add the annotation ${SHAPE_ANNOTATION}, such as 4x4x4, to its pod template`;
      return { ...reject(message), evidence: [{ kind: 'nodes', hostnames: [onPartition] }] };
    }
    return undefined;
  },

  impossible: ({ findings }) =>
    findings.length > 0 ? reject(listSome(findings, 3, '. ')) : undefined,

  'part-of-idle-slice': (input) => {
    const [borrower] = input.partialBorrowers;
    if (!borrower) return undefined;
    const { demand, slices } = borrower;
    const message = `${describeDemand(demand)} selects ${TOPOLOGY_LABEL}=${demand.shape.name}, and was placed on part of a Slice that is kept for other jobs; to get a Slice of its own, name the shape in the annotation ${SHAPE_ANNOTATION}`;
    // Once the idle Slice is gone its nodes lose that label, so Kueue cannot pick them again.
    const changes = slices
      .filter(
        (slice) =>
          isIdle(slice) &&
          !isTerminating(slice) &&
          podsUsing(input.snapshot.cluster, slice).length === 0,
      )
      .map((slice): SliceChange => ({ kind: 'delete', slice, cause: 'in-the-way' }));
    const podSets = demand.members.map(({ podSet }) => podSet);
    const evidence: Read[] = [
      { kind: 'nodes', hostnames: assignedHostnames(input.snapshot.workload, podSets) },
    ];
    return { ...retry(input, 'ConfigurationFailure', message), evidence, changes };
  },

  'no-slices-needed': (input) => {
    if (input.demands.length > 0 || input.unplaced.length > 0) return undefined;
    const message = readyMessage([]);
    return {
      reason: message,
      verdict: ready(message, []),
      evidence: unseenHosts(input),
      ...follow(input),
    };
  },

  'failure-unlabelled': (input) => {
    const { progress, snapshot, policy } = input;
    const failed = progress.flatMap(({ slice }) => (slice && isBroken(slice) ? slice : []));
    const {
      message,
      deadline,
      toTaint: failedToForm,
    } = awaitLabels(failed, snapshot, policy) ?? {};
    // The wait would hold up a running job that has taken these nodes.
    if (!message || findRival(snapshot, progress)) return undefined;
    const verdict = { state: 'Pending', message } as const;
    return { reason: message, verdict, deadline, wakeAt: deadline, failedToForm, ...follow(input) };
  },

  'slice-failed': (input) => {
    const failed = input.progress.flatMap(({ slice, wanted }) =>
      slice && (phaseOf(slice) === 'failed' || isTooDegraded(slice, wanted.demand, input.policy))
        ? [slice]
        : [],
    );
    if (failed.length === 0) return undefined;
    return {
      ...retry(input, 'RuntimeFailure', describeSlices(failed), failed),
      // The cache may show a Slice that failed and went before this reservation.
      evidence: [{ kind: 'slices', names: namesOf(failed) }],
    };
  },

  'awaiting-probes': ({ snapshot, policy, progress }) => {
    const hasBegun = progress.some(({ slice }) => slice && !isReady(slice));
    const wait = hasBegun ? undefined : waitForProbes(snapshot.workload, snapshot, policy);
    const awaited = 'Cubes of the assignment were in Slices that failed, and are being probed';
    return wait && pending(awaited, wait.deadline);
  },

  // The pods may tolerate every taint, and GKE's label comes before its taint.
  'node-vacated': (input) =>
    retryForFindings(
      input,
      'RuntimeFailure',
      vacatedNodes(input.snapshot, input.policy, input.wanted),
    ),

  'node-unusable': (input) => retryForFindings(input, 'RuntimeFailure', input.broken),

  'not-whole-partitions': (input) =>
    retryForFindings(input, 'ConfigurationFailure', input.notWhole),

  'nodes-taken': ({ snapshot, progress, policy }) => yieldToRival(snapshot, progress, policy),

  // A new placement would meet the same pods, so this wait does not end in Retry.
  'earlier-pods': (input) => {
    const { earlierPods, snapshot, policy } = input;
    if (earlierPods.length === 0 || !areSlicesReady(input)) return undefined;
    const message = `${counted(input.progress.length, 'Slice')} ready, but ${describeEarlierPods(input)}`;
    const overdueAt = earliest(earlierPods.map(graceEndOf))! + policy.podStartGraceMs;
    const isOverdue = snapshot.now >= overdueAt;
    return {
      ...pending(message, undefined),
      ...follow(input),
      finalizer: true,
      confirm: input.jobReads,
      missingPods: isOverdue ? { reason: 'EarlierPod', message } : undefined,
      wakeAt: isOverdue ? undefined : overdueAt,
    };
  },

  'slices-ready': (input) => {
    const { progress, demands } = input;
    if (!areSlicesReady(input)) return undefined;
    const slices = progress.map(({ slice }) => slice!);
    const message = readyMessage(slices);
    // The cache may show a Slice as it was before this reservation.
    const older = slices.filter(({ metadata }) => !input.snapshot.freshSlices?.has(metadata.uid));
    const evidence: Read[] = [
      { kind: 'slices', names: namesOf(older) },
      ...unseenHosts(input),
      ...input.jobReads,
    ];
    // A job's first start has no earlier pods that the cache could lack.
    if (wasEverEvicted(input.snapshot.workload)) evidence.push({ kind: 'own-pods' });
    return {
      reason: message,
      verdict: ready(message, demands),
      evidence,
      finalizer: true,
      ...follow(input),
    };
  },

  'timed-out': (input) => {
    const { snapshot, policy, unplaced } = input;
    const overdue = input.progress.filter(
      ({ deadline }) => deadline !== undefined && snapshot.now >= deadline,
    );
    const isUnplacedOverdue = unplaced.length > 0 && snapshot.now >= placementDeadline(input);
    if (overdue.length === 0 && !isUnplacedOverdue) return undefined;
    const awaited = listSome([...unplaced, ...overdue.map(({ awaited }) => awaited!)], 3, '; ');
    const limit =
      overdue[0]?.limitedBy ?? `--activation-timeout=${formatDuration(policy.activationTimeoutMs)}`;
    const message = `Timed out (${limit}): ${awaited}`;
    const unformed = overdue.flatMap(({ slice }) => (slice && !isReady(slice) ? [slice] : []));
    const names = namesOf(overdue.flatMap(({ slice, holders }) => (slice ? [slice] : holders)));
    const nodeNames = overdue.flatMap(({ busyNodes }) => busyNodes ?? []);
    return {
      ...retry(input, 'FormationTimeout', message, unformed),
      evidence: [
        { kind: 'slices', names },
        { kind: 'pods-on', nodeNames: nodeNames.slice(0, MOST_FINDINGS_CONFIRMED) },
      ],
    };
  },

  unplaced: (input) => {
    if (input.unplaced.length === 0) return undefined;
    return pending(listSome(input.unplaced, 3, '. '), placementDeadline(input));
  },

  forming: (input) => {
    const { progress, notReady } = input;
    const waits = progress.flatMap(({ awaited }) => awaited ?? []);
    const awaited = listSome([...notReady.map(({ message }) => message), ...waits], 3, '; ');
    const decision = pending(
      `${progress.length - waits.length} of ${counted(progress.length, 'Slice')} ready: ${awaited}`,
      earliest([
        ...progress.map(({ deadline }) => deadline),
        ...notReady.map(({ countsFrom }) => countsFrom),
      ]),
      input.earlierPods.length > 0 ? `. Also, ${describeEarlierPods(input)}` : '',
    );
    const steps = stepsOf(progress);
    return {
      ...decision,
      ...follow(input),
      finalizer: true,
      ...steps,
      // Only the message depends on this read, so no create waits for it.
      confirm: steps.changes.length > 0 ? [] : input.jobReads,
      wakeAt: earliest([decision.deadline, ...progress.map(({ wakeAt }) => wakeAt)]),
    };
  },
};

function areSlicesReady({ progress, notReady }: Input): boolean {
  return progress.length > 0 && !progress.some(({ awaited }) => awaited) && notReady.length === 0;
}

function describeEarlierPods({ earlierPods, snapshot, policy }: Input): string {
  return `the earlier attempt's ${describeTerminating(earlierPods, snapshot, policy)}`;
}

function namesOf(slices: Slice[]): string[] {
  return slices.map(({ metadata }) => metadata.name);
}

/**
 * A pod set that gets no Slice may start only on nodes that are in no partition. The cache cannot show
 * that of a Node that it lacks, so such Nodes are read live.
 */
function unseenHosts({ shapeless, snapshot }: Input): Read[] {
  const selecting = selectingDemands(snapshot.workload).flatMap(({ members }) => members);
  const podSets = [...shapeless, ...selecting.map(({ podSet }) => podSet)];
  const hostnames = assignedHostnames(snapshot.workload, podSets).filter(
    (hostname) => !snapshot.cluster.nodeByHostname(hostname),
  );
  return hostnames.length > 0 ? [{ kind: 'nodes', hostnames }] : [];
}

function placementDeadline({ snapshot, policy }: Input): number {
  return deadlineAfter(reservedAt(snapshot.workload), policy.activationTimeoutMs);
}

/** Brings the annotations, and the Slices that the Workload holds, in line with a complete assignment. */
function follow({ progress, snapshot }: Input): Pick<Decision, 'report' | 'release'> {
  const kept = new Set(progress.map(({ slice }) => slice));
  const slices = progress.map(({ wanted, slice, holders, changes }) => ({
    name:
      (slice ?? (changes[0]?.kind === 'claim' ? holders[0] : undefined))?.metadata.name ??
      wanted.name,
    spec: wanted.spec,
    specName: wanted.name,
  }));
  return {
    report: reportAssignment(snapshot.workload, slices),
    release: snapshot.own.filter((slice) => !kept.has(slice)),
  };
}

/** `more` ends the message, where a command can be copied from. */
function pending(awaited: string, deadline: number | undefined, more = ''): Decision {
  const until = deadline === undefined ? '' : `. Waiting until ${timestamp(deadline)} at most`;
  const message = awaited + until + more;
  return {
    reason: awaited + more,
    verdict: { state: 'Pending', message },
    deadline,
    wakeAt: deadline,
  };
}

function reject(message: string): Decision {
  return {
    reason: message,
    verdict: { state: 'Rejected', failure: 'ConfigurationFailure', message },
  };
}

function retry(
  { snapshot, policy }: Input,
  failure: FailureReason,
  message: string,
  unformed: Slice[] = [],
): Decision {
  const failedToForm = unformed.filter((slice) => !isReady(slice));
  const goesElsewhere = policy.taintFailedPartitions && failedToForm.some(hasOnePartition);
  return {
    reason: message,
    verdict: placeAgain(failure, message, snapshot.checks, policy, goesElsewhere),
    failedToForm,
    release: snapshot.own.filter((slice) => isBroken(slice) || failedToForm.includes(slice)),
  };
}

function retryForFindings(
  input: Input,
  failure: FailureReason,
  findings: NodeFinding[],
): Decision | undefined {
  if (findings.length === 0) return undefined;
  return {
    ...retry(input, failure, describeFindings(findings)),
    evidence: evidenceFor(findings, input.snapshot.workload),
  };
}
