import { findCondition, isTrue } from '../../conditions/conditions.js';
import type { Slice } from '../../slice/slice.js';
import type { Workload } from '../../workload/workload.js';
import { FAILURE_CONDITION, hasRoomFor } from './status.js';
import { describeSlices } from './verdicts.js';
import { counted } from '../../text/wording.js';
import { isOwnedBy } from '../../slice/ownership.js';
import { isBroken, isTerminating } from '../../slice/phase.js';
import {
  hasFinalizer,
  hasReservation,
  isAdmitted,
  type Stage,
  stageOf,
} from '../../workload/lifecycle.js';
import { withDeadHostPods } from './dead-host.js';
import { planFor } from './write-order.js';
import {
  type Action,
  firstMatch,
  type Plan,
  type Report,
  type RuleDecision,
  type Rules,
} from './plan.js';
import type { Policy } from '../../config/policy.js';
import { promoted, storedReport } from './annotations.js';
import { formReplacements } from './replacements.js';
import { judgeRunning } from './running/rules.js';
import type { Snapshot, WorkloadSnapshot } from './snapshot.js';
import { keepUnchecked } from './unchecked.js';
import { withVacatedPods } from './vacated-pods.js';
import { judgeWaiting } from './waiting/rules.js';

/** What to do about one Workload. Pure: the controller, `explain` and the simulation all call it. */
export function decide(snapshot: Snapshot, policy: Policy): Plan {
  const existing = workloadSnapshotOf(snapshot);
  const decision: RuleDecision = existing
    ? firstMatch(RULES, { snapshot: existing, policy })
    : { rule: 'gone', reason: 'The Workload no longer exists' };
  const plan = withVacatedPods(planFor(decision, snapshot, policy), snapshot, policy);
  return withDeadHostPods(plan, snapshot, policy);
}

export function workloadSnapshotOf(snapshot: Snapshot): WorkloadSnapshot | undefined {
  const { workload, slices } = snapshot;
  return (
    workload && {
      ...snapshot,
      workload,
      own: slices.filter((slice) => isOwnedBy(slice, workload.metadata)),
    }
  );
}

/** Ready counts, because Kueue may have started the pods before `Admitted` reaches our cache. */
export function isRunning({ workload, checks }: WorkloadSnapshot): boolean {
  return isAdmitted(workload) || checks.some(({ state }) => state === 'Ready');
}

const WITHOUT_NODES: Record<Exclude<Stage, 'reserved'>, string> = {
  deleted: 'The Workload is being deleted',
  finished: 'The Workload has finished',
  deactivated: 'The Workload is deactivated',
  evicted: 'The Workload is being evicted',
  queued: 'Waiting for Kueue to reserve quota',
};

const RULES: Rules<{ snapshot: WorkloadSnapshot; policy: Policy }> = {
  // Kueue can take quota away with no reset, and would admit the next assignment on this Ready.
  'ready-without-quota': ({ snapshot }) => {
    const { workload, checks } = snapshot;
    const mayReturn =
      stageOf(workload) === 'queued' ||
      (stageOf(workload) === 'deactivated' && !hasReservation(workload));
    if (
      !mayReturn ||
      !checks.some(({ state }) => state === 'Ready') ||
      checks.some(({ state }) => state === 'Retry' || state === 'Rejected')
    )
      return undefined;
    return {
      reason: WITHOUT_NODES.queued,
      verdict: { state: 'Pending', message: WITHOUT_NODES.queued },
      report: promoted(storedReport(workload)),
    };
  },

  released: ({ snapshot, policy }) => {
    const stage = stageOf(snapshot.workload);
    if (stage === 'reserved') return undefined;
    const held = snapshot.own.filter((slice) => !isTerminating(slice));
    const decision = {
      rule: stage,
      reason: WITHOUT_NODES[stage],
      report: lastReport(snapshot),
      ...formReplacements(snapshot, policy),
    };
    if (held.length === 0) return { ...decision, finalizer: false };
    const before =
      stage === 'finished' ? noteOfFailure(snapshot.workload, held.filter(isBroken)) : [];
    return {
      ...decision,
      reason: `${decision.reason}; releasing ${counted(held.length, 'Slice')}`,
      before,
      failedUnderJob:
        before.length > 0 && isAdmitted(snapshot.workload) ? held.filter(isBroken) : [],
      release: held,
    };
  },

  'not-our-check': ({ snapshot, policy }) =>
    snapshot.checks.length === 0 ? keepUnchecked(snapshot, policy) : undefined,

  'awaiting-eviction': ({ snapshot }) => {
    const given = snapshot.checks.find(({ state }) => state === 'Retry' || state === 'Rejected');
    return (
      given && {
        reason: `Waiting for Kueue to act on ${given.state}: ${given.message}`,
        release: snapshot.own.filter(isBroken),
      }
    );
  },

  'policy-missing': ({ snapshot }) => {
    const message = isRunning(snapshot) ? undefined : snapshot.policyObstacle;
    return message ? { reason: message, verdict: { state: 'Pending', message } } : undefined;
  },

  judged: ({ snapshot, policy }) =>
    isRunning(snapshot) ? judgeRunning(snapshot, policy) : judgeWaiting(snapshot, policy),
};

/** A job can die of a failed Slice before it gets Retry. The cause is stored before the Slice goes. */
function noteOfFailure(workload: Workload, broken: Slice[]): Action[] {
  const { conditions } = workload.status ?? {};
  const hasSucceeded = findCondition(conditions, 'Finished')?.reason === 'Succeeded';
  if (broken.length === 0 || hasSucceeded || isTrue(conditions, FAILURE_CONDITION)) return [];
  if (!hasRoomFor(conditions, FAILURE_CONDITION)) return [];
  const condition = {
    type: FAILURE_CONDITION,
    status: 'True',
    reason: 'RuntimeFailure',
    message: describeSlices(broken),
  } as const;
  return [{ kind: 'condition', condition }];
}

/**
 * An assignment that ran stays on record as the current revision. The update revision goes once
 * the reservation is over.
 */
function lastReport(snapshot: WorkloadSnapshot): Report {
  const { workload } = snapshot;
  const stored = storedReport(workload);
  if (!hasReservation(workload)) return { currentRevision: stored.currentRevision };
  return isRunning(snapshot) && hasFinalizer(workload) ? promoted(stored) : stored;
}
