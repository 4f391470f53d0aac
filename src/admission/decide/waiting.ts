import { timestamp } from '../../conditions/conditions.js';
import { counted, formatDuration, listSome } from '../../text/wording.js';
import { partitionsOfNode } from '../../node/labels.js';
import { isBroken, isReady, phaseOf } from '../../slice/phase.js';
import type { Slice } from '../../slice/slice.js';
import { domainsOf } from '../../workload/assignment.js';
import { type Demands, fillProblem, readDemands } from '../../workload/demands.js';
import { reservedAt } from '../../workload/lifecycle.js';
import { SHAPE_ANNOTATION } from '../../workload/request.js';
import type { PodSet } from '../../workload/workload.js';
import {
  deadlineAfter,
  earliest,
  type FailureReason,
  firstMatch,
  type Decision,
  type Read,
  type Rules,
  type RuleDecision,
} from './plan.js';
import type { Policy } from '../../config/policy.js';
import { type Progress, progressOf } from './progress.js';
import { reportAssignment } from './annotations.js';
import type { WorkloadSnapshot } from './snapshot.js';
import { describeSlices, isTooDegraded, placeAgain, ready, readyMessage } from './verdicts.js';
import { type NodeFinding, type WantedSlices, wantedSlices } from './wanted.js';

export interface Assessment extends Demands, WantedSlices {
  /** Empty unless every pod set is placed on whole partitions. */
  progress: Progress[];
}

type Facts = Assessment & { snapshot: WorkloadSnapshot; policy: Policy };

/** What a reserved Workload wants, against what exists. */
export function assess(snapshot: WorkloadSnapshot, policy: Policy): Assessment {
  const { workload, cluster } = snapshot;
  const read = readDemands(workload, policy);
  const mistakes = [
    ...read.mistakes,
    ...read.demands.flatMap((demand) => fillProblem(workload, demand) ?? []),
  ];
  const placement = wantedSlices(workload, mistakes.length > 0 ? [] : read.demands, cluster);
  if (workload.malformed)
    placement.unplaced.push(`The Workload is malformed: ${workload.malformed}`);
  const isComplete = placement.miscut.length === 0 && placement.unplaced.length === 0;
  const progress = isComplete
    ? placement.wanted.map((wanted) => progressOf(wanted, snapshot, policy))
    : [];
  return { ...read, ...placement, mistakes, progress };
}

/** The verdict on a Workload that has its quota and does not run yet. */
export function judgeWaiting(snapshot: WorkloadSnapshot, policy: Policy): RuleDecision {
  const facts = { ...assess(snapshot, policy), snapshot, policy };
  return firstMatch(RULES, facts);
}

const RULES: Rules<Facts> = {
  'no-shape': ({ shapeless, snapshot }) => {
    for (const podSet of shapeless) {
      const onPartition = hostsOf(podSet, snapshot).find((hostname) => {
        const node = snapshot.cluster.nodeByHostname(hostname);
        return node && partitionsOfNode(node).length > 0;
      });
      if (!onPartition) continue;
      const message = `Pod set ${podSet.name} uses TPUs on nodes that need a Slice, but names no shape; add the annotation ${SHAPE_ANNOTATION}, such as 4x4x4, to its pod template`;
      return { ...reject(message), evidence: [{ kind: 'nodes', hostnames: [onPartition] }] };
    }
    return undefined;
  },

  impossible: ({ mistakes }) =>
    mistakes.length > 0 ? reject(listSome(mistakes, 3, '. ')) : undefined,

  'no-slices-needed': (facts) => {
    if (facts.demands.length > 0 || facts.unplaced.length > 0) return undefined;
    const message = readyMessage([]);
    return {
      reason: message,
      verdict: ready(message, []),
      evidence: unseenHosts(facts),
      ...follow(facts),
    };
  },

  'slice-failed': (facts) => {
    const failed = facts.progress.flatMap(({ slice, wanted }) =>
      slice && (phaseOf(slice) === 'failed' || isTooDegraded(slice, wanted.demand, facts.policy))
        ? [slice]
        : [],
    );
    if (failed.length === 0) return undefined;
    return {
      ...retry(facts, 'RuntimeFailure', describeSlices(failed), failed),
      // The cache may show a Slice that failed and went before this reservation.
      evidence: [{ kind: 'slices', names: namesOf(failed) }],
    };
  },

  'node-unusable': (facts) => retryForFindings(facts, 'RuntimeFailure', facts.broken),

  'not-whole-partitions': (facts) => retryForFindings(facts, 'ConfigurationFailure', facts.miscut),

  'slices-ready': (facts) => {
    const { progress, demands } = facts;
    if (progress.length === 0 || progress.some(({ awaited }) => awaited)) return undefined;
    const slices = progress.map(({ slice }) => slice!);
    const message = readyMessage(slices);
    // The cache may show a Slice as it was before this reservation.
    const evidence: Read[] = [{ kind: 'slices', names: namesOf(slices) }, ...unseenHosts(facts)];
    return {
      reason: message,
      verdict: ready(message, demands),
      evidence,
      finalizer: true,
      ...follow(facts),
    };
  },

  'timed-out': (facts) => {
    const { snapshot, policy, unplaced } = facts;
    const overdue = facts.progress.filter(
      ({ deadline }) => deadline !== undefined && snapshot.now >= deadline,
    );
    const isUnplacedOverdue = unplaced.length > 0 && snapshot.now >= placementDeadline(facts);
    if (overdue.length === 0 && !isUnplacedOverdue) return undefined;
    const awaited = listSome([...unplaced, ...overdue.map(({ awaited }) => awaited!)], 3, '; ');
    const message = `Timed out (--activation-timeout=${formatDuration(policy.activationTimeoutMs)}): ${awaited}`;
    const unformed = overdue.flatMap(({ slice }) => (slice && !isReady(slice) ? [slice] : []));
    const names = namesOf(overdue.flatMap(({ slice, holders }) => (slice ? [slice] : holders)));
    const nodeNames = overdue.flatMap(({ busyNodes }) => busyNodes ?? []);
    return {
      ...retry(facts, 'FormationTimeout', message, unformed),
      evidence: [
        { kind: 'slices', names },
        { kind: 'pods-on', nodeNames: nodeNames.slice(0, MOST_FINDINGS_CONFIRMED) },
      ],
    };
  },

  unplaced: (facts) => {
    if (facts.unplaced.length === 0) return undefined;
    return pending(listSome(facts.unplaced, 3, '. '), placementDeadline(facts));
  },

  forming: (facts) => {
    const { progress } = facts;
    const waits = progress.flatMap(({ awaited }) => awaited ?? []);
    const message = `${progress.length - waits.length} of ${counted(progress.length, 'Slice')} ready: ${listSome(waits, 3, '; ')}`;
    const decision = pending(message, earliest(progress.map(({ deadline }) => deadline)));
    // An idle Slice can be in the way of several wanted ones.
    const changes = new Map(
      progress
        .flatMap((step) => step.changes)
        .map((change) => [change.kind === 'create' ? change.manifest : change.slice, change]),
    );
    return {
      ...decision,
      ...follow(facts),
      finalizer: true,
      changes: [...changes.values()],
      wakeAt: earliest([decision.deadline, ...progress.map(({ wakeAt }) => wakeAt)]),
    };
  },
};

