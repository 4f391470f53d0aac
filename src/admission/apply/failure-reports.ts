import { isQuarantineOn } from '../../config/policy.js';
import { sleep } from '../../kube/clock.js';
import { keyOf, type KubeObject } from '../../kube/types.js';
import { isReady, isTerminating, phaseOf } from '../../slice/phase.js';
import type { Slice } from '../../slice/slice.js';
import type { Context } from '../context.js';
import type { Incident } from '../decide/hardware/blame.js';
import { dueAfter } from '../decide/hardware/due.js';
import { isExcused } from '../decide/hardware/history.js';

/** A taint that is stored before the Retry steers the next assignment, which is worth this wait. */
const LONGEST_WAIT_MS = 2000;

export function recordsFailures(context: Pick<Context, 'historyNamespace' | 'policy'>): boolean {
  return context.historyNamespace !== undefined || isQuarantineOn(context.policy);
}

/** Appends failed Slices to the history, on which the hardware reconciler then acts. */
export class FailureReports {
  private readonly waits = new Set<AbortController>();
  /** Set once a wait has run out, so that writes that hang hold up one verdict and not each. */
  private isStalled = false;

  constructor(private readonly context: Context) {}

  /** Resolves when the taints that these failures earn are stored, or after `LONGEST_WAIT_MS`. */
  async recordFailures(
    slices: Slice[],
    when: 'forming' | 'running',
    workload?: KubeObject,
  ): Promise<void> {
    const { policy, history, clock } = this.context;
    if (!recordsFailures(this.context)) return;
    const incidents = slices
      .map((slice): Incident => {
        const stage = history.hasBeenReady(slice) ? 'running' : when;
        return { slice, when: stage, workload: workload && keyOf(workload.metadata) };
      })
      .filter((incident) => !history.isReported(incident.slice) && blamesHardware(incident));
    if (incidents.length === 0) return;
    history.record(incidents);

    const { current } = history;
    const fresh = current.failures.slice(-incidents.length).filter((one) => !isExcused(one));
    if (this.isStalled || !fresh.some((one) => dueAfter(one, current, policy).length > 0)) return;
    const wait = new AbortController();
    this.waits.add(wait);
    await sleep(clock, LONGEST_WAIT_MS, wait.signal);
    if (this.waits.delete(wait)) this.isStalled = true;
  }

  /** Call it when deciding, and call what it returns once that decision's taints are stored. */
  acknowledge(): () => void {
    const waits = [...this.waits];
    return () => {
      this.isStalled = false;
      for (const wait of waits) if (this.waits.delete(wait)) wait.abort();
    };
  }
}

/** Unknown health says nothing against the hardware, nor does a formed Slice that is degraded or deleted. */
function blamesHardware({ slice, when }: Incident): boolean {
  if (phaseOf(slice) === 'unknown') return false;
  return when !== 'running' || (!isReady(slice) && !isTerminating(slice));
}
