import type { Cache } from '../kube/cache.js';
import { type KubeClient, pathOf } from '../kube/client.js';
import { keyOf } from '../kube/types.js';
import { PODS } from './kinds.js';
import { edit, Loop } from './loop.js';
import { type Containers, hasEnded, type Pod, reportContainers } from './pod-status.js';
import { REAL_TIMINGS, type Timings } from './timings.js';

/** A pod with this image stays in ImagePullBackOff. */
export const BAD_IMAGE = 'example.invalid/no-such-image';
/** The pod annotation that picks one of `STOPS`. The default is `ignore`. */
export const ON_SIGTERM = 'sandbox.slicegate.dev/on-sigterm';

const KILLED = 137;
const STOPS = {
  ignore: { shareOfGrace: 1, exitCode: KILLED },
  save: { shareOfGrace: 0.5, exitCode: 0 },
  quit: { shareOfGrace: 0, exitCode: 143 },
};

/** Plays every node's kubelet: a bound pod runs until it is deleted, or is told to end. */
export class Kubelet {
  readonly loop = new Loop((key) => this.step(key));
  /** Exits that are still to be reported, by pod UID. */
  private readonly exits = new Map<string, { exitCode: number; onReported: () => void }>();
  /** When each terminating pod got its SIGTERM, by UID. */
  private readonly signalled = new Map<string, number>();
  private readonly freezes = new Set<(pod: Pod) => boolean>();

  constructor(
    private readonly api: KubeClient,
    readonly pods: Cache<Pod>,
    private readonly timings: Pick<Timings, 'podGraceMs'>,
  ) {
    pods.onChange((before, after) => {
      if (before && before.metadata.uid !== after?.metadata.uid) {
        this.signalled.delete(before.metadata.uid);
        this.settleExit(before);
      }
      if (after) this.loop.wake(keyOf(after.metadata));
    });
    this.wakeAll();
    this.loop.start();
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  finish(pods: Pod[]): Promise<void> {
    return this.exit(pods, 0);
  }

  /** Each pod fails, or its containers restart if its `restartPolicy` says so. */
  crash(pods: Pod[], exitCode = 1): Promise<void> {
    return this.exit(pods, exitCode);
  }

  /** Pods that pass `test` do not start, end or go away until the returned function is called. */
  freeze(test: (pod: Pod) => boolean): () => void {
    this.freezes.add(test);
    return () => {
      this.freezes.delete(test);
      this.wakeAll();
    };
  }

  /** The host confirms nothing until the returned function boots it. Its containers are dead then. */
  powerOff(host: string): () => void {
    const thaw = this.freeze(({ spec }) => spec?.nodeName === host);
    return () => {
      for (const pod of this.runningOn([host])) void this.crash([pod], KILLED);
      thaw();
    };
  }

  runningOn(hosts: string[]): Pod[] {
    return this.pods
      .list()
      .filter(({ spec, status }) => status?.phase === 'Running' && hosts.includes(spec!.nodeName!));
  }

  private wakeAll(): void {
    for (const { metadata } of this.pods.list()) this.loop.wake(keyOf(metadata));
  }

  /** Resolves once each pod's exit is in its status, or the pod is gone. */
  private async exit(pods: Pod[], exitCode: number): Promise<void> {
    if (pods.length === 0) throw new Error('there is no pod to end');
    const exitOne = (pod: Pod): Promise<void> =>
      new Promise((onReported) => {
        const key = keyOf(pod.metadata);
        if (this.pods.get(key)?.metadata.uid !== pod.metadata.uid) return onReported();
        this.settleExit(pod);
        this.exits.set(pod.metadata.uid, { exitCode, onReported });
        this.loop.wake(key);
      });
    await Promise.all(pods.map(exitOne));
  }

  private settleExit({ metadata: { uid } }: Pod): void {
    this.exits.get(uid)?.onReported();
    this.exits.delete(uid);
  }

  private async step(key: string): Promise<void> {
    const pod = this.pods.get(key);
    if (!pod?.spec?.nodeName || [...this.freezes].some((test) => test(pod))) return;
    const { uid, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
    const exitCode = this.exits.get(uid)?.exitCode;
    if (hasEnded(pod)) {
      this.settleExit(pod);
      if (deletionGracePeriodSeconds) await this.confirmDeletion(pod);
    } else if (exitCode !== undefined) {
      await this.report(pod, { is: restarts(pod, exitCode) ? 'restarted' : 'ended', exitCode });
      this.settleExit(pod);
    } else if (deletionTimestamp) await this.terminate(pod);
    else if (!pod.status?.containerStatuses) {
      const containers: { image?: string }[] = pod.spec.containers ?? [];
      const pulls = containers.every(({ image }) => image !== BAD_IMAGE);
      await this.report(pod, { is: pulls ? 'running' : 'pulling in vain' });
    }
  }

  private async terminate(pod: Pod): Promise<void> {
    const { uid, annotations, deletionGracePeriodSeconds = 0 } = pod.metadata;
    const habit = pod.status?.phase === 'Running' ? annotations?.[ON_SIGTERM] : 'quit';
    const { shareOfGrace, exitCode } = STOPS[habit as keyof typeof STOPS] ?? STOPS.ignore;
    // The API server gives the default to a pod that sets no grace, and only that one is sped up.
    const ownMs = deletionGracePeriodSeconds * 1000;
    const graceMs = ownMs === REAL_TIMINGS.podGraceMs ? this.timings.podGraceMs : ownMs;
    if (!this.signalled.has(uid)) this.signalled.set(uid, Date.now());
    const remaining = this.signalled.get(uid)! + graceMs * shareOfGrace - Date.now();
    if (remaining > 0) this.loop.wakeAfter(keyOf(pod.metadata), remaining);
    else await this.report(pod, { is: 'ended', exitCode });
  }

  private async report(pod: Pod, containers: Containers): Promise<void> {
    await edit(this.pods, pod, (draft) => reportContainers(draft, containers), 'status');
  }

  private async confirmDeletion({ metadata }: Pod): Promise<void> {
    await this.api.request({
      method: 'DELETE',
      path: pathOf(PODS, metadata),
      body: { gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } },
    });
  }
}

function restarts({ metadata, spec }: Pod, exitCode: number): boolean {
  if (metadata.deletionTimestamp) return false;
  return (
    spec?.restartPolicy === 'Always' || (spec?.restartPolicy === 'OnFailure' && exitCode !== 0)
  );
}
