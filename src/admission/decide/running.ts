import { timestamp } from '../../conditions/conditions.js';
import { formatDuration, listSome } from '../../text/wording.js';
import { drainingSince } from '../../slice/ownership.js';
import { isBroken, isReady, isTerminating, phaseOf, readyCondition } from '../../slice/phase.js';
import type { Slice } from '../../slice/slice.js';
import { describeDemand } from '../../workload/demands.js';
import { matchSlices, type SliceMatches } from './slice-matches.js';
import {
  earliest,
  type FailureReason,
  firstMatch,
  type Decision,
  type Rules,
  type RuleDecision,
} from './plan.js';
import type { Policy } from '../../config/policy.js';
import { graceDeadline } from './idle-pool.js';
import { promoted, reportAssignment, storedReport } from './annotations.js';
import type { WorkloadSnapshot } from './snapshot.js';
import { describeSlices, evict, isTooDegraded, ready, readyMessage } from './verdicts.js';

type Facts = SliceMatches & { snapshot: WorkloadSnapshot; policy: Policy; slices: Slice[] };

/** The verdict on a Workload whose pods may be training. Its only way out is Retry. */
export function judgeRunning(snapshot: WorkloadSnapshot, policy: Policy): RuleDecision {
  const matches = matchSlices(snapshot);
  const slices = [
    ...new Set([...matches.unexplained, ...matches.replicas.flatMap(({ slices }) => slices)]),
  ].sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  return firstMatch(RULES, { ...matches, snapshot, policy, slices });
}

const RULES: Rules<Facts> = {
  'slice-deleted': (facts) => {
    const deleted = facts.slices.filter(isTerminating).map(({ metadata }) => metadata.name);
    if (deleted.length > 0)
      return stop(facts, 'Deletion', `Slice ${listSome(deleted)} was deleted while the job ran`);
    const demand = facts.replicas.find(({ isMissing }) => isMissing)?.demand;
    if (!demand) return undefined;
    const message = `${describeDemand(demand)}: a ${demand.shape.name} Slice was deleted while the job ran`;
    return { ...stop(facts, 'Deletion', message), evidence: [{ kind: 'owned-slices' }] };
  },

  'slice-failed': (facts) => {
    const failed = facts.slices.filter(
      (slice) =>
        hasStopped(slice) ||
        isTooDegraded(
          slice,
          facts.replicas.find(({ slices }) => slices.includes(slice))?.demand,
          facts.policy,
        ),
    );
    if (failed.length === 0) return undefined;
    return {
      ...stop(facts, 'RuntimeFailure', describeSlices(failed)),
      failedUnderJob: failed.filter(hasStopped),
    };
  },

  'node-outside-slices': (facts) => {
    const hostnames = facts.replicas.flatMap(({ outsiders }) => outsiders);
    if (hostnames.length === 0) return undefined;
    const message = `The assignment now has node ${listSome(hostnames)}, which is in none of the job's Slices`;
    return {
      ...stop(facts, 'RuntimeFailure', message),
      evidence: [{ kind: 'owned-slices' }, { kind: 'nodes', hostnames }],
    };
  },

  'replica-across-slices': (facts) => {
    const hostnames = facts.replicas.flatMap(({ strays }) => strays);
    if (hostnames.length === 0) return undefined;
    const message = `The assignment now has node ${listSome(hostnames)}, which is in another Slice than the rest of its replica`;
    return { ...stop(facts, 'RuntimeFailure', message), evidence: [{ kind: 'nodes', hostnames }] };
  },

  'health-unknown': (facts) => {
    const { snapshot, policy } = facts;
    // A reason that is new to us is no cause for alarm while GKE calls the Slice ready.
    const unknown = facts.slices.filter(
      (slice) =>
        readyCondition(slice)?.status !== 'True' ||
        readyCondition(slice)?.reason === 'SliceHealthProbeFailed',
    );
    const deadline = earliest(unknown.map((slice) => graceDeadline(slice, policy)));
    if (deadline === undefined) return undefined;
    if (snapshot.now < deadline) {
      const message = `${describeSlices(unknown)}; the job is restarted unless its health is known by ${timestamp(deadline)}`;
      return { ...keepRunning(facts, message), deadline, wakeAt: deadline };
    }
    const message = `${describeSlices(unknown)}, for longer than --unknown-health-grace=${formatDuration(policy.unknownHealthGraceMs)}`;
    return {
      ...stop(facts, 'RuntimeFailure', message),
      evidence: [{ kind: 'slices', names: unknown.map(({ metadata }) => metadata.name) }],
    };
  },

  running: (facts) => keepRunning(facts, readyMessage(facts.slices)),
};

function hasStopped(slice: Slice): boolean {
  return (
    isBroken(slice) || (phaseOf(slice) === 'forming' && readyCondition(slice)?.status === 'False')
  );
}

function stop({ snapshot }: Facts, failure: FailureReason, message: string): Decision {
  return {
    reason: message,
    verdict: evict(failure, message),
    // A job can fail before the promotion, which waits for a quiet moment, was written.
    report: promoted(storedReport(snapshot.workload)),
    release: snapshot.own.filter(isBroken),
  };
}

function keepRunning({ snapshot, slices, demands, surplus }: Facts, message: string): Decision {
  const report = reportAssignment(
    snapshot.workload,
    slices.map(({ metadata, spec }) => ({ name: metadata.name, spec })),
  );
  return {
    reason: message,
    verdict: ready(message, demands),
    finalizer: slices.length > 0 ? true : undefined,
    report: slices.every(isReady) ? promoted(report) : report,
    changes: slices
      .filter((slice) => drainingSince(slice) !== undefined)
      .map((slice) => ({ kind: 'cancel-drain', slice })),
    release: surplus,
  };
}
