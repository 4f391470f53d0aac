import { randomUUID } from 'node:crypto';
import type { Api } from './api.js';
import { retrying } from './backoff.js';
import type { Clock } from './clock.js';
import { FencedError, isConflict, isRefusal } from './errors.js';
import { EVENTS } from './resources.js';
import type { KubeObject, ObjectId, OwnerReference, Resource } from './types.js';

export const NOTE_LIMIT_BYTES = 1024;
const MOST_ATTEMPTS = 5;

export type ObjectReference = ObjectId & Pick<OwnerReference, 'apiVersion' | 'kind' | 'uid'>;

export interface EventReport {
  regarding: ObjectReference;
  type: 'Normal' | 'Warning';
  reason: string;
  /** At most `NOTE_LIMIT_BYTES`, or the server refuses the Event. */
  note: string;
  at: number;
}

export interface Reporter {
  controller: string;
  instance: string;
}

export function referenceTo(
  { apiVersion, kind }: Resource<unknown>,
  { metadata: { name, uid, namespace } }: KubeObject,
): ObjectReference {
  return { apiVersion, kind, name, uid, namespace };
}

/** Stores one Event. A resend keeps the name, so a lost reply cannot double it. */
export async function sendEvent(
  api: Api,
  reporter: Reporter,
  { at, ...report }: EventReport,
  clock: Clock,
  signal: AbortSignal,
): Promise<void> {
  const event = {
    ...report,
    metadata: {
      name: `slicegate.${randomUUID()}`,
      namespace: report.regarding.namespace ?? 'default',
    },
    action: report.reason,
    // The server takes exactly six digits of fraction.
    eventTime: new Date(at).toISOString().replace('Z', '000Z'),
    reportingController: reporter.controller,
    reportingInstance: reporter.instance.slice(0, 128),
  };
  await retrying(
    { clock, backoff: [100, 5000], signal },
    () =>
      api.create(EVENTS, event).catch((error) => {
        if (!isConflict(error)) throw error;
      }),
    (error, failures) =>
      failures === MOST_ATTEMPTS || isRefusal(error) || error instanceof FencedError,
  );
}
