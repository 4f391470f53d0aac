import { setImmediate } from 'node:timers/promises';

/** Resolves once every promise that waits for nothing outside has settled. */
export const settle = () => setImmediate();

/** A `Clock` (src/kube/clock.ts) that moves only when the test says so. */
export class PausedClock {
  #now = Date.parse('2026-01-01T00:00:00Z');
  #timers = new Set();

  now() {
    return this.#now;
  }

  after(ms, callback) {
    const timer = { at: this.#now + Math.max(ms, 0), callback };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  /** How long each timer has left, soonest first. */
  get waits() {
    return [...this.#timers].map(({ at }) => at - this.#now).sort((a, b) => a - b);
  }

  /** As a laptop's sleep: the time of day moves on, and each timer has as long left as before. */
  suspend(ms) {
    this.#now += ms;
    for (const timer of this.#timers) timer.at += ms;
  }

  /** Fires timers in order, and lets the promises of each settle before the next. */
  async advance(ms) {
    const end = this.#now + ms;
    for (;;) {
      await settle();
      const [next] = [...this.#timers].sort((a, b) => a.at - b.at);
      if (!next || next.at > end) break;
      this.#timers.delete(next);
      this.#now = next.at;
      next.callback();
    }
    this.#now = end;
  }
}

/** `Promise.withResolvers`, which Node 20 lacks. */
export function deferred() {
  const handle = {};
  handle.promise = new Promise((resolve, reject) => Object.assign(handle, { resolve, reject }));
  return handle;
}
