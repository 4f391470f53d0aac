import { setMaxListeners } from 'node:events';
import type { KubeConfig } from '@kubernetes/client-node';
import { type Clock, sleep, systemClock } from './clock.js';
import { Credentials, type Identity } from './credentials.js';
import { ApiError, ConnectionError, FencedError, type Status } from './errors.js';
import { type Answer, type Call, exchange, StaleConnectionError } from './exchange.js';
import { RateLimit } from './rate-limit.js';

export type { Call };

export interface TransportOptions {
  /** For the whole of one request. */
  timeoutMs?: number;
  qps?: number;
  burst?: number;
  clock?: Clock;
  /** Hears of every attempt. `code` is 0 when no answer came. */
  onRequest?: (attempt: {
    method: string;
    resource: string;
    code: number;
    seconds: number;
  }) => void;
}

const DEFAULT_TIMEOUT_MS = 30_000;
const MOST_THROTTLED_ATTEMPTS = 5;
const LONGEST_RETRY_AFTER_S = 60;

/** HTTP to the API server: kept-alive connections, deadlines, 429 and renewed credentials. */
export class Transport {
  readonly server: string;
  private readonly clock: Clock;
  private readonly timeoutMs: number;
  private readonly credentials: Credentials;
  private readonly limit?: RateLimit;
  private readonly closing = new AbortController();

  constructor(
    config: KubeConfig,
    private readonly options: TransportOptions = {},
  ) {
    this.server = config.getCurrentCluster()!.server.replace(/\/+$/, '');
    this.clock = options.clock ?? systemClock;
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.credentials = new Credentials(config, this.clock, this.timeoutMs);
    const { qps, burst } = options;
    if (qps && qps > 0)
      this.limit = new RateLimit(qps, burst && burst > 0 ? burst : Math.ceil(qps), this.clock);
    setMaxListeners(0, this.closing.signal);
  }

  /** Resolves to the body of a 2xx answer. Resends no write that the server may have run. */
  async send(call: Call): Promise<string> {
    let renewed = false;
    for (let attempt = 1; ; attempt++) {
      if (this.limit && !call.stream) await this.limit.take(this.closing.signal);
      const identity = await this.credentials.get();
      const answer = await this.attempt(call, identity).catch((error: unknown) => {
        if (call.method !== 'GET' || !(error instanceof StaleConnectionError)) throw error;
        return this.attempt(call, identity);
      });
      if (answer.code < 300) return answer.text;
      if (answer.code === 401 && !renewed) {
        renewed = true;
        this.credentials.invalidate(identity);
      } else if (answer.code === 429 && attempt < MOST_THROTTLED_ATTEMPTS) {
        const seconds = Number(answer.retryAfter ?? NaN);
        const waitMs = Math.min(seconds >= 0 ? seconds : 1, LONGEST_RETRY_AFTER_S) * 1000;
        await sleep(this.clock, waitMs, call.stream?.signal ?? this.closing.signal);
      } else {
        throw new ApiError(answer.code, statusIn(answer));
      }
    }
  }

  close(): void {
    this.closing.abort();
    this.credentials.close();
  }

  private async attempt(call: Call, identity: Identity): Promise<Answer> {
    const { server, timeoutMs } = this;
    const closing = this.closing.signal;
    if (closing.aborted) throw new ConnectionError('the client is closed');
    if (call.maySend?.() === false) throw new FencedError();
    const startedAt = performance.now();
    let code = 0;
    try {
      const answer = await exchange(call, { server, identity, timeoutMs, closing });
      code = answer.code;
      return answer;
    } catch (error) {
      // Whatever broke this connection has likely broken the idle ones, each good for a timeout.
      if (error instanceof ConnectionError && !call.stream?.signal.aborted)
        this.credentials.closeIdleConnections();
      throw error;
    } finally {
      this.options.onRequest?.({
        method: call.stream ? 'WATCH' : call.method,
        resource: call.resource ?? 'other',
        code,
        seconds: (performance.now() - startedAt) / 1000,
      });
    }
  }
}

/** Proxies, and the server itself for an unknown path, answer with something other than a Status. */
function statusIn({ code, text }: Answer): Status {
  try {
    const status = JSON.parse(text) as Status;
    if (typeof status.message === 'string') return status;
  } catch {
    // The text itself is all that there is to tell.
  }
  return { message: text.trim().slice(0, 200) || `HTTP ${code}` };
}
