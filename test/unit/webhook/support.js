import { expect } from '@jest/globals';
import jsonPatch from 'fast-json-patch';
import { JOB_KINDS } from '../../../src/webhook/kinds.js';
import { DEFAULT_WEBHOOK_OPTIONS } from '../../../src/config/policy.js';
import { review } from '../../../src/webhook/server/review.js';

export const kueue = (name) => `kueue.x-k8s.io/${name}`;
export const partition = (shape, suffix) => `cloud.google.com/gke-tpu-partition-${shape}-${suffix}`;

/** What the API server would store of a create or, given `oldObject`, of an update. */
export function admit(manifest, oldObject, options) {
  const object = jsonPatch.deepClone(manifest);
  const kind = JOB_KINDS.find((candidate) => candidate.kind === object.kind);
  const request = { uid: 'u', operation: oldObject ? 'UPDATE' : 'CREATE', object, oldObject };
  const {
    status,
    warnings = [],
    patch,
  } = review(kind, request, { ...DEFAULT_WEBHOOK_OPTIONS, ...options });
  return {
    errors: status?.message.split('\n') ?? [],
    warnings,
    object: jsonPatch.applyPatch(object, patch ? JSON.parse(Buffer.from(patch, 'base64')) : [])
      .newDocument,
  };
}

/** A copy of `object`, after `change`. */
export function edited(object, change) {
  const copy = jsonPatch.deepClone(object);
  change(copy);
  return copy;
}

/** What the webhook says of a new job. */
export function said(object) {
  const { errors, warnings } = admit(object);
  return [...errors.map((text) => `error: ${text}`), ...warnings.map((text) => `warning: ${text}`)];
}

export const matching = (patterns) => patterns.map((pattern) => expect.stringMatching(pattern));
