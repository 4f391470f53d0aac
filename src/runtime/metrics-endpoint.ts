import { createHash } from 'node:crypto';
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import type { Registry } from 'prom-client';
import type { Api } from '../kube/api.js';
import { messageOf } from '../kube/errors.js';
import { answerText, pathOf } from './listener.js';
import type { Log } from './log.js';
import { ACCESS_REVIEWS, TOKEN_REVIEWS } from './reviews.js';

const PATH = '/metrics';
/** Spares the API server two reviews a scrape, and keeps metrics readable through a short outage. */
const REMEMBER_ALLOWED_MS = 60_000;

type Refusal = [code: number, reason: string];

/** Decides on a request's `Authorization` header. Resolves to undefined if it may read metrics. */
export type Gate = (authorization: string | undefined) => Promise<Refusal | undefined>;

/** Lets in a bearer token that the API server knows and that RBAC allows to `get` /metrics. */
export function reviewGate(api: Api): Gate {
  const allowedUntil = new Map<string, number>();
  return async (authorization) => {
    const token = /^Bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
    if (!token) return [401, 'send a bearer token'];
    for (const [known, until] of allowedUntil)
      if (until <= performance.now()) allowedUntil.delete(known);
    const digest = createHash('sha256').update(token).digest('hex');
    if (allowedUntil.has(digest)) return undefined;

    const { status } = await api.create(TOKEN_REVIEWS, { metadata: {}, spec: { token } });
    if (!status?.authenticated) return [401, 'the API server does not know this token'];
    const { username: user, ...identity } = status.user;
    const access = await api.create(ACCESS_REVIEWS, {
      metadata: {},
      spec: { user, ...identity, nonResourceAttributes: { path: PATH, verb: 'get' } },
    });
    if (!access.status.allowed) return [403, `${user} may not get ${PATH}`];
    allowedUntil.set(digest, performance.now() + REMEMBER_ALLOWED_MS);
    return undefined;
  };
}

/** Serves /metrics, to anyone if there is no gate. */
export function metricsHandler(registry: Registry, log: Log, gate?: Gate): RequestListener {
  const serve = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    if (pathOf(request.url) !== PATH) return answerText(response, 404, `this port serves ${PATH}`);
    const refusal = await gate?.(request.headers.authorization);
    if (refusal) return answerText(response, ...refusal);
    const text = await registry.metrics();
    response.writeHead(200, { 'content-type': registry.contentType }).end(text);
  };
  return (request, response) => {
    serve(request, response).catch((error: unknown) => {
      log.warn({ cause: messageOf(error) }, 'cannot answer a scrape');
      answerText(response, 500, "cannot answer; the controller's log has the cause");
    });
  };
}
