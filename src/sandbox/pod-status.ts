import type { KubeObject } from '../kube/types.js';
import { type HasConditions, now, putCondition } from './conditions.js';
import type { PodTemplate } from '../workload/pod-template.js';

interface ContainerStatus {
  name: string;
  restartCount: number;
  state: { running?: object; waiting?: object; terminated?: object };
  lastState?: object;
}

export interface Pod extends KubeObject {
  metadata: KubeObject['metadata'] & { deletionGracePeriodSeconds?: number };
  spec?: PodTemplate['spec'] & {
    nodeName?: string;
    restartPolicy?: string;
    containers?: { name: string; image?: string }[];
  };
  status?: HasConditions['status'] & {
    phase?: string;
    startTime?: string;
    containerStatuses?: ContainerStatus[];
  };
}

export type Containers =
  | { is: 'running' | 'pulling in vain' }
  /** A restart is an end that the pod's `restartPolicy` has undone. */
  | { is: 'ended' | 'restarted'; exitCode: number };

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/**
 * Writes into `draft` the status that a kubelet gives a pod whose containers are in that state.
 * There is no pod IP, so nothing can be led to dial one.
 */
export function reportContainers(draft: Pod, containers: Containers): void {
  const status = (draft.status ??= {});
  const ready = containers.is === 'running' || containers.is === 'restarted';
  const specs: { name: string; image?: string }[] = draft.spec?.containers ?? [];
  const phase = phaseOf(containers);
  status.phase = phase;
  status.startTime ??= now();
  status.containerStatuses = specs.map(({ name, image = '' }) => {
    const before = status.containerStatuses?.find((other) => other.name === name);
    return {
      name,
      image,
      imageID: '',
      ready,
      started: ready,
      ...stateOf(containers, image, before),
    };
  });

  const put = (type: string, isMet: boolean, reason = ''): void =>
    putCondition(draft, { type, status: isMet ? 'True' : 'False', reason, message: '' });
  const whyNot = { Pending: 'ContainersNotReady', Succeeded: 'PodCompleted', Failed: 'PodFailed' };
  put('PodReadyToStartContainers', containers.is !== 'ended');
  put('Initialized', true);
  for (const type of ['Ready', 'ContainersReady'])
    put(type, ready, phase === 'Running' ? '' : whyNot[phase]);
  put('PodScheduled', true);
}

function phaseOf(containers: Containers): 'Pending' | 'Running' | 'Succeeded' | 'Failed' {
  if (containers.is === 'ended') return containers.exitCode === 0 ? 'Succeeded' : 'Failed';
  return containers.is === 'pulling in vain' ? 'Pending' : 'Running';
}

function stateOf(
  containers: Containers,
  image: string,
  before?: ContainerStatus,
): Omit<ContainerStatus, 'name'> {
  const { restartCount = 0, lastState = {} } = before ?? {};
  const running = { startedAt: now() };
  const exit = (exitCode: number): ContainerStatus['state'] => ({
    terminated: { exitCode, reason: exitCode === 0 ? 'Completed' : 'Error', finishedAt: now() },
  });
  switch (containers.is) {
    case 'pulling in vain': {
      const waiting = { reason: 'ImagePullBackOff', message: `Back-off pulling image "${image}"` };
      return { restartCount, lastState, state: { waiting } };
    }
    case 'running':
      return { restartCount, lastState, state: { running } };
    case 'restarted':
      return {
        restartCount: restartCount + 1,
        lastState: exit(containers.exitCode),
        state: { running },
      };
    case 'ended':
      return { restartCount, lastState, state: exit(containers.exitCode) };
  }
}
