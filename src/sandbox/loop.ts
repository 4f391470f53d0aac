import type { Cache } from '../kube/cache.js';
import { hasCode } from '../kube/errors.js';
import type { KubeObject } from '../kube/types.js';

const RETRY_MS = 100;

/** Runs a stand-in's step for each key that is woken, one run per key at a time, until it succeeds. */
export class Loop {
  /** The last error that was no mere race, for a failed wait to show. */
  lastError?: unknown;
  private readonly running = new Map<string, Promise<void>>();
  private readonly woken = new Set<string>();
  private readonly timers = new Map<string, NodeJS.Timeout>();
  private active = false;

  constructor(private readonly step: (key: string) => Promise<void>) {}

  /** Keys that were woken before this wait for it, so that no step sees half-filled caches. */
  start(): void {
    this.active = true;
    for (const key of [...this.woken]) this.wake(key);
  }

  wake(key: string): void {
    this.woken.add(key);
    if (this.active && !this.running.has(key)) this.running.set(key, this.drain(key));
  }

  wakeAfter(key: string, ms: number): void {
    clearTimeout(this.timers.get(key));
    const timer = setTimeout(() => {
      this.timers.delete(key);
      this.wake(key);
    }, ms);
    this.timers.set(key, timer.unref());
  }

  async stop(): Promise<void> {
    this.active = false;
    await Promise.all(this.running.values());
    for (const timer of this.timers.values()) clearTimeout(timer);
  }

  private async drain(key: string): Promise<void> {
    // Let the cache finish telling its listeners.
    await Promise.resolve();
    while (this.active && this.woken.delete(key)) {
      await this.step(key).catch((error: unknown) => {
        if (!hasCode(error, 404, 409)) this.lastError = error;
        this.wakeAfter(key, RETRY_MS);
      });
    }
    this.running.delete(key);
  }
}

/** Stores what `change` does to a copy, unless the object has changed since it was read. */
export function edit<T extends KubeObject>(
  cache: Cache<T>,
  object: T,
  change: (draft: T) => void,
  subresource?: 'status',
): Promise<T> {
  const draft = structuredClone(object);
  change(draft);
  // The round trip drops what was set to undefined, which would otherwise count as a change.
  return cache.patch(object, JSON.parse(JSON.stringify(draft)) as T, subresource);
}
