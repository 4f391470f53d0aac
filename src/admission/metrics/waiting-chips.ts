import type { Clock } from '../../kube/clock.js';
import type { Store } from '../../kube/store.js';
import { keyOf } from '../../kube/types.js';
import type { Workload } from '../../workload/workload.js';

/** Integrates waiting chips over time, change by change, so a wait between two scrapes counts too. */
export class WaitingChips {
  /** The chips that wait now. */
  total = 0;
  private readonly byWorkload = new Map<string, number>();
  private chipSeconds = 0;
  private accruedAt = 0;

  constructor(
    workloads: Store<Workload>,
    private readonly chipsOf: (workload: Workload) => number,
    private readonly clock: Pick<Clock, 'now'>,
  ) {
    workloads.onChange((before, after) => this.count(keyOf((after ?? before)!.metadata), after));
  }

  /** For when `chipsOf` may answer differently for these Workloads, though none has changed. */
  recount(workloads: Workload[]): void {
    for (const workload of workloads) this.count(keyOf(workload.metadata), workload);
  }

  /** The chip-seconds since the last call. */
  take(): number {
    this.accrue();
    const taken = this.chipSeconds;
    this.chipSeconds = 0;
    return taken;
  }

  private count(key: string, workload: Workload | undefined): void {
    this.accrue();
    const chips = workload ? this.chipsOf(workload) : 0;
    this.total += chips - (this.byWorkload.get(key) ?? 0);
    if (chips > 0) this.byWorkload.set(key, chips);
    else this.byWorkload.delete(key);
  }

  private accrue(): void {
    const now = this.clock.now();
    this.chipSeconds += (this.total * Math.max(0, now - this.accruedAt)) / 1000;
    this.accruedAt = now;
  }
}
