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
import { holdingOf } from './slice-matches.js';
import { planFor } from './write-order.js';
import { firstMatch, type Plan, type Report, type Rules } from './plan.js';
import type { Policy } from '../../config/policy.js';
import { promoted, storedReport } from './annotations.js';
import { judgeRunning } from './running.js';
import type { Snapshot, Subject } from './snapshot.js';
import { judgeWaiting } from './waiting.js';

/** What to do about one Workload. Pure: the controller, `explain` and the simulation all call it. */
export function decide(snapshot: Snapshot, policy: Policy): Plan {
  const subject = subjectOf(snapshot);
  const ruling = subject
    ? firstMatch(RULES, { subject, policy })
    : { rule: 'gone', reason: 'The Workload no longer exists' };
  return planFor(ruling, snapshot, policy);
}

export function subjectOf(snapshot: Snapshot): Subject | undefined {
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
export function isRunning({ workload, checks }: Subject): boolean {
  return isAdmitted(workload) || checks.some(({ state }) => state === 'Ready');
}

const WITHOUT_NODES: Record<Exclude<Stage, 'reserved'>, string> = {
  deleted: 'The Workload is being deleted',
  finished: 'The Workload has finished',
  deactivated: 'The Workload is deactivated',
  evicted: 'The Workload is being evicted',
  queued: 'Waiting for Kueue to reserve quota',
};

const RULES: Rules<{ subject: Subject; policy: Policy }> = {
  // Kueue can take quota away with no reset, and would admit the next placement on this Ready.
  'ready-without-quota': ({ subject }) => {
    const { workload, checks } = subject;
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

  released: ({ subject }) => {
    const stage = stageOf(subject.workload);
    if (stage === 'reserved') return undefined;
    const held = subject.own.filter((slice) => !isTerminating(slice));
    const outcome = { rule: stage, reason: WITHOUT_NODES[stage], report: lastReport(subject) };
    if (held.length === 0) return { ...outcome, finalizer: false };
    return {
      ...outcome,
      reason: `${outcome.reason}; releasing ${counted(held.length, 'Slice')}`,
      release: held,
    };
  },

  'not-our-check': ({ subject }) => {
    if (subject.checks.length > 0) return undefined;
    if (subject.own.length === 0) return { reason: "The Workload carries no check of slicegate's" };
    return {
      reason: 'Our check was removed from its queue, so it keeps its Slices until it ends',
      release: holdingOf(subject).surplus,
    };
  },

  'awaiting-eviction': ({ subject }) => {
    const given = subject.checks.find(({ state }) => state === 'Retry' || state === 'Rejected');
    return (
      given && {
        reason: `Waiting for Kueue to act on ${given.state}: ${given.message}`,
        release: subject.own.filter(isBroken),
      }
    );
  },

  judged: ({ subject, policy }) =>
    isRunning(subject) ? judgeRunning(subject, policy) : judgeWaiting(subject, policy),
};

/** A placement that ran stays on record as the current revision; one that is over is no target. */
function lastReport(subject: Subject): Report {
  const { workload } = subject;
  const stored = storedReport(workload);
  if (!hasReservation(workload)) return { currentRevision: stored.currentRevision };
  return isRunning(subject) && hasFinalizer(workload) ? promoted(stored) : stored;
}
