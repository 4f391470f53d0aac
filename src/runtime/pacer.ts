import type { Clock } from '../kube/clock.js';

/** A key may use one part in this many of the time, and this much at a stretch. */
const SHARE = 12;
const BURST_MS = 60;

/**
 * Bounds the CPU that one key can use. Each event of a wide Workload calls for a decision that
 * costs as much as the Workload is wide, so unpaced they would cost the square of its width, and
 * starve the other keys. A key that has used its share waits, and its events pile up into one.
 */
export class Pacer {
  /** When each key will have paid for the time that it has used. */
  private readonly paidUpAt = new Map<string, number>();
  private sweptAt = 0;

  constructor(private readonly clock: Pick<Clock, 'now'>) {}

  /** When the key may run again. Undefined if it may now. */
  pausedUntil(key: string): number | undefined {
    const at = (this.paidUpAt.get(key) ?? 0) - BURST_MS * SHARE;
    return at > this.clock.now() ? at : undefined;
  }

  /** Runs synchronous work, and charges its time to the key. */
  charge<T>(key: string, work: () => T): T {
    const start = this.clock.now();
    const result = work();
    // One stall of the whole process must not pause the key for long.
    const usedMs = Math.min(this.clock.now() - start, 2 * BURST_MS);
    if (usedMs > 0)
      this.paidUpAt.set(key, Math.max(this.paidUpAt.get(key) ?? 0, start) + usedMs * SHARE);
    if (Math.abs(start - this.sweptAt) > 1000) this.sweep(start);
    return result;
  }

  /** It also forgets debts that only a step back of the clock can have made so large. */
  private sweep(now: number): void {
    this.sweptAt = now;
    for (const [key, at] of this.paidUpAt)
      if (at <= now || at > now + 20 * BURST_MS * SHARE) this.paidUpAt.delete(key);
  }
}
