import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { finished } from 'node:stream';
import type { Log } from '../../runtime/log.js';
import { valueAt } from '../job/fields.js';
import { JOB_KINDS, type JobKind, QUEUED_LATER_ROUTE } from '../kinds.js';
import type { WebhookOptions } from '../../config/policy.js';
import { requestIn, review, REVIEW_TYPE, type ReviewRequest } from './review.js';

/** The API server takes objects of 3 MiB at most, and an update sends two. */
export const LARGEST_BODY = 8 * 1024 * 1024;
const PLAIN_TEXT = { 'Content-Type': 'text/plain; charset=utf-8' };

export type ReviewOutcome = 'mutated' | 'unchanged' | 'refused' | 'bad-request';

export interface ReviewReport {
  /** One of `JOB_KINDS`, never text from the body. */
  kind: string;
  outcome: ReviewOutcome;
  seconds: number;
}

export interface WebhookSettings {
  options: WebhookOptions;
  log: Log;
  /** Called once for each POST to a webhook's route, if its kind is known. */
  onReview?: (report: ReviewReport) => void;
}

/** Serves every mutating webhook. No request makes it throw. */
export function createWebhookHandler(settings: WebhookSettings): RequestListener {
  return (request, response) => {
    const route = request.url?.split('?', 1)[0];
    const kind = JOB_KINDS.find((candidate) => candidate.route === route);
    if (!kind && route !== QUEUED_LATER_ROUTE)
      return sendText(response, 404, 'there is no webhook at this path');
    if (request.method !== 'POST')
      return sendText(
        response.setHeader('Allow', 'POST'),
        405,
        'send an AdmissionReview with POST',
      );

    const start = performance.now();
    void serve(kind, request, response, settings)
      .catch((error: unknown): Served => {
        // The sender hung up, or the object is nested deeper than the stack allows.
        settings.log.warn({ err: error, kind: kind?.kind }, 'could not read an admission review');
        sendText(response, 400, 'the AdmissionReview could not be read');
        return { kind, outcome: 'bad-request' };
      })
      .then(({ kind, outcome }) => {
        const seconds = (performance.now() - start) / 1000;
        if (kind) settings.onReview?.({ kind: kind.kind, outcome, seconds });
      });
  };
}

interface Served {
  kind: JobKind | undefined;
  outcome: ReviewOutcome;
}

/** `routed` is undefined on the route that serves every kind. */
async function serve(
  routed: JobKind | undefined,
  request: IncomingMessage,
  response: ServerResponse,
  { options, log }: WebhookSettings,
): Promise<Served> {
  const body = await readBody(request);
  if (!body) {
    refuseAsTooLarge(request, response);
    return { kind: routed, outcome: 'bad-request' };
  }
  const asked = parseRequest(body);
  if (!asked) {
    sendText(
      response,
      400,
      `the body is not an ${REVIEW_TYPE.apiVersion} AdmissionReview with a request`,
    );
    return { kind: routed, outcome: 'bad-request' };
  }
  const named = valueAt(asked, ['kind', 'kind']);
  const kind = routed ?? JOB_KINDS.find((candidate) => candidate.kind === named);
  const answer = kind ? review(kind, asked, options) : { uid: asked.uid, allowed: true };
  response.setHeader('Content-Type', 'application/json');
  response.end(JSON.stringify({ ...REVIEW_TYPE, response: answer }));
  if (answer.allowed) return { kind, outcome: answer.patch ? 'mutated' : 'unchanged' };

  const [namespace, name] = ['namespace', 'name'].map((key) => valueAt(asked, [key]));
  log.info({ kind: kind?.kind, namespace, name, reason: answer.status?.message }, 'refused a job');
  return { kind, outcome: 'refused' };
}

/** Undefined as soon as the body is known to be too large. */
function readBody(request: IncomingMessage): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    request.on('error', reject);
    if (Number(request.headers['content-length']) > LARGEST_BODY) return resolve(undefined);
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= LARGEST_BODY) return void chunks.push(chunk);
      chunks.length = 0;
      resolve(undefined);
    });
    request.on('end', () => resolve(Buffer.concat(chunks)));
  });
}

function parseRequest(body: Buffer): ReviewRequest | undefined {
  try {
    return requestIn(JSON.parse(body.toString()));
  } catch {
    return undefined;
  }
}

/** Answers at once, but drops the rest before it ends: a close mid-upload would lose the answer. */
function refuseAsTooLarge(request: IncomingMessage, response: ServerResponse): void {
  const text = `the body is over ${LARGEST_BODY / 2 ** 20} MiB\n`;
  response.writeHead(413, { ...PLAIN_TEXT, 'Content-Length': text.length }).write(text);
  finished(request.resume(), () => response.end());
}

function sendText(response: ServerResponse, status: number, text: string): void {
  if (response.headersSent) return;
  response.writeHead(status, PLAIN_TEXT).end(`${text}\n`);
}
