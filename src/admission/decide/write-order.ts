import { isTrue } from '../../conditions/conditions.js';
import { isOwnedBy } from '../../slice/ownership.js';
import type { Slice } from '../../slice/slice.js';
import { managesAssignment } from '../../workload/field-ownership.js';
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
import { enforcesDeletion, isWorthKeeping, releaseStep, type Step } from './release.js';
import { sameReport, storedReport } from './annotations.js';
import type { Snapshot } from './snapshot.js';
import { withVerdict } from './status.js';

/** The order of a plan's writes, which is what makes a crash between any two of them safe. */
const PHASES = [
  // Kueue cannot end an eviction until this is done.
  'disown',
  // Ready must not be stored beside the record of an earlier reservation.
  'clear-for-verdict',
  // No Slice exists without it.
  'add-finalizer',
  // A repair or a raised priority is stored before anything is done for it.
  'announce',
  // Kueue must see the taint before it places the job again.
  'blame',
  // A failed Slice is the only proof of a Retry's cause, so it outlasts this write.
  'verdict',
  'slices',
  // A repair's pods are stopped only once their new Slice exists.
  'follow-up',
  'clear',
  // The finalizer goes last, when no Slice is left in use.
  'metadata',
] as const;

type Writes = Partial<Record<(typeof PHASES)[number], Action[]>>;

interface WorkloadWrites {
  writes: Writes;
  later?: Action;
  confirm: Read[];
}

/** Turns what a rule wants into writes, in the order of their phases, without those that would change nothing. */
export function planFor(decision: RuleDecision, snapshot: Snapshot, policy: Policy): Plan {
  const { rule, reason, verdict, deadline, createFailure } = decision;
  const { workload } = snapshot;
  const { writes, later, confirm } = workloadWrites(decision, snapshot, policy);

  const orphans = snapshot.slices.filter(
    (slice) => !workload || !isOwnedBy(slice, workload.metadata),
  );
  const released = [...(decision.release ?? []), ...orphans];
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
    PHASES.slice(0, PHASES.indexOf('slices')).some(
      (phase) => phase !== 'blame' && writes[phase]?.length,
    ) ||
    (workload !== undefined && hasEnded(workload) && orphans.length === 0);
  if (releases.length > 0 && !isWorkloadCertain) confirm.push({ kind: 'workload' });
  const vacated = released.filter((_, at) => steps[at]!.restsOnPods);
  if (vacated.length > 0) confirm.push(releaseRead(snapshot.cluster, vacated));

  if (changes.length > 0) writes.slices = [{ kind: 'slices', changes }];
  const actions = PHASES.flatMap((phase) => writes[phase] ?? []);
  const handsOver = released.length > 0 || changes.some(({ kind }) => kind !== 'create');
  const wakeAt = earliest([decision.wakeAt, ...steps.map((step) => step.wakeAt)]);
  return {
    rule,
    reason,
    verdict,
    confirm,
    actions,
    later,
    handsOver,
    createFailure,
    deadline,
    wakeAt,
  };
}

function release(slice: Slice, decision: RuleDecision, snapshot: Snapshot, policy: Policy): Step {
  const optedOut = decision.neverIdle?.includes(slice) || enforcesDeletion(snapshot.workload);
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
  if (!workload) return { writes: {}, confirm: [...confirm] };

  const verdict = decision.verdict && { ...decision.verdict, deadline, createFailure, missingPods };
  const movesState = verdict !== undefined && checks.some(({ state }) => state !== verdict.state);
  const metadata = metadataWrites(workload, decision, policy, movesState);
  const writes: Writes = {
    ...metadata.writes,
    disown: managesAssignment(workload) ? [{ kind: 'disown-assignment' }] : [],
    [movesState ? 'clear-for-verdict' : 'clear']: leftoversOf(workload, snapshot, decision, policy),
    announce: before,
    blame: failureReports(decision),
    verdict: movesState ? [{ kind: 'verdict', verdict }] : [],
    'follow-up': after,
  };
  const evidence = movesState ? (decision.evidence ?? []) : [];
  const isReworded =
    verdict && !movesState && withVerdict(workload, checks, verdict, now) !== workload;
  const condition = stageOf(workload) === 'deleted' ? undefined : repairConditionFor(workload);
  const reworded: Action | undefined = isReworded ? { kind: 'verdict', verdict } : undefined;
  return {
    writes,
    later: condition ? { kind: 'condition', condition } : (reworded ?? metadata.later),
    confirm: [...metadata.confirm, ...confirm, ...evidence],
  };
}

/** The finalizer and the annotations go in one write, whose place in the order depends on the change. */
function metadataWrites(
  workload: Workload,
  decision: Decision,
  policy: Policy,
  movesState: boolean,
): WorkloadWrites {
  const stored = storedReport(workload);
  const report = policy.reportAnnotations ? (decision.report ?? stored) : {};
  const finalizer = decision.finalizer ?? hasFinalizer(workload);
  const metadata: Action = { kind: 'metadata', finalizer, report };
  if (finalizer && !hasFinalizer(workload))
    return { writes: { 'add-finalizer': [metadata] }, confirm: [] };
  if (!finalizer && hasFinalizer(workload))
    return { writes: { metadata: [metadata] }, confirm: [{ kind: 'owned-slices' }] };
  if (sameReport(report, stored)) return { writes: {}, confirm: [] };
  return cannotWait(report, stored, decision.verdict, movesState)
    ? { writes: { metadata: [metadata] }, confirm: [] }
    : { writes: {}, later: metadata, confirm: [] };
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
