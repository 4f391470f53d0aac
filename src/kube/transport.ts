import { setMaxListeners } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node';
import { type Clock, sleep, systemClock } from './clock.js';
import { Credentials, type Identity } from './credentials.js';
import { ApiError, ConnectionError, FencedError, messageOf, type Status } from './errors.js';
import { RateLimit } from './rate-limit.js';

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

export interface Call {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  /** Names the call in metrics. */
  resource?: string;
  body?: unknown;
  contentType?: string;
  accept?: string;
  /** Asked at the last moment before each attempt, after any wait. */
  maySend?: () => boolean;
  /** Takes a successful answer piece by piece, until it ends or is silent for `silenceMs`. */
  stream?: { signal: AbortSignal; silenceMs: number; onOpen(): void; onText(text: string): void };
}

interface Answer {
  code: number;
  text: string;
  retryAfter?: string;
}

const DEFAULT_TIMEOUT_MS = 30_000;
const MOST_THROTTLED_ATTEMPTS = 5;
const LONGEST_RETRY_AFTER_S = 60;

/** HTTP to the API server: kept-alive connections, deadlines, 429 and renewed credentials. */
export class Transport {
  readonly server: string;
  private readonly clock: Clock;
  private readonly credentials: Credentials;
  private readonly limit?: RateLimit;
  private readonly closing = new AbortController();

  constructor(
    config: KubeConfig,
    private readonly options: TransportOptions = {},
  ) {
    this.server = config.getCurrentCluster()!.server.replace(/\/+$/, '');
    this.clock = options.clock ?? systemClock;
    this.credentials = new Credentials(config, this.clock);
    const { qps, burst } = options;
    if (qps && qps > 0)
      this.limit = new RateLimit(qps, burst && burst > 0 ? burst : Math.ceil(qps), this.clock);
    setMaxListeners(0, this.closing.signal);
  }

  /** Resolves to the body of a 2xx answer. Resends only what the server is known not to have run. */
  async send(call: Call): Promise<string> {
    let renewed = false;
    for (let attempt = 1; ; attempt++) {
      if (this.limit && !call.stream) await this.limit.take(this.closing.signal);
      const answer = await this.attempt(call);
      if (answer.code < 300) return answer.text;
      if (answer.code === 401 && !renewed) {
        renewed = true;
        this.credentials.invalidate();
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

  private async attempt(call: Call): Promise<Answer> {
    const identity = await this.credentials.get();
    if (this.closing.signal.aborted) throw new ConnectionError('the client is closed');
    if (call.maySend?.() === false) throw new FencedError();
    const startedAt = performance.now();
    let code = 0;
    try {
      const answer = await this.exchange(call, identity);
      code = answer.code;
      return answer;
    } finally {
      this.options.onRequest?.({
        method: call.stream ? 'WATCH' : call.method,
        resource: call.resource ?? 'other',
        code,
        seconds: (performance.now() - startedAt) / 1000,
      });
    }
  }

  private exchange(call: Call, identity: Identity): Promise<Answer> {
    const body = call.body === undefined ? undefined : Buffer.from(JSON.stringify(call.body));
    const headers = {
      ...identity.headers,
      accept: call.accept ?? 'application/json',
      'user-agent': 'slicegate',
      ...(body && {
        'content-type': call.contentType ?? 'application/json',
        'content-length': body.length,
      }),
    };
    const limitMs = call.stream?.silenceMs ?? this.options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    return new Promise((resolve, reject) => {
      const request = (this.server.startsWith('http:') ? http : https).request(
        this.server + call.path,
        {
          ...identity,
          method: call.method,
          headers,
          signal: call.stream?.signal,
        },
      );
      const abandon = (error: Error): void => {
        clearTimeout(deadline);
        reject(error);
        request.destroy();
      };
      const fail = (error: unknown): void => {
        // When every address of a host refuses, Node's error has a code and no message.
        const cause = messageOf(error) || (error as NodeJS.ErrnoException).code;
        abandon(new ConnectionError(`cannot reach the API server at ${this.server}: ${cause}`));
      };
      const deadline = setTimeout(() => fail(`no answer for ${limitMs / 1000}s`), limitMs);
      request.on('error', fail);
      request.on('response', (response: IncomingMessage) => {
        const code = response.statusCode ?? 0;
        const stream = code < 300 ? call.stream : undefined;
        let text = '';
        stream?.onOpen();
        response.setEncoding('utf8');
        response.on('error', fail);
        response.on('data', (piece: string) => {
          if (!stream) return void (text += piece);
          deadline.refresh();
          try {
            stream.onText(piece);
          } catch (error) {
            abandon(error as Error);
          }
        });
        response.on('end', () => {
          clearTimeout(deadline);
          resolve({ code, text, retryAfter: response.headers['retry-after'] });
        });
      });
      request.end(body);
    });
  }
}

/** Proxies, and the server itself for an unknown path, answer with plain text. */
function statusIn({ code, text }: Answer): Status {
  try {
    return { ...(JSON.parse(text) as Status) };
  } catch {
    return { message: text.trim().slice(0, 200) || `HTTP ${code}` };
  }
}
