import PQueue from 'p-queue';
import { type Backoff, backoffMs } from '../kube/backoff.js';
import type { Clock } from '../kube/clock.js';

export interface QueueObserver {
  onAdd?(): void;
  /** A reconcile begins for a key that waited this long. */
  onStart?(waitedSeconds: number): void;
  onFinish?(seconds: number, outcome: 'done' | 'retry'): void;
}

export interface WorkQueueOptions {
  /** One reconcile. It resolves to when the key must run again, if ever; a rejection backs the key off. */
  work(key: string): Promise<number | undefined>;
  onError(key: string, error: unknown, failures: number): void;
  concurrency: number;
  clock: Clock;
  observer?: QueueObserver;
}

interface Request {
  priority: number;
  since: number;
  waiters: (() => void)[];
}

const BACKOFF: Backoff = [5, 10_000];

/**
 * A queue of keys. A key waits at most once, however often it is added, and never runs twice at
 * the same time: one that is added during its reconcile runs again afterwards.
 */
export class WorkQueue {
  private readonly workers: PQueue;
  private readonly requested = new Map<string, Request>();
  private readonly running = new Set<string>();
  private readonly failures = new Map<string, number>();
  private readonly timers = new Map<string, () => void>();
  private stopped = false;

  constructor(private readonly options: WorkQueueOptions) {
    this.workers = new PQueue({ concurrency: options.concurrency });
  }

  /** Keys that wait for a reconcile. */
  get depth(): number {
    return this.requested.size;
  }

  /** Higher priorities run first, and equal ones in order of arrival. */
  add(key: string, priority = 0): void {
    if (this.stopped) return;
    const request = this.requested.get(key);
    if (!request) {
      this.requested.set(key, { priority, since: this.options.clock.now(), waiters: [] });
      this.options.observer?.onAdd?.();
      if (!this.running.has(key)) this.schedule(key);
    } else if (priority > request.priority) {
      request.priority = priority;
      // The earlier slot stays in the queue, and finds nothing to do when its turn comes.
      if (!this.running.has(key)) this.schedule(key);
    }
  }

  /** Adds the key, and resolves when that reconcile is over, however it went. */
  run(key: string, priority = 0): Promise<void> {
    this.add(key, priority);
    const request = this.requested.get(key);
    return request ? new Promise((resolve) => request.waiters.push(resolve)) : Promise.resolve();
  }

  /** Drops waiting keys and timers, and resolves when the reconciles in flight are over. */
  async stop(): Promise<void> {
    this.stopped = true;
    for (const cancel of this.timers.values()) cancel();
    for (const { waiters } of this.requested.values()) for (const resolve of waiters) resolve();
    this.requested.clear();
    await this.workers.onIdle();
  }

  private schedule(key: string): void {
    const request = this.requested.get(key)!;
    void this.workers.add(
      async () => {
        // Whoever added the key may be halfway through changing a cache. Waiting a turn also lets
        // all the events that have arrived share one reconcile, and lets timers and servers run.
        await this.options.clock.nextTurn?.();
        if (this.requested.get(key) === request) await this.reconcile(key, request);
      },
      { priority: request.priority },
    );
  }

  private async reconcile(key: string, request: Request): Promise<void> {
    const { clock, observer } = this.options;
    const startedAt = clock.now();
    this.requested.delete(key);
    this.running.add(key);
    this.wakeAt(key, undefined);
    observer?.onStart?.((startedAt - request.since) / 1000);
    try {
      this.wakeAt(key, await this.options.work(key));
      this.failures.delete(key);
    } catch (error) {
      const failures = (this.failures.get(key) ?? 0) + 1;
      this.failures.set(key, failures);
      // Urgent work that failed is still urgent.
      const waitMs = backoffMs(clock, failures, BACKOFF);
      this.wakeAt(key, clock.now() + waitMs, Math.max(request.priority, 0));
      this.options.onError(key, error, failures);
    }
    this.running.delete(key);
    observer?.onFinish?.(
      (clock.now() - startedAt) / 1000,
      this.failures.has(key) ? 'retry' : 'done',
    );
    for (const resolve of request.waiters) resolve();
    if (this.requested.has(key)) this.schedule(key);
  }

  private wakeAt(key: string, at: number | undefined, priority = 0): void {
    const { clock } = this.options;
    this.timers.get(key)?.();
    this.timers.delete(key);
    if (at !== undefined && !this.stopped)
      this.timers.set(
        key,
        clock.after(at - clock.now(), () => this.add(key, priority)),
      );
  }
}
