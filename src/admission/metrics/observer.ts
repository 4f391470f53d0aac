import type { QueueObserver } from '../../runtime/work-queue.js';
import type { Workload } from '../../workload/workload.js';
import type { LiftCause } from '../decide/hardware/plan.js';
import type { SliceChange, Verdict } from '../decide/plan.js';

export type Problem =
  | 'conflict'
  | 'api-error'
  | 'internal-error'
  | 'create-refused'
  | 'event-dropped'
  | 'history-refused'
  | 'quarantine-limit'
  | 'quarantine-refused';

/** What the controller has done, for metrics. Each hook is called after the write was stored. */
export interface ControllerObserver {
  queue?: QueueObserver;
  /** The check changed state. `workload` is as it was before. */
  onVerdict?(verdict: Verdict, workload: Workload): void;
  /** A repair began, reached a step, or ended. `seconds` counts from its start. */
  onRepair?(
    event: { step: string; seconds: number } | { outcome: 'repaired' | 'evicted'; seconds: number },
  ): void;
  onDeadHostPodRemoved?(): void;
  onSliceChange?(change: SliceChange): void;
  /** One Node was tainted, or had its quarantine taken off. */
  onQuarantine?(change: 'tainted' | 'suspected' | LiftCause): void;
  onProblem?(problem: Problem): void;
}
