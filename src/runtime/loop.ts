import { backoff, type Clock, sleep, systemClock } from '../kube/clock.js';
import { messageOf } from '../kube/errors.js';
import type { Log } from './log.js';

const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 2000;

/**
 * Runs one step again and again, never two at once. The step resolves to the milliseconds until it
 * is next due. One that fails is logged and tried again soon.
 */
export class Loop {
  private running?: Promise<void>;
  private stopped = false;
  private waking = new AbortController();

  /** `purpose` completes "cannot ..." in the log. */
  constructor(
    private readonly purpose: string,
    private readonly step: () => Promise<number>,
    private readonly log: Log,
    private readonly clock: Clock = systemClock,
  ) {}

  start(): void {
    this.running = this.run();
  }

  /** Runs the step now, or right after the one under way. */
  wake(): void {
    this.waking.abort();
  }

  async stop(): Promise<void> {
    this.stopped = true;
    this.wake();
    await this.running;
  }

  private async run(): Promise<void> {
    let failures = 0;
    while (!this.stopped) {
      const { signal } = (this.waking = new AbortController());
      let waitMs: number;
      try {
        waitMs = await this.step();
        failures = 0;
      } catch (error) {
        waitMs = backoff(++failures, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS);
        // A long outage gets a line at the 1st, 2nd, 4th, 8th... failure.
        if (!this.stopped && Number.isInteger(Math.log2(failures)))
          this.log.warn({ cause: messageOf(error), failures }, `cannot ${this.purpose}`);
      }
      await sleep(this.clock, waitMs, signal);
    }
  }
}
