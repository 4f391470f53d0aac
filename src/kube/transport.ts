import { setMaxListeners } from 'node:events';
import type { KubeConfig } from '@kubernetes/client-node';
import { jittered } from './backoff.js';
import { type Clock, sleep, systemClock } from './clock.js';
import { Credentials, type Identity } from './credentials.js';
import { ApiError, ConnectionError, FencedError, type Status } from './errors.js';
import { type Answer, type Call, exchange, StaleConnectionError } from './exchange.js';
import { RateLimit } from './rate-limit.js';
import { ReadLimit } from './read-limit.js';

export type { Call };

export interface TransportOptions {
  /** For the whole of one request. */
  timeoutMs?: number;
  /** For a credential plugin, which may have to start an interpreter and call a cloud. */
  pluginTimeoutMs?: number;
  /** How long a connection is kept without use. */
  idleMs?: number;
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
const DEFAULT_PLUGIN_TIMEOUT_MS = 60_000;
const CLOSED = 'the client is closed';
const MOST_THROTTLED_ATTEMPTS = 5;
const LONGEST_RETRY_AFTER_S = 60;

/** HTTP to the API server: kept-alive connections, deadlines, 429 and renewed credentials. */
export class Transport {
  readonly server: string;
  private readonly proxy?: string;
  private readonly clock: Clock;
  private readonly timeoutMs: number;
  private readonly credentials: Credentials;
  private readonly limit?: RateLimit;
  private readonly reads = new ReadLimit();
  private readonly closing = sharedAbortController();
  /** Cancels the calls made so far, other than watches. */
  private requests = sharedAbortController();

  constructor(
    config: KubeConfig,
    private readonly options: TransportOptions = {},
  ) {
    const { server, proxyUrl } = config.getCurrentCluster()!;
    this.server = server.replace(/\/+$/, '');
    this.proxy = proxyUrl && new URL(proxyUrl).host;
    this.clock = options.clock ?? systemClock;
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.credentials = new Credentials(
      config,
      this.clock,
      options.pluginTimeoutMs ?? DEFAULT_PLUGIN_TIMEOUT_MS,
      options.idleMs,
    );
    const { qps, burst } = options;
    if (qps && qps > 0)
      this.limit = new RateLimit(qps, burst && burst > 0 ? burst : Math.ceil(qps), this.clock);
  }

  /** Resolves to the body of a 2xx answer. Resends no write that the server may have run. */
  send(call: Call): Promise<string> {
    const { signal } = call.stream ? this.closing : this.requests;
    const send = (): Promise<string> => this.sendWithRetries(call, signal);
    return call.method === 'GET' && isLimited(call) ? this.reads.run(send) : send();
  }

  /** Fails every call that is waiting or in flight, other than watches. Later calls are sent. */
  cancelRequests(reason: string): void {
    if (this.closing.signal.aborted) return;
    this.requests.abort(reason);
    this.requests = sharedAbortController();
  }

  close(): void {
    this.closing.abort(CLOSED);
    this.requests.abort(CLOSED);
    this.credentials.close();
  }

  private async sendWithRetries(call: Call, cancelled: AbortSignal): Promise<string> {
    let renewed = false;
    for (let attempt = 1; ; attempt++) {
      if (this.limit && isLimited(call)) await this.limit.take(cancelled);
      const identity = await this.credentials.get();
      const answer = await this.attempt(call, identity, cancelled).catch((error: unknown) => {
        if (call.method !== 'GET' || !(error instanceof StaleConnectionError)) throw error;
        return this.attempt(call, identity, cancelled);
      });
      if (answer.code < 300) return answer.text;
      if (answer.code === 401 && !renewed) {
        renewed = true;
        this.credentials.invalidate(identity);
      } else if (answer.code === 429 && attempt < MOST_THROTTLED_ATTEMPTS) {
        const seconds = Number(answer.retryAfter ?? NaN);
        const waitMs = Math.min(seconds >= 0 ? seconds : 1, LONGEST_RETRY_AFTER_S) * 1000;
        await sleep(this.clock, jittered(this.clock, waitMs), call.stream?.signal ?? cancelled);
      } else {
        throw new ApiError(answer.code, statusIn(answer));
      }
    }
  }

  private async attempt(call: Call, identity: Identity, cancelled: AbortSignal): Promise<Answer> {
    const { server, proxy, timeoutMs } = this;
    if (call.maySend?.() === false) throw new FencedError();
    if (cancelled.aborted) throw new ConnectionError(String(cancelled.reason));
    const startedAt = performance.now();
    let code = 0;
    try {
      const answer = await exchange(call, { server, proxy, identity, timeoutMs, cancelled });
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

function isLimited({ stream, precedesWatch }: Call): boolean {
  return !stream && !precedesWatch;
}

function sharedAbortController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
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
