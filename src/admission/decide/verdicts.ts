import { counted, listSome } from '../../text/wording.js';
import { TOPOLOGY_LABEL } from '../../node/labels.js';
import { createdAt, describeState, isBroken, phaseOf, readyCondition } from '../../slice/phase.js';
import type { Slice } from '../../slice/slice.js';
import type { Demand } from '../../workload/demands.js';
import { admittedAt, isAdmitted } from '../../workload/lifecycle.js';
import type { CheckEntry, Workload } from '../../workload/workload.js';
import type { FailureReason, Verdict } from './plan.js';
import type { Policy } from '../../config/policy.js';

const LONGEST_RETRY_DELAY_MS = 5 * 60_000;

export function describeSlices(slices: Slice[]): string {
  return listSome(
    slices.map((slice) => `Slice ${slice.metadata.name} is ${describeState(slice)}`),
    3,
    '; ',
  );
}

/** The selector keeps pods unscheduled until GKE has labelled the Slice's nodes. */
export function ready(message: string, demands: Demand[]): Verdict {
  const podSetUpdates = demands.flatMap(({ members, shape }) =>
    members.map(({ podSet }) => ({
      name: podSet.name,
      nodeSelector: { [TOPOLOGY_LABEL]: shape.name },
    })),
  );
  return { state: 'Ready', message, podSetUpdates };
}

/** Kueue may admit a Ready Workload at any time, so that keeps its nodes whoever else claims them. */
export function mayStartPods(workload: Workload): boolean {
  const isOurReady = ({ state, podSetUpdates = [] }: CheckEntry): boolean =>
    state === 'Ready' && podSetUpdates.some(({ nodeSelector }) => nodeSelector?.[TOPOLOGY_LABEL]);
  return isAdmitted(workload) || (workload.status?.admissionChecks ?? []).some(isOurReady);
}

export function readyMessage(slices: Slice[]): string {
  if (slices.length === 0) return 'No pod set needs a Slice from slicegate';
  const degraded = slices.filter((slice) => phaseOf(slice) === 'degraded').length;
  const names = listSome(slices.map(({ metadata }) => metadata.name).sort());
  return `${counted(slices.length, 'Slice')} ready${degraded > 0 ? ` (${degraded} degraded)` : ''}: ${names}`;
}

/** Kueue serves a delay before it evicts, and a broken job should not sit that out. */
export function evict(failure: FailureReason, message: string, delayMs = 0): Verdict {
  return { state: 'Retry', failure, message, delaySeconds: Math.ceil(delayMs / 1000) };
}

/**
 * The verdict on a failure before the job ran. It is Retry, with a longer delay each time, until
 * `--max-retries` turns it into Rejected.
 */
export function placeAgain(
  failure: FailureReason,
  message: string,
  checks: CheckEntry[],
  policy: Policy,
  goesElsewhere = false,
): Verdict {
  const earlierFailures = Math.max(0, ...checks.map(({ retryCount }) => Number(retryCount) || 0));
  if (policy.maxRetries > 0 && earlierFailures >= policy.maxRetries) {
    const givenUp = `Gave up after ${counted(earlierFailures + 1, 'failure')} in a row (--max-retries=${policy.maxRetries}); fix the cause, then delete the Workload`;
    return { state: 'Rejected', failure, message: `${givenUp}. ${message}` };
  }
  // The taint may be refused or tolerated, so a job that goes elsewhere is spared only one step.
  const steps = earlierFailures - Number(goesElsewhere);
  const doubled = steps <= 0 ? 0 : policy.retryDelayMs * 2 ** Math.min(steps - 1, 30);
  const delayMs = Math.min(doubled, Math.max(LONGEST_RETRY_DELAY_MS, policy.retryDelayMs));
  return evict(failure, message, delayMs);
}

/** It no longer serves the job that ran on it. */
export function hasStopped(slice: Slice): boolean {
  return (
    isBroken(slice) || (phaseOf(slice) === 'forming' && readyCondition(slice)?.status === 'False')
  );
}

/** One that was made after the job started may never have been ready, whatever the Workload stores. */
export function hasFailedUnder(workload: Workload, slice: Slice): boolean {
  // Times are cut to seconds, so one that is forming in the very second of the admission is spared.
  const madeBy = admittedAt(workload) - (phaseOf(slice) === 'forming' ? 1 : 0);
  return phaseOf(slice) === 'failed' || (hasStopped(slice) && createdAt(slice) <= madeBy);
}

/** The gate `FailOnUntoleratedDegradedSlice`. */
export function isTooDegraded(slice: Slice, demand: Demand | undefined, policy: Policy): boolean {
  return (
    policy.failOnUntoleratedDegraded &&
    demand?.toleratesDegraded === false &&
    phaseOf(slice) === 'degraded'
  );
}
