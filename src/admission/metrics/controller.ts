import type { Instruments } from '../../runtime/instruments.js';
import { isIdle } from '../../slice/ownership.js';
import type { Slice } from '../../slice/slice.js';
import { isAdmitted, reservedAt } from '../../workload/lifecycle.js';
import type { CheckState } from '../../workload/workload.js';
import type { FailureReason, NewSlice, SliceChange } from '../decide/plan.js';
import { REPAIR_STEPS } from '../decide/replicas/record.js';
import type { ControllerObserver, Problem } from './observer.js';

// Names that begin `tpu_ac_` are those of Google's controller, and so have no unit or `_total`.

export const LIFE_CYCLE_SECONDS = [1, 2, 5, 10, 20, 30, 45, 60, 90, 120, 300, 600, 1800, 3600];
export const CHECK_STATES: CheckState[] = ['Pending', 'Ready', 'Retry', 'Rejected'];

const FAILURE_REASONS: FailureReason[] = [
  'ConfigurationFailure',
  'Deletion',
  'FormationTimeout',
  'ReplicaSplit',
  'RuntimeFailure',
];
const PROBLEM_LABELS: Record<Problem, string> = {
  'api-error': 'API_SERVER_ERROR',
  conflict: 'WRITE_CONFLICT',
  'internal-error': 'INTERNAL_ERROR',
  'create-refused': 'CREATE_REFUSED',
  'event-dropped': 'EVENT_DROPPED',
  'history-refused': 'HISTORY_REFUSED',
  'quarantine-limit': 'QUARANTINE_LIMIT',
  'quarantine-refused': 'QUARANTINE_REFUSED',
};

type IsReusable = (slice: NewSlice | Slice) => boolean;

/** Counts what the controller does. */
export function controllerMetrics(
  instruments: Instruments,
  isReusable: IsReusable,
): ControllerObserver {
  const problems = instruments.counter('tpu_ac_problem', 'Operational problems.', {
    problem: Object.values(PROBLEM_LABELS),
  });
  const quarantines = instruments.counter(
    'slicegate_quarantine_changes_total',
    'Nodes that were tainted, or whose quarantine ended.',
    {
      change: [
        'tainted',
        'suspected',
        'expired',
        'removed-by-hand',
        'option-off',
        'formed',
        'inconclusive',
        'fleet-wide',
        'cleared',
      ],
    },
  );
  const removedPods = instruments.counter(
    'slicegate_dead_host_pods_removed_total',
    'Terminating pods that were forced off a dead host.',
  );
  return {
    onDeadHostPodRemoved: () => removedPods.inc(),
    onVerdict: verdictMetrics(instruments),
    onRepair: repairMetrics(instruments),
    onSliceChange: sliceMetrics(instruments, isReusable),
    onProblem: (problem) => problems.inc({ problem: PROBLEM_LABELS[problem] }),
    onQuarantine: (change) => quarantines.inc({ change }),
  };
}

function verdictMetrics(instruments: Instruments): ControllerObserver['onVerdict'] {
  const verdicts = instruments.counter('tpu_ac_workload_processed', "Changes of a check's state.", {
    target_state: CHECK_STATES,
  });
  const failures = instruments.counter(
    'slicegate_workload_failures_total',
    'Retry and Rejected verdicts, by the reason of the TPUSliceFailure condition.',
    { reason: FAILURE_REASONS },
  );
  const admission = instruments.histogram(
    'tpu_ac_admission_time',
    'Seconds from the reservation of quota to Ready.',
    LIFE_CYCLE_SECONDS,
  );
  return (verdict, workload) => {
    verdicts.inc({ target_state: verdict.state });
    if ('failure' in verdict) failures.inc({ reason: verdict.failure });
    if (verdict.state === 'Ready' && !isAdmitted(workload))
      admission.observe(secondsSince(reservedAt(workload)));
  };
}

function repairMetrics(instruments: Instruments): ControllerObserver['onRepair'] {
  const steps = instruments.counter('slicegate_repair_steps_total', 'Steps that repairs began.', {
    step: Object.keys(REPAIR_STEPS),
  });
  const outcomes = instruments.counter('slicegate_repairs_total', 'Repairs that ended.', {
    outcome: ['repaired', 'evicted'],
  });
  const duration = instruments.histogram(
    'slicegate_repair_duration_seconds',
    'From the start of a repair to its end.',
    LIFE_CYCLE_SECONDS,
    ['outcome'],
  );
  return (event) => {
    if ('step' in event) return steps.inc({ step: event.step });
    outcomes.inc({ outcome: event.outcome });
    duration.observe({ outcome: event.outcome }, event.seconds);
  };
}

function sliceMetrics(
  instruments: Instruments,
  isReusable: IsReusable,
): (change: SliceChange) => void {
  const created = instruments.counter('tpu_ac_slices_created', 'Slices created.', {
    is_reusable: ['false', 'true'],
  });
  const deleted = instruments.counter('tpu_ac_slices_deleted', 'Slices deleted, for any cause.');
  const collected = instruments.counter(
    'tpu_ac_slices_gc',
    'Idle Slices deleted because they expired or failed, or reuse is off.',
  );
  const displaced = instruments.counter(
    'tpu_ac_slices_conflict',
    'Slices deleted because another Slice needs their nodes.',
  );
  const reused = instruments.counter('tpu_ac_slices_reused', 'Idle Slices claimed by a Workload.');
  return (change) => {
    if (change.kind === 'create') created.inc({ is_reusable: String(isReusable(change.manifest)) });
    if (change.kind === 'claim' && isIdle(change.slice)) reused.inc();
    if (change.kind !== 'delete') return;
    deleted.inc();
    if (change.cause === 'in-the-way') displaced.inc();
    else if (isIdle(change.slice)) collected.inc();
  };
}

/** Never negative, though the server's clock may be ahead of ours. */
export function secondsSince(serverTime: number): number {
  return Math.max(0, Date.now() - serverTime) / 1000;
}
