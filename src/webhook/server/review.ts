import jsonPatch from 'fast-json-patch';
import { TOPOLOGY_LABEL } from '../../node/labels.js';
import { type Fields, isFields, valueAt } from '../job/fields.js';
import { type Finding, isError, sentence } from '../findings.js';
import type { JobKind } from '../kinds.js';
import { mutate, type Mutation } from '../mutate.js';
import type { WebhookOptions } from '../../config/policy.js';
import { isChildOfQueuedJob, isLeaderWorkerStatefulSet, isQueued } from '../job/ownership.js';
import { mutateUpdate } from '../update.js';

export const REVIEW_TYPE = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview' };
const MOST_FINDINGS = 20;

export interface ReviewRequest {
  uid: string;
  operation?: unknown;
  object?: unknown;
  oldObject?: unknown;
}

export interface ReviewResponse {
  uid: string;
  allowed: boolean;
  status?: { code: number; message: string };
  warnings?: string[];
  patchType?: 'JSONPatch';
  patch?: string;
}

/** The request of an AdmissionReview, or undefined if `body` is none. */
export function requestIn(body: unknown): ReviewRequest | undefined {
  const isReview =
    isFields(body) && body.apiVersion === REVIEW_TYPE.apiVersion && body.kind === REVIEW_TYPE.kind;
  if (!isReview || typeof valueAt(body, ['request', 'uid']) !== 'string') return undefined;
  const request = body.request as ReviewRequest;
  return request.operation === 'CREATE' && !isFields(request.object) ? undefined : request;
}

export function review(
  kind: JobKind,
  request: ReviewRequest,
  options: WebhookOptions,
): ReviewResponse {
  const { uid, object } = request;
  const mutation = isFields(object) && mutationFor(kind, object, request, options);
  if (!mutation) return { uid, allowed: true };

  const errors = sentences(mutation.findings.filter(isError));
  if (errors.length > 0)
    return { uid, allowed: false, status: { code: 403, message: errors.join('\n') } };
  const warnings = sentences(mutation.findings);
  return {
    uid,
    allowed: true,
    ...(warnings.length > 0 && { warnings }),
    ...patchBetween(object, mutation.object),
  };
}

/** Undefined for a request that is none of our business. */
function mutationFor(
  kind: JobKind,
  object: Fields,
  { operation, oldObject }: ReviewRequest,
  options: WebhookOptions,
): Pick<Mutation, 'object' | 'findings'> | undefined {
  const old = operation === 'UPDATE' && isFields(oldObject) ? oldObject : undefined;
  if (operation !== 'CREATE' && !old) return undefined;
  if (isLeaderWorkerStatefulSet(kind, object)) {
    // LeaderWorkerSet applies this again and again, and an apply replaces the whole node selector.
    // So an update keeps our selector. It never gains one, which would restart the pods.
    const selector = ['spec', 'template', 'spec', 'nodeSelector', TOPOLOGY_LABEL];
    return old && valueAt(old, selector) === undefined ? undefined : mutate(kind, object, options);
  }
  if (!isQueued(kind, object) || isChildOfQueuedJob(kind, object)) return undefined;
  return old ? mutateUpdate(kind, object, old, options) : mutate(kind, object, options);
}

function sentences(findings: Finding[]): string[] {
  const more = findings.length - MOST_FINDINGS;
  const shown = findings.slice(0, MOST_FINDINGS).map(sentence);
  return more > 0 ? [...shown, `and ${more} more, which slicegate check lists`] : shown;
}

function patchBetween(before: Fields, after: Fields): Pick<ReviewResponse, 'patchType' | 'patch'> {
  const operations = jsonPatch.compare(before, after);
  if (operations.length === 0) return {};
  return {
    patchType: 'JSONPatch',
    patch: Buffer.from(JSON.stringify(operations)).toString('base64'),
  };
}
