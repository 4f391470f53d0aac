import { type Clock, sleep } from './clock.js';

/** The wait after a first failure, and the longest that it doubles to. */
export type Backoff = readonly [firstMs: number, longestMs: number];

const JITTER = 0.25;

/** Up to a quarter longer, so that requests that failed together do not retry together. */
export function jittered(clock: Clock, ms: number): number {
  return ms * (1 + JITTER * (clock.random?.() ?? 0));
}

/** The wait after the `failures`-th failure in a row. */
export function backoffMs(clock: Clock, failures: number, [firstMs, longestMs]: Backoff): number {
  return jittered(clock, Math.min(firstMs * 2 ** (failures - 1), longestMs));
}

/** Sends a request until it succeeds, `givesUp` holds for its error, or it fails after `signal`. */
export async function retrying<T>(
  { clock, backoff, signal }: { clock: Clock; backoff: Backoff; signal?: AbortSignal },
  request: () => Promise<T>,
  givesUp: (error: unknown, failures: number) => boolean,
): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await request();
    } catch (error) {
      if (signal?.aborted || givesUp(error, failures)) throw error;
      await sleep(clock, backoffMs(clock, failures, backoff), signal);
    }
  }
}
