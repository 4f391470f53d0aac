import { backoff, jittered, sleep, systemClock } from '../kube/clock.js';
import { ApiError, ConnectionError, messageOf } from '../kube/errors.js';
import type { Log } from './log.js';

const PATIENCE_MS = 3000;
const LONGEST_START_BACKOFF_MS = 2000;

/** Sends a request again after the errors that may pass. */
export type Retry = <T>(request: () => Promise<T>) => Promise<T>;

/** Rides out a hiccup of the API server, but soon reports one that is really down. */
export async function withRetry<T>(request: () => Promise<T>): Promise<T> {
  let giveUpAt: number | undefined;
  for (let failures = 1; ; failures++) {
    try {
      return await request();
    } catch (error) {
      giveUpAt ??= performance.now() + PATIENCE_MS;
      if (!mayPass(error) || performance.now() >= giveUpAt) throw error;
      await sleep(systemClock, jittered(systemClock, backoff(failures, 25, 400)));
    }
  }
}

/**
 * Retries the requests of start-up for as long as the API server is unwell. A server that has never
 * answered is reported within seconds instead, since its address is more likely wrong.
 */
export class StartUpRetry {
  /** What start-up is waiting for, if a request is failing now. */
  obstacle?: string;

  constructor(
    private readonly log: Log,
    private readonly stopping: AbortSignal,
    private isAddressRight: boolean,
  ) {}

  readonly retry: Retry = async (request) => {
    for (let failures = 1; ; failures++) {
      try {
        const answer = await (this.isAddressRight ? request() : withRetry(request));
        this.isAddressRight = true;
        this.obstacle = undefined;
        return answer;
      } catch (error) {
        this.isAddressRight ||= error instanceof ApiError;
        if (!mayPass(error) || !this.isAddressRight || this.stopping.aborted) throw error;
        const code = error instanceof ApiError ? `it answered ${error.code}: ` : '';
        const cause = code + messageOf(error).replace(/\s+/g, ' ');
        this.obstacle = `waiting for the API server (${cause})`;
        if (Number.isInteger(Math.log2(failures)))
          this.log.warn({ cause, failures }, 'waiting for the API server');
        const waitMs = jittered(systemClock, backoff(failures, 25, LONGEST_START_BACKOFF_MS));
        await sleep(systemClock, waitMs, this.stopping);
      }
    }
  };
}

function mayPass(error: unknown): boolean {
  return (
    error instanceof ConnectionError ||
    (error instanceof ApiError && (error.code >= 500 || error.code === 429))
  );
}
