import type { Workload } from '../../workload/workload.js';
import type { EvictionReport } from '../inspect/evictions.js';
import type { PodsReport } from '../inspect/pods.js';
import type { Decision, Shortage } from './explanation.js';
import type { PlannedWorkload, CommandSnapshot } from './plan.js';
import type { Queues } from './quota.js';

export type NextStepInput = PlannedWorkload & {
  workload: Workload;
  decision: Decision | null;
  queues: Queues;
  pods: PodsReport | null;
  shortages: Shortage[] | null;
  lastEviction: EvictionReport | null;
  snapshot: CommandSnapshot;
};

/** Why the job is in its state, what happens next, and who does it. */
export interface NextStep {
  summary: string;
  next: string;
  commands?: string[];
}
