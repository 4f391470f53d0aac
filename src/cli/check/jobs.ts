import { type Fields, isFields, type Path, valueAt } from '../../webhook/job/fields.js';
import { groupAndVersion, JOB_KINDS, type JobKind } from '../../webhook/kinds.js';
import { mutate } from '../../webhook/mutate.js';
import type { WebhookOptions } from '../../config/policy.js';
import { hasQueueLabel } from '../../webhook/job/ownership.js';
import { Reader } from '../../webhook/job/reader.js';
import { skeleton } from './spelling.js';

const CRON_JOB = { kind: 'CronJob', apiVersion: 'batch/v1' };
const APP_WRAPPER = { kind: 'AppWrapper', apiVersion: 'workload.codeflare.dev/v1beta2' };
const JOB = JOB_KINDS.find(({ kind }) => kind === 'Job')!;
const DEPLOYMENT = JOB_KINDS.find(({ kind }) => kind === 'Deployment')!;

/** A job of a kind that the webhook serves: an object itself, or one that it holds. */
export interface FoundJob {
  kind: JobKind;
  /** The way to it from the object's root. */
  at: Path;
  job: Fields;
}

export function jobsIn(object: Fields): FoundJob[] {
  if (isMeantAs(CRON_JOB, object)) {
    const at = ['spec', 'jobTemplate'];
    const job = valueAt(object, at);
    return isFields(job) ? [{ kind: JOB, at, job }] : [];
  }
  const places = isAppWrapper(object)
    ? new Reader(object).items(['spec', 'components']).map((item) => [...item, 'template'])
    : [[]];
  return places.flatMap((at) => {
    const job = valueAt(object, at);
    if (!isFields(job)) return [];
    const kind = JOB_KINDS.find((candidate) => isMeantAs(candidate, job));
    return kind ? { kind, at, job } : [];
  });
}

/**
 * The kind to judge a job as, if only its pod template has the queue label. Kueue then queues each pod
 * by itself, as it does a Deployment's, which suits a StatefulSet too if one pod fills its shape.
 */
export function kindOfQueuedPods(
  { kind, job }: FoundJob,
  options: WebhookOptions,
): JobKind | undefined {
  const template = valueAt(job, ['spec', 'template']);
  if (hasQueueLabel(job) || !isFields(template) || !hasQueueLabel(template)) return undefined;
  const isOfSinglePods =
    kind.kind === 'StatefulSet' && mutate(DEPLOYMENT, job, options).slices.length > 0;
  return kind === DEPLOYMENT || isOfSinglePods ? DEPLOYMENT : undefined;
}

/** Kueue queues the wrapper and reads the templates inside it, before any webhook sees those. */
export function isAppWrapper(object: Fields): boolean {
  return isMeantAs(APP_WRAPPER, object);
}

/** Lenient, so that a misspelt Job gets a finding and is not passed over. Volcano's Job is not ours. */
function isMeantAs(kind: Pick<JobKind, 'kind' | 'apiVersion'>, object: Fields): boolean {
  if (typeof object.kind !== 'string' || skeleton(object.kind) !== skeleton(kind.kind))
    return false;
  const { apiVersion } = object;
  if (typeof apiVersion !== 'string' || !apiVersion.includes('/')) return true;
  const group = (text: string): string => skeleton(groupAndVersion(text)[0]);
  return group(apiVersion) === group(kind.apiVersion);
}
