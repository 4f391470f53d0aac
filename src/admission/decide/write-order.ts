import { isTrue } from '../../conditions/conditions.js';
import { isOwnedBy } from '../../slice/ownership.js';
import type { Slice } from '../../slice/slice.js';
import { hasEnded, hasFinalizer, isAdmitted, stageOf } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';
import { podsOnRead, releaseRead } from './occupancy.js';
import { isPriorityRaised } from './running/queue-position.js';
import { repairConditionFor } from './repair/condition.js';
import { EMPTY_RECORD, storesRecord } from './replicas/record.js';
import {
  type Action,
  type Decision,
  earliest,
  type Plan,
  type Read,
  type Report,
  type RuleDecision,
  type Verdict,
} from './plan.js';
import type { Policy } from '../../config/policy.js';
import { ENFORCE_DELETION_LABEL, isWorthKeeping, releaseStep, type Step } from './release.js';
import { sameReport, storedReport } from './annotations.js';
import type { Snapshot } from './snapshot.js';
import { withVerdict } from './status.js';

interface WorkloadWrites {
  /** Stored before any Slice is touched. */
  first: Action[];
  last: Action[];
  later?: Action;
  confirm: Read[];
}

/**
 * Turns what a rule wants into writes, without those that would change nothing. The order is the
 * crash safety: the finalizer before a create, the taint before a Retry, a Retry before a delete.
 */
export function planFor(decision: RuleDecision, snapshot: Snapshot, policy: Policy): Plan {
  const { rule, reason, verdict, deadline, createFailure } = decision;
  const { workload } = snapshot;
  const { first, last, later, confirm } = workloadWrites(decision, snapshot, policy);

  const strays = snapshot.slices.filter(
    (slice) => !workload || !isOwnedBy(slice, workload.metadata),
  );
  const released = [...(decision.release ?? []), ...strays];
  const steps = released.map((slice) => release(slice, decision, snapshot, policy));
  const releases = steps.flatMap(({ change }) => change ?? []);
  const changes = [...(decision.changes ?? []), ...releases];
  // A job that selects a formed topology may have been running on an idle Slice since before an upgrade.
  const displaced = changes.flatMap((change) =>
    change.kind === 'delete' && change.cause === 'in-the-way' ? change.slice : [],
  );
  if (displaced.length > 0) confirm.push(podsOnRead(snapshot.cluster, displaced));
  // The Workload needs no live read if a write to it goes first, since that fails on a stale copy.
  // Nor does one that has ended, since it cannot start again.
  const isWorkloadCertain =
    first.some(({ kind }) => kind !== 'quarantine') ||
    (workload !== undefined && hasEnded(workload) && strays.length === 0);
  if (releases.length > 0 && !isWorkloadCertain) confirm.push({ kind: 'workload' });
  const vacated = released.filter((_, at) => steps[at]!.assumesNoPods);
  if (vacated.length > 0) confirm.push(releaseRead(snapshot.cluster, vacated));

  const actions: Action[] = [
    ...first,
    ...(changes.length > 0 ? [{ kind: 'slices' as const, changes }] : []),
    ...last,
  ];
  const wakeAt = earliest([decision.wakeAt, ...steps.map((step) => step.wakeAt)]);
  return { rule, reason, verdict, confirm, actions, later, createFailure, deadline, wakeAt };
}

function release(slice: Slice, decision: RuleDecision, snapshot: Snapshot, policy: Policy): Step {
  const optedOut =
    decision.neverIdle?.includes(slice) ||
    snapshot.workload?.metadata.labels?.[ENFORCE_DELETION_LABEL]?.toLowerCase() === 'true';
  if (decision.failedToForm?.includes(slice))
    return releaseStep(slice, 'failed', { ...snapshot, policy });
  const keeps = policy.reuseSlices && !optedOut && isWorthKeeping(slice, { ...snapshot, policy });
  return releaseStep(slice, keeps ? 'idle' : 'released', { ...snapshot, policy });
}

