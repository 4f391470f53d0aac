import { setMaxListeners } from 'node:events';
import PQueue from 'p-queue';
import { type Clock, sleep } from '../kube/clock.js';

const QUIET_MS = 250;
const LONGEST_WAIT_MS = 30_000;
const CONCURRENCY = 2;
const FLUSH_MS = 500;

/**
 * Work that nobody waits for. It runs when urgent work has paused, so that it does not compete for
 * the API server, and after `LONGEST_WAIT_MS` regardless.
 */
export class Background {
  private readonly tasks = new PQueue({ concurrency: CONCURRENCY });
  private readonly stopping = new AbortController();
  private quietAt = 0;

  constructor(private readonly clock: Clock) {
    setMaxListeners(0, this.stopping.signal);
  }

  get backlog(): number {
    return this.tasks.size;
  }

  /** Aborts when the stop begins. */
  get signal(): AbortSignal {
    return this.stopping.signal;
  }

  /** Call on each piece of urgent work. */
  holdOff(): void {
    this.quietAt = this.clock.now() + QUIET_MS;
  }

  /** `task` must not reject. */
  submit(task: () => Promise<void>): void {
    const latest = this.clock.now() + LONGEST_WAIT_MS;
    const remaining = (): number => Math.min(this.quietAt, latest) - this.clock.now();
    void this.tasks.add(async () => {
      while (!this.signal.aborted && remaining() > 0)
        await sleep(this.clock, remaining(), this.signal);
      await task();
    });
  }

  /** Gives the backlog a moment to run, and drops the rest. */
  async stop(): Promise<void> {
    this.stopping.abort();
    const flushed = new AbortController();
    void this.tasks.onIdle().then(() => flushed.abort());
    await sleep(this.clock, FLUSH_MS, flushed.signal);
    this.tasks.pause();
    this.tasks.clear();
  }
}
