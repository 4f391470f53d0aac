import PQueue from 'p-queue';
import { setCondition } from '../../conditions/conditions.js';
import { isNotFound, isRefusal, messageOf } from '../../kube/errors.js';
import { referenceTo } from '../../kube/events.js';
import { patchIfChanged } from '../../kube/patch.js';
import type { PodStatus } from '../../workload/pod-state.js';
import { JOB_TRACKING_FINALIZER, KUEUE_PODS, type Pod, PODS } from '../../workload/pod.js';
import type { Workload } from '../../workload/workload.js';
import type { Context } from '../context.js';
import type { EventRecorder } from './event-recorder.js';
import type { Memories } from './memory.js';
import { allOrFirstError, type UnconfirmedWrites } from './unconfirmed-writes.js';

const PODS_AT_ONCE = 32;
const ENDED: (string | undefined)[] = ['Succeeded', 'Failed'];

/** Deletes pods. Each write names the pod's UID, which keeps a replacement of the same name safe. */
export class PodWriter {
  constructor(
    private readonly context: Context,
    private readonly writers: {
      unconfirmed: UnconfirmedWrites;
      memories: Memories;
      recorder: EventRecorder;
    },
  ) {}

  /**
   * Takes their Job's finalizer off pods that are about to be deleted, and resolves to the pods as
   * they then are. The Job would otherwise count one that saves and exits with 0 as a success.
   */
  async untrack(key: string, pods: Pod[]): Promise<Pod[]> {
    const untracked: Pod[] = [];
    await this.forEach(key, pods, async (pod) => {
      const { metadata } = pod;
      const finalizers = metadata.finalizers?.filter((name) => name !== JOB_TRACKING_FINALIZER);
      const wanted = { ...pod, metadata: { ...metadata, finalizers } };
      untracked.push(await this.context.caches.pods.patch(pod, wanted));
    });
    return untracked;
  }

  /** Each pod gets its own grace period. One that waits for its node is spared if it has since got it. */
  async delete(key: string, pods: Pod[]): Promise<void> {
    const { api, caches, log } = this.context;
    await this.forEach(key, pods, async (pod) => {
      const { uid, resourceVersion } = pod.metadata;
      const preconditions = pod.spec?.nodeName ? { uid } : { uid, resourceVersion };
      const terminating = await api.remove(PODS, pod.metadata, preconditions);
      if (terminating) caches.pods.learn(terminating);
      else caches.pods.learnGone(pod);
    });
    log.info({ workload: key, pods: pods.length }, 'deleted the pods of a failed Slice');
  }

  untrackStopped(key: string, pods: Pod[]): Promise<void> {
    return this.notingRefusal(key, 'cannot untrack a stopped pod', this.untrack(key, pods));
  }

  removeFromDeadHosts(key: string, workload: Workload | undefined, pods: Pod[]): Promise<void> {
    const removal = this.forEach(key, pods, (pod) => this.force(key, workload, pod));
    return this.notingRefusal(key, "cannot remove a dead host's pod", removal);
  }

  /** A refusal is remembered, so that the next plan pauses, and tells the user what to run instead. */
  private async notingRefusal(
    key: string,
    warning: string,
    write: Promise<unknown>,
  ): Promise<void> {
    const { clock, log } = this.context;
    const sentAt = clock.now();
    try {
      await write;
      this.writers.memories.update(key, { removalRefusedAt: undefined });
    } catch (error) {
      if (isRefusal(error)) {
        this.writers.memories.update(key, { removalRefusedAt: sentAt });
        log.warn({ workload: key, cause: messageOf(error) }, warning);
      }
      throw error;
    }
  }

  /** The deletion goes first, because our watch loses sight of a pod as soon as it has failed. */
  private async force(key: string, workload: Workload | undefined, pod: Pod): Promise<void> {
    const { api, caches, clock, log, observer } = this.context;
    const { name, uid } = pod.metadata;
    const node = pod.spec?.nodeName;
    const kept = await api.remove<Pod & { status?: PodStatus }>(PODS, pod.metadata, { uid }, 0);
    const message = `Node ${node} is silent and its Slice has failed or is gone, so pod ${name} was forced out`;
    // A finalizer keeps the pod until it has ended, which its kubelet will never report.
    if (kept?.metadata.finalizers?.length && !ENDED.includes(kept.status?.phase)) {
      const conditions = setCondition(
        kept.status?.conditions,
        // This lets a Job's podFailurePolicy tell the loss from a fault of the program.
        { type: 'DisruptionTarget', status: 'True', reason: 'DeadHostPodRemoved', message },
        clock.now(),
      );
      const failed = { ...kept, status: { ...kept.status, phase: 'Failed', conditions } };
      await patchIfChanged(api, PODS, kept, failed, 'status');
    }
    caches.pods.learnGone(pod);
    log.warn({ workload: key, pod: name, node }, "removed a dead host's pod");
    observer.onDeadHostPodRemoved?.();
    const { recorder } = this.writers;
    if (workload) recorder.warn(workload, 'DeadHostPodRemoved', message);
    else recorder.later(referenceTo(PODS, pod), 'Warning', 'DeadHostPodRemoved', message);
  }

  private async forEach(
    key: string,
    pods: Pod[],
    write: (pod: Pod) => Promise<void>,
  ): Promise<void> {
    const cache = this.context.caches.pods;
    const limit = new PQueue({ concurrency: PODS_AT_ONCE });
    const attempt = (pod: Pod): Promise<void> =>
      write(pod).catch((error: unknown) => {
        if (isNotFound(error)) return cache.learnGone(pod);
        this.writers.unconfirmed.add(key, () => this.readAgain(pod));
        throw error;
      });
    await allOrFirstError(pods.map((pod) => limit.add(() => attempt(pod))));
  }

  /** The roles allow no `get` of a pod, and a list also leaves out one that has failed. */
  private async readAgain(pod: Pod): Promise<void> {
    const { name, namespace, uid } = pod.metadata;
    const cache = this.context.caches.pods;
    const fieldSelector = `${KUEUE_PODS.fieldSelector},metadata.name=${name}`;
    const { items: listed } = await cache.refreshMatching({ namespace, fieldSelector });
    if (!listed.some(({ metadata }) => metadata.uid === uid)) cache.learnGone(pod);
  }
}
