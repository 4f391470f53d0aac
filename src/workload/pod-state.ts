import { type Condition, findCondition, timeOf } from '../conditions/conditions.js';
import type { ObjectMeta } from '../kube/types.js';
import type { PodSpec } from './pod-template.js';

/** How far a pod has come. A `starting` pod is bound to its node and is not ready. */
export type PodState = 'gated' | 'unscheduled' | 'starting' | 'ready' | 'succeeded';

export interface PodProgress {
  state: PodState;
  /** When it entered the state, as far as its conditions tell. */
  since: number;
  /** The scheduler's or the kubelet's word on why it is not ready, such as `ImagePullBackOff`. */
  reason?: string;
  message?: string;
  /** Since when it has been bound, with no container at work, if it has never run. */
  heldUpSince?: number;
}

interface ContainerStatus {
  state?: {
    waiting?: { reason?: string; message?: string };
    running?: object;
    terminated?: { exitCode?: number; finishedAt?: string };
  };
  restartCount?: number;
}

export interface PodStatus {
  phase?: string;
  conditions?: Condition[];
  initContainerStatuses?: ContainerStatus[];
  containerStatuses?: ContainerStatus[];
}

/** A message is kept for each pod of a stuck job, and the scheduler's can list every kind of node. */
const LONGEST_MESSAGE = 300;
const ROUTINE_WAITS = ['ContainerCreating', 'PodInitializing'];
const IMAGE_FAILURES = [
  'ErrImagePull',
  'ImagePullBackOff',
  'InvalidImageName',
  'ErrImageNeverPull',
];

export function progressOfPod(
  metadata: ObjectMeta,
  spec: PodSpec = {},
  status: PodStatus = {},
): PodProgress {
  const createdAt = timeOf(metadata.creationTimestamp) ?? 0;
  const ready = findCondition(status.conditions, 'Ready');
  const since = timeOf(ready?.lastTransitionTime) ?? createdAt;
  if (status.phase === 'Succeeded') return { state: 'succeeded', since };
  if (spec.schedulingGates?.length) return { state: 'gated', since: createdAt };
  if (!spec.nodeName) {
    const scheduled = findCondition(status.conditions, 'PodScheduled');
    return { state: 'unscheduled', since: createdAt, ...causeIn(scheduled) };
  }
  if (ready?.status === 'True') return { state: 'ready', since };
  const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  const waiting = containers
    .map(({ state }) => state?.waiting)
    .find((wait) => wait?.reason && !ROUTINE_WAITS.includes(wait.reason));
  const progress = { state: 'starting', since, ...causeIn(waiting) } as const;
  // An init container that keeps crashing does no work, though it runs now and then.
  const isAtWork =
    !waiting && containers.some(({ state, restartCount }) => state?.running && !restartCount);
  if (status.phase !== 'Pending' || isAtWork) return progress;
  const steps = [
    findCondition(status.conditions, 'PodScheduled')?.lastTransitionTime,
    ...containers.map(({ state }) =>
      state?.terminated?.exitCode === 0 ? state.terminated.finishedAt : undefined,
    ),
  ];
  return { ...progress, heldUpSince: Math.max(createdAt, ...steps.map((at) => timeOf(at) ?? 0)) };
}

function causeIn(cause?: { reason?: string; message?: string }): Partial<PodProgress> {
  return cause ? { reason: cause.reason, message: cause.message?.slice(0, LONGEST_MESSAGE) } : {};
}

export function cannotPullImage({ reason }: Partial<PodProgress>): boolean {
  return IMAGE_FAILURES.includes(reason ?? '');
}

/** The scheduler found the pod's node too full. It says so only in words. */
export function lacksRoom({ state, message = '' }: Partial<PodProgress>): boolean {
  return state === 'unscheduled' && /Insufficient |Too many pods/.test(message);
}
