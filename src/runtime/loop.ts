import { type Backoff, backoffMs } from '../kube/backoff.js';
import { type Clock, sleep, systemClock } from '../kube/clock.js';
import { messageOf } from '../kube/errors.js';
import type { Log } from './log.js';

const BACKOFF: Backoff = [100, 2000];
/** Steps that follow each other more closely than this are getting nowhere, if there are many. */
const SHORTEST_REST_MS = 50;
const MOST_STEPS_WITHOUT_REST = 6;
/** Shorter than the time between renewals of the Lease, so that a loop can find rest again. */
const FORCED_REST: Backoff = [100, 1000];

/**
 * Runs one step again and again, never two at once. The step resolves to the milliseconds until it
 * is next due. One that fails is logged and tried again soon. One that keeps being due at once,
 * as in a fight with another writer, is logged and slowed down.
 */
export class Loop {
  private running?: Promise<void>;
  private readonly stopping = new AbortController();
  private failingSince?: number;
  private waking = new AbortController();

  /** `purpose` completes "cannot ..." in the log. */
  constructor(
    private readonly purpose: string,
    private readonly step: () => Promise<number>,
    private readonly log: Log,
    private readonly clock: Clock = systemClock,
  ) {}

  /** For how long every step has failed or been due again at once. */
  get failingForMs(): number {
    return this.clock.now() - (this.failingSince ?? this.clock.now());
  }

  start(): void {
    this.running = this.run();
  }

  /** Runs the step now, or right after the one under way. */
  wake(): void {
    this.waking.abort();
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    this.wake();
    await this.running;
  }

  private async run(): Promise<void> {
    const { clock } = this;
    let failures = 0;
    let stepsWithoutRest = 0;
    while (!this.stopping.signal.aborted) {
      const { signal } = (this.waking = new AbortController());
      let waitMs: number;
      try {
        waitMs = await this.step();
        failures = 0;
      } catch (error) {
        waitMs = backoffMs(clock, ++failures, BACKOFF);
        this.report(messageOf(error), failures);
      }
      const endedAt = clock.now();
      if (failures === 0 && waitMs >= SHORTEST_REST_MS) this.failingSince = undefined;
      await sleep(clock, waitMs, signal);
      stepsWithoutRest = clock.now() - endedAt >= SHORTEST_REST_MS ? 0 : stepsWithoutRest + 1;
      const excess = stepsWithoutRest - MOST_STEPS_WITHOUT_REST;
      if (excess <= 0) continue;
      if (failures === 0) this.report('it keeps changing, or its writes keep conflicting', excess);
      await sleep(clock, backoffMs(clock, excess, FORCED_REST), this.stopping.signal);
    }
  }

  private report(cause: string, failures: number): void {
    this.failingSince ??= this.clock.now();
    // A long outage gets a line at the 1st, 2nd, 4th, 8th... failure.
    if (!this.stopping.signal.aborted && Number.isInteger(Math.log2(failures)))
      this.log.warn({ cause, failures }, `cannot ${this.purpose}`);
  }
}
