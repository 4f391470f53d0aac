import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { finished } from 'node:stream';

export interface BodyLimits {
  /** The handler itself refuses a longer body, without keeping it. */
  largestBody: number;
  /** From a request's headers to the end of its body. */
  deadlineMs?: number;
}

const MIB = 2 ** 20;
/** The API server gives up on a webhook after 10 s, so nobody waits for the answer to a slower body. */
const DEADLINE_MS = 10_000;
/** Bodies up to this size have a budget of their own, so that large ones cannot crowd them out. */
const ORDINARY_BODY = MIB / 4;
const ORDINARY_BUDGET = 32 * MIB;
const LARGE_BUDGET = 48 * MIB;

/**
 * Bounds the memory that request bodies can take at once, and the time for which each may hold its
 * share. A request past the budget gets 429 with `Retry-After`, which the API server obeys.
 */
export function withBodyBudget(
  handler: RequestListener,
  { largestBody, deadlineMs = DEADLINE_MS }: BodyLimits,
): RequestListener {
  const free = { ordinary: ORDINARY_BUDGET, large: LARGE_BUDGET };
  return (request, response) => {
    const deadline = setTimeout(() => {
      if (request.complete) return;
      if (!response.headersSent)
        answer(response, 408, `the body did not arrive within ${deadlineMs / 1000}s`);
      request.socket.destroySoon();
    }, deadlineMs);
    response.on('close', () => clearTimeout(deadline));

    const length = lengthOf(request) ?? largestBody;
    const bytes = length > largestBody ? 0 : length;
    const budget = bytes <= ORDINARY_BODY ? 'ordinary' : 'large';
    if (bytes > free[budget]) {
      response.setHeader('retry-after', 1);
      answer(response, 429, 'too many request bodies are being read; try again');
      // Ending the answer in the middle of the upload could lose it.
      return void finished(request.resume(), () => response.end());
    }
    free[budget] -= bytes;
    response.on('close', () => (free[budget] += bytes));
    handler(request, response);
  };
}

/** Undefined for a body that is sent in chunks. */
function lengthOf({ headers }: IncomingMessage): number | undefined {
  return headers['transfer-encoding'] ? undefined : Number(headers['content-length'] ?? 0);
}

function answer(response: ServerResponse, code: number, text: string): void {
  const headers = {
    'content-type': 'text/plain; charset=utf-8',
    'content-length': text.length + 1,
  };
  response.writeHead(code, headers).write(`${text}\n`);
}
