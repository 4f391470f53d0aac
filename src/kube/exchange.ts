import http, { type ClientRequest, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { TLSSocket } from 'node:tls';
import { createGunzip } from 'node:zlib';
import type { Identity } from './credentials.js';
import { ConnectionError, FencedError, messageOf, TimeoutError } from './errors.js';

export interface Call {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  /** Names the call in metrics. */
  resource?: string;
  body?: unknown;
  contentType?: string;
  accept?: string;
  /** A watch waits for this call, so it is exempt from the client's limits, as a watch is. */
  precedesWatch?: boolean;
  /** Lets the server compress the answer. */
  gzip?: boolean;
  /** The call fails with an `AnswerTooLargeError` once the answer, unpacked, is longer than this. */
  longestAnswer?: number;
  /** Asked at the last moment before each attempt, after any wait. */
  maySend?: () => boolean;
  /** Takes a successful answer piece by piece, until it ends or is silent for `silenceMs`. */
  stream?: { signal: AbortSignal; silenceMs: number; onOpen(): void; onText(text: string): void };
}

export interface Answer {
  code: number;
  text: string;
  retryAfter?: string;
}

export interface Channel {
  server: string;
  /** The proxy's host, for messages. */
  proxy?: string;
  identity: Identity;
  /** For the whole answer, or for the start of a stream. */
  timeoutMs: number;
  /** Its reason says why the request is no longer wanted. */
  cancelled: AbortSignal;
}

const UNPACKED_CHUNK_BYTES = 64 * 1024;

/** A kept-alive connection turned out to be closed, which says nothing about the server. */
export class StaleConnectionError extends ConnectionError {}

export class AnswerTooLargeError extends Error {}

/** One request and its answer, whatever the status. It always ends, and leaves nothing open. */
export function exchange(call: Call, channel: Channel): Promise<Answer> {
  const { server, proxy, cancelled } = channel;
  const route = proxy ? `${server} through the proxy ${proxy}` : server;
  const body = call.body === undefined ? undefined : Buffer.from(JSON.stringify(call.body));
  const request = open(call, body, channel);
  return new Promise((resolve, reject) => {
    let answered = false;
    let deadline: NodeJS.Timeout | undefined;
    const cleanUp = (): void => {
      clearTimeout(deadline);
      cancelled.removeEventListener('abort', onCancelled);
    };
    const abandon = (error: Error): void => {
      cleanUp();
      reject(error);
      request.destroy();
    };
    const fail = (error: unknown, Failure = ConnectionError): void => {
      const { code } = error as NodeJS.ErrnoException;
      const isStale =
        request.reusedSocket && !answered && (code === 'ECONNRESET' || code === 'EPIPE');
      // When every address of a host refuses, Node's error has a code and no message.
      const message = `cannot reach the API server at ${route}: ${messageOf(error) || code}`;
      abandon(isStale ? new StaleConnectionError(message) : new Failure(message));
    };
    const onCancelled = (): void => abandon(new ConnectionError(String(cancelled.reason)));
    const allow = (ms: number): void => {
      clearTimeout(deadline);
      deadline = setTimeout(() => fail(`no answer for ${ms / 1000}s`, TimeoutError), ms);
    };
    const deliver = (callback: () => void): void => {
      try {
        callback();
      } catch (error) {
        abandon(error as Error);
      }
    };

    allow(Math.min(channel.timeoutMs, call.stream?.silenceMs ?? Infinity));
    cancelled.addEventListener('abort', onCancelled);
    request.on('error', fail);
    request.on('response', (response: IncomingMessage) => {
      answered = true;
      const code = response.statusCode ?? 0;
      const stream = code < 300 ? call.stream : undefined;
      let text = '';
      response.on('error', fail);
      const content =
        response.headers['content-encoding'] === 'gzip'
          ? response.pipe(createGunzip({ chunkSize: UNPACKED_CHUNK_BYTES })).on('error', fail)
          : response;
      content.setEncoding('utf8');
      content.on('data', (piece: string) => {
        if (stream) {
          deadline?.refresh();
          deliver(() => stream.onText(piece));
        } else if ((text += piece).length > (call.longestAnswer ?? Infinity)) {
          abandon(new AnswerTooLargeError());
          content.destroy();
        }
      });
      content.on('end', () => {
        cleanUp();
        resolve({ code, text, retryAfter: response.headers['retry-after'] });
      });
      if (!stream) return;
      allow(stream.silenceMs);
      deliver(() => stream.onOpen());
    });
    if (!call.maySend) return void request.end(body);
    // A handshake across a broken network can outlast the right to write.
    afterHandshake(request, () =>
      call.maySend!() ? request.end(body) : abandon(new FencedError()),
    );
  });
}

function open(call: Call, body: Buffer | undefined, { server, identity }: Channel): ClientRequest {
  const request = (server.startsWith('http:') ? http : https).request(server + call.path, {
    ...identity,
    method: call.method,
    headers: {
      ...identity.headers,
      accept: call.accept ?? 'application/json',
      ...(call.gzip && { 'accept-encoding': 'gzip' }),
      'user-agent': 'slicegate',
      ...(body && {
        'content-type': call.contentType ?? 'application/json',
        'content-length': body.length,
      }),
    },
    signal: call.stream?.signal,
  });
  // Node leaves Nagle's algorithm on for TLS, which can hold a request back for a delayed ACK.
  request.setNoDelay(true);
  return request;
}

function afterHandshake(request: ClientRequest, callback: () => void): void {
  request.once('socket', (socket) => {
    if (socket instanceof TLSSocket && !request.reusedSocket)
      socket.once('secureConnect', callback);
    else callback();
  });
}
