import { pathOf } from '../../../src/kube/client.js';
import { patchIfChanged } from '../../../src/kube/patch.js';
import { keyOf } from '../../../src/kube/types.js';
import { PODS } from '../../../src/sandbox/kinds.js';
import { Loop } from '../../../src/sandbox/loop.js';
import { reportContainers } from '../../../src/sandbox/pod-status.js';
import { until } from '../../support/until.js';

/** A pod with this image stays in ImagePullBackOff. */
export const BAD_IMAGE = 'example.invalid/no-such-image';
const SIGTERM_EXIT = 143;

export const hasEnded = ({ status }) => ['Succeeded', 'Failed'].includes(status?.phase);

/** Plays every node's kubelet: a bound pod runs until it is deleted, or is told to end. */
export class Kubelet {
  loop = new Loop((key) => this.#step(key));
  #api;
  #pods;
  /** Exit codes still to be reported, by pod UID. */
  #exits = new Map();
  #freezes = new Set();

  constructor(api, pods) {
    this.#api = api;
    this.#pods = pods;
    pods.onChange((_, after) => after && this.loop.wake(keyOf(after.metadata)));
    this.#wakeAll();
    this.loop.start();
  }

  stop() {
    return this.loop.stop();
  }

  finish(pods) {
    return this.#exit(pods, 0);
  }

  /** Each pod fails, or its containers restart if its `restartPolicy` says so. */
  crash(pods, exitCode = 1) {
    return this.#exit(pods, exitCode);
  }

  /** Pods that pass `test` do not start, end or go away until the returned function is called. */
  freeze(test) {
    this.#freezes.add(test);
    return () => {
      this.#freezes.delete(test);
      this.#wakeAll();
    };
  }

  #wakeAll() {
    for (const { metadata } of this.#pods.list()) this.loop.wake(keyOf(metadata));
  }

  async #exit(pods, exitCode) {
    if (pods.length === 0) throw new Error('there is no pod to end');
    for (const { metadata } of pods) {
      this.#exits.set(metadata.uid, exitCode);
      this.loop.wake(keyOf(metadata));
    }
    const isDue = ({ metadata }) =>
      this.#exits.has(metadata.uid) &&
      this.#pods.get(keyOf(metadata))?.metadata.uid === metadata.uid;
    await until('the pods have exited', () => !pods.some(isDue));
  }

  async #step(key) {
    const pod = this.#pods.get(key);
    if (!pod?.spec.nodeName || [...this.#freezes].some((test) => test(pod))) return;
    const { uid, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
    const exitCode = this.#exits.get(uid);
    if (hasEnded(pod)) {
      this.#exits.delete(uid);
      if (deletionGracePeriodSeconds > 0) await this.#confirmDeletion(pod);
    } else if (deletionTimestamp) {
      await this.#report(pod, { is: 'ended', exitCode: exitCode ?? SIGTERM_EXIT });
    } else if (exitCode !== undefined) {
      await this.#report(pod, { is: restarts(pod, exitCode) ? 'restarted' : 'ended', exitCode });
      this.#exits.delete(uid);
    } else if (!pod.status.containerStatuses) {
      const pulls = pod.spec.containers.every(({ image }) => image !== BAD_IMAGE);
      await this.#report(pod, { is: pulls ? 'running' : 'pulling in vain' });
    }
  }

  async #report(pod, containers) {
    const draft = structuredClone(pod);
    reportContainers(draft, containers);
    this.#pods.learn(await patchIfChanged(this.#api, PODS, pod, draft, 'status'));
  }

  async #confirmDeletion({ metadata }) {
    await this.#api.request({
      method: 'DELETE',
      path: pathOf(PODS, metadata),
      body: { gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } },
    });
  }
}

function restarts({ spec: { restartPolicy } }, exitCode) {
  return restartPolicy === 'Always' || (restartPolicy === 'OnFailure' && exitCode !== 0);
}
