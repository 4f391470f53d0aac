import { backoff, sleep, systemClock } from '../kube/clock.js';
import { ApiError, ConnectionError } from '../kube/errors.js';

const PATIENCE_MS = 3000;

/** For start-up: rides out a hiccup of the API server, but soon reports one that is really down. */
export async function withRetry<T>(request: () => Promise<T>): Promise<T> {
  let giveUpAt: number | undefined;
  for (let failures = 1; ; failures++) {
    try {
      return await request();
    } catch (error) {
      const mayPass =
        error instanceof ConnectionError ||
        (error instanceof ApiError && (error.code >= 500 || error.code === 429));
      giveUpAt ??= performance.now() + PATIENCE_MS;
      if (!mayPass || performance.now() >= giveUpAt) throw error;
      await sleep(systemClock, backoff(failures, 25, 400));
    }
  }
}