function namesOf(slices: Slice[]): string[] {
  return slices.map(({ metadata }) => metadata.name);
}

function hostsOf(podSet: PodSet, { workload }: WorkloadSnapshot): string[] {
  return domainsOf(workload, podSet).domains?.map(({ hostname }) => hostname) ?? [];
}

/** A shapeless pod set may start only off partitions, which a Node missing from the cache leaves open. */
function unseenHosts({ shapeless, snapshot }: Facts): Read[] {
  const hostnames = shapeless
    .flatMap((podSet) => hostsOf(podSet, snapshot))
    .filter((hostname) => !snapshot.cluster.nodeByHostname(hostname));
  return hostnames.length > 0 ? [{ kind: 'nodes', hostnames }] : [];
}

function placementDeadline({ snapshot, policy }: Facts): number {
  return deadlineAfter(reservedAt(snapshot.workload), policy.activationTimeoutMs);
}

/** Brings the annotations, and the Slices that the Workload holds, in line with a complete placement. */
function follow({ progress, snapshot }: Facts): Pick<Decision, 'report' | 'release'> {
  const kept = new Set(progress.map(({ slice }) => slice));
  const slices = progress.map(({ wanted, slice, holders, changes }) => ({
    name:
      (slice ?? (changes[0]?.kind === 'claim' ? holders[0] : undefined))?.metadata.name ??
      wanted.name,
    spec: wanted.spec,
  }));
  return {
    report: reportAssignment(snapshot.workload, slices),
    release: snapshot.own.filter((slice) => !kept.has(slice)),
  };
}

function pending(awaited: string, deadline: number | undefined): Decision {
  const message =
    deadline === undefined ? awaited : `${awaited}. Waiting until ${timestamp(deadline)} at most`;
  return { reason: awaited, verdict: { state: 'Pending', message }, deadline, wakeAt: deadline };
}

function reject(message: string): Decision {
  return {
    reason: message,
    verdict: { state: 'Rejected', failure: 'ConfigurationFailure', message },
  };
}

function retry(
  { snapshot, policy }: Facts,
  failure: FailureReason,
  message: string,
  unformed: Slice[] = [],
): Decision {
  const failedToForm = unformed.filter((slice) => !isReady(slice));
  return {
    reason: message,
    verdict: placeAgain(failure, message, snapshot.checks, policy),
    failedToForm,
    release: snapshot.own.filter((slice) => isBroken(slice) || failedToForm.includes(slice)),
  };
}

function retryForFindings(
  facts: Facts,
  failure: FailureReason,
  findings: NodeFinding[],
): Decision | undefined {
  if (findings.length === 0) return undefined;
  const [first] = findings as [NodeFinding];
  const more = findings.length > 1 ? ` (and ${findings.length - 1} more like it)` : '';
  const hostnames = findings
    .slice(0, MOST_FINDINGS_CONFIRMED)
    .flatMap((finding) => finding.hostnames);
  return {
    ...retry(facts, failure, first.message + more),
    evidence: [{ kind: 'nodes', hostnames }],
  };
}

/** One real finding is enough for a Retry. Reading more at once only saves rounds when the cache lags. */
const MOST_FINDINGS_CONFIRMED = 64;