function workloadWrites(
  decision: RuleDecision,
  snapshot: Snapshot,
  policy: Policy,
): WorkloadWrites {
  const { workload, checks, now } = snapshot;
  const { confirm = [], before = [], after = [], deadline, createFailure, missingPods } = decision;
  if (!workload) return { first: [], last: [], confirm: [...confirm] };

  const verdict = decision.verdict && { ...decision.verdict, deadline, createFailure, missingPods };
  const movesState = verdict !== undefined && checks.some(({ state }) => state !== verdict.state);
  const writes = metadataWrites(workload, decision, policy, movesState);
  writes.confirm.push(...confirm);
  // Ready must not be stored beside the record of an earlier reservation.
  (movesState ? writes.first : writes.last).unshift(
    ...leftoversOf(workload, snapshot, decision, policy),
  );
  writes.last.unshift(...after);

  writes.first.push(...before, ...failureReports(decision));
  if (movesState) {
    writes.confirm.push(...(decision.evidence ?? []));
    writes.first.push({ kind: 'verdict', verdict });
  } else if (verdict && withVerdict(workload, checks, verdict, now) !== workload) {
    writes.later = { kind: 'verdict', verdict };
  }
  const condition = stageOf(workload) === 'deleted' ? undefined : repairConditionFor(workload);
  if (condition) writes.later = { kind: 'condition', condition };
  return writes;
}

/** The finalizer and the annotations go in one write, whose place in the order depends on the change. */
function metadataWrites(
  workload: Workload,
  decision: Decision,
  policy: Policy,
  movesState: boolean,
): WorkloadWrites {
  const writes: WorkloadWrites = { first: [], last: [], confirm: [] };
  const stored = storedReport(workload);
  const report = policy.reportAnnotations ? (decision.report ?? stored) : {};
  const finalizer = decision.finalizer ?? hasFinalizer(workload);
  const metadata: Action = { kind: 'metadata', finalizer, report };
  if (finalizer && !hasFinalizer(workload)) writes.first.push(metadata);
  else if (!finalizer && hasFinalizer(workload)) {
    writes.confirm.push({ kind: 'owned-slices' });
    writes.last.push(metadata);
  } else if (!sameReport(report, stored)) {
    if (cannotWait(report, stored, decision.verdict, movesState)) writes.last.push(metadata);
    else writes.later = metadata;
  }
  return writes;
}

/** Takes back the record of a job that no longer runs, and a priority that has done its work. */
function leftoversOf(
  workload: Workload,
  { checks }: Snapshot,
  { verdict }: Decision,
  policy: Policy,
): Action[] {
  const stage = stageOf(workload);
  if (stage === 'deleted') return [];
  const actions: Action[] = [];
  const runs =
    stage === 'reserved' && (isAdmitted(workload) || checks.some(({ state }) => state === 'Ready'));
  // Kueue does not evict a Workload that is activated again in time.
  const mayRunOn =
    runs ||
    (stage === 'deactivated' &&
      isAdmitted(workload) &&
      !isTrue(workload.status?.conditions, 'Evicted'));
  if (!mayRunOn && !storesRecord(workload, EMPTY_RECORD))
    actions.push({ kind: 'record', record: EMPTY_RECORD });
  const isEvicting = [verdict, ...checks].some((check) => check?.state === 'Retry');
  const awaitsQuota =
    stage === 'evicted' || stage === 'queued' || (stage === 'reserved' && runs && isEvicting);
  if (isPriorityRaised(workload) && !(awaitsQuota && policy.keepQueuePosition))
    actions.push({ kind: 'priority', isRaised: false });
  return actions;
}

function failureReports({ failedToForm = [], failedUnderJob = [] }: Decision): Action[] {
  const reports = [
    { kind: 'quarantine', slices: failedToForm, when: 'forming' },
    { kind: 'quarantine', slices: failedUnderJob, when: 'running' },
  ] as const;
  return reports.filter(({ slices }) => slices.length > 0);
}

/**
 * What a later reconcile could not work out again is stored now: the end of a reservation erases
 * the signs that it ran, and a promotion copies the update revision.
 */
function cannotWait(
  report: Report,
  stored: Report,
  verdict: Verdict | undefined,
  movesState: boolean,
): boolean {
  return verdict?.state === 'Ready'
    ? movesState
    : report.currentRevision !== stored.currentRevision;
}
