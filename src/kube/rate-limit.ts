import { type Clock, sleep } from './clock.js';

/** A token bucket: `burst` requests at once, then `qps` a second, in order of arrival. */
export class RateLimit {
  private tokens: number;
  private filledAt: number;

  constructor(
    private readonly qps: number,
    private readonly burst: number,
    private readonly clock: Clock,
  ) {
    this.tokens = burst;
    this.filledAt = clock.now();
  }

  async take(signal?: AbortSignal): Promise<void> {
    const now = this.clock.now();
    const earned = (Math.max(0, now - this.filledAt) * this.qps) / 1000;
    this.tokens = Math.min(this.burst, this.tokens + earned) - 1;
    this.filledAt = now;
    if (this.tokens < 0) await sleep(this.clock, (-this.tokens * 1000) / this.qps, signal);
  }
}
