import { annotationPath, type Fields, valueAt } from './fields.js';
import { templatePaths } from './layout.js';
import {
  ADMITTED_WORKLOAD,
  LEADER_WORKER_SET_LABEL,
  QUEUE_LABEL,
  SUSPENDING_PARENT,
} from '../keys.js';
import type { JobKind } from '../kinds.js';
import { Reader } from './reader.js';

function hasLabel(object: Fields, label: string): boolean {
  return (valueAt(object, ['metadata', 'labels', label]) ?? '') !== '';
}

export function hasQueueLabel(object: Fields): boolean {
  return hasLabel(object, QUEUE_LABEL);
}

/** A runtime counts as queued, since the jobs that use it are. */
export function isQueued({ isRuntime }: JobKind, object: Fields): boolean {
  return isRuntime ?? hasQueueLabel(object);
}

/** LeaderWorkerSet need not pass the queue label on to these, and they get only a selector. */
export function isLeaderWorkerStatefulSet({ kind }: JobKind, object: Fields): boolean {
  return kind === 'StatefulSet' && hasLabel(object, LEADER_WORKER_SET_LABEL);
}

/** Whether Kueue has written its admission into one of the job's templates. */
export function isAdmitted(kind: JobKind, object: Fields): boolean {
  const job = new Reader(object);
  const templates = kind.layouts(job).flatMap(templatePaths);
  return templates.some((path) => job.has(annotationPath(path, ADMITTED_WORKLOAD)));
}

/**
 * Whether a controller made this object for a job that Kueue already holds, as with a TrainJob's
 * JobSet or a Deployment's pod. Its templates contain what Kueue wrote, which the user cannot
 * change, and a refusal would be seen by no one.
 */
export function isChildOfQueuedJob(kind: JobKind, object: Fields): boolean {
  return (
    valueAt(object, annotationPath([], SUSPENDING_PARENT)) !== undefined ||
    (valueAt(object, ['metadata', 'ownerReferences', 0]) !== undefined && isAdmitted(kind, object))
  );
}
