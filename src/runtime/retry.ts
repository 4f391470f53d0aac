import { retrying } from '../kube/backoff.js';
import { systemClock } from '../kube/clock.js';
import { ApiError, ConnectionError, messageOf } from '../kube/errors.js';
import type { Log } from './log.js';

const PATIENCE_MS = 3000;

/** Sends a request again after the errors that may pass. */
export type Retry = <T>(request: () => Promise<T>) => Promise<T>;

/** Rides out a hiccup of the API server, but soon reports one that is really down. */
export function withRetry<T>(request: () => Promise<T>): Promise<T> {
  let giveUpAt: number | undefined;
  return retrying({ clock: systemClock, backoff: [25, 400] }, request, (error) => {
    giveUpAt ??= performance.now() + PATIENCE_MS;
    return !mayPass(error) || performance.now() >= giveUpAt;
  });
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
    const answer = await retrying(
      { clock: systemClock, backoff: [25, 2000], signal: this.stopping },
      () => (this.isAddressRight ? request() : withRetry(request)),
      (error, failures) => this.givesUp(error, failures),
    );
    this.isAddressRight = true;
    this.obstacle = undefined;
    return answer;
  };

  private givesUp(error: unknown, failures: number): boolean {
    this.isAddressRight ||= error instanceof ApiError;
    if (!mayPass(error) || !this.isAddressRight) return true;
    const code = error instanceof ApiError ? `it answered ${error.code}: ` : '';
    const cause = code + messageOf(error).replace(/\s+/g, ' ');
    this.obstacle = `waiting for the API server (${cause})`;
    if (Number.isInteger(Math.log2(failures)))
      this.log.warn({ cause, failures }, 'waiting for the API server');
    return false;
  }
}

function mayPass(error: unknown): boolean {
  return (
    error instanceof ConnectionError ||
    (error instanceof ApiError && (error.code >= 500 || error.code === 429))
  );
}
