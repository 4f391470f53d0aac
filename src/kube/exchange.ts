import http, { type ClientRequest, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { TLSSocket } from 'node:tls';
import type { Identity } from './credentials.js';
import { ConnectionError, FencedError, messageOf } from './errors.js';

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

export interface Answer {
  code: number;
  text: string;
  retryAfter?: string;
}

export interface Channel {
  server: string;
  identity: Identity;
  /** For the whole answer, or for the start of a stream. */
  timeoutMs: number;
  closing: AbortSignal;
}

/** A kept-alive connection turned out to be closed, which says nothing about the server. */
export class StaleConnectionError extends ConnectionError {}

/** One request and its answer, whatever the status. It always ends, and leaves nothing open. */
export function exchange(call: Call, channel: Channel): Promise<Answer> {
  const { server, closing } = channel;
  const body = call.body === undefined ? undefined : Buffer.from(JSON.stringify(call.body));
  const request = open(call, body, channel);
  return new Promise((resolve, reject) => {
    let answered = false;
    let deadline: NodeJS.Timeout | undefined;
    const cleanUp = (): void => {
      clearTimeout(deadline);
      closing.removeEventListener('abort', onClosing);
    };
    const abandon = (error: Error): void => {
      cleanUp();
      reject(error);
      request.destroy();
    };
    const fail = (error: unknown): void => {
      const { code } = error as NodeJS.ErrnoException;
      const isStale =
        request.reusedSocket && !answered && (code === 'ECONNRESET' || code === 'EPIPE');
      // When every address of a host refuses, Node's error has a code and no message.
      const message = `cannot reach the API server at ${server}: ${messageOf(error) || code}`;
      abandon(isStale ? new StaleConnectionError(message) : new ConnectionError(message));
    };
    const onClosing = (): void => fail('the client is closed');
    const allow = (ms: number): void => {
      clearTimeout(deadline);
      deadline = setTimeout(() => fail(`no answer for ${ms / 1000}s`), ms);
    };
    const deliver = (callback: () => void): void => {
      try {
        callback();
      } catch (error) {
        abandon(error as Error);
      }
    };

    allow(Math.min(channel.timeoutMs, call.stream?.silenceMs ?? Infinity));
    closing.addEventListener('abort', onClosing);
    request.on('error', fail);
    request.on('response', (response: IncomingMessage) => {
      answered = true;
      const code = response.statusCode ?? 0;
      const stream = code < 300 ? call.stream : undefined;
      let text = '';
      response.setEncoding('utf8');
      response.on('error', fail);
      response.on('data', (piece: string) => {
        if (!stream) return void (text += piece);
        deadline?.refresh();
        deliver(() => stream.onText(piece));
      });
      response.on('end', () => {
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
