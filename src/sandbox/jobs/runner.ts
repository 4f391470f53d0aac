import { Cache } from '../../kube/cache.js';
import type { KubeClient } from '../../kube/client.js';
import type { Index } from '../../kube/store.js';
import { idOf } from '../../kube/types.js';
import { holds } from '../conditions.js';
import { PODS } from '../kinds.js';
import { hostsOf } from '../kueue/assignment.js';
import { KUEUE, type Workload } from '../kueue/types.js';
import { edit, Loop } from '../loop.js';
import { type Pod, reportContainers } from '../pod-status.js';
import { mergePatch } from '../writes.js';
import { isOwnedBy, JobCaches, type JobId, jobKey, ownerKeys } from './job-caches.js';
import { hasEnded, type Job, type JobKind } from './job-kinds.js';

export interface RunnerOptions {
  /** How long pods outlast the job that stopped, as they do in their grace period. */
  podStopMs?: number;
}

const RANK = 'sandbox.slicegate.dev/rank';

export async function startRunner(api: KubeClient, options: RunnerOptions = {}): Promise<Runner> {
  const runner = new Runner(api, options);
  await runner.start();
  return runner;
}

/**
 * Stands in for the Job and JobSet controllers, the scheduler, the kubelets and the garbage
 * collector. An admitted job gets Pod objects bound to its assigned Nodes; nothing is run.
 */
export class Runner {
  readonly loop = new Loop((key) => this.step(key));
  private readonly caches: JobCaches;
  private readonly pods: Cache<Pod>;
  private readonly podsByJob: Index<Pod>;
  /** When each pod that was told to stop will be gone. */
  private readonly stopping = new Map<string, number>();
  /** UIDs of jobs whose work is done. */
  private readonly done = new Set<string>();

  constructor(
    private readonly api: KubeClient,
    readonly options: RunnerOptions,
  ) {
    this.caches = new JobCaches(api, (key) => this.loop.wake(key));
    this.pods = new Cache<Pod>(api, PODS, { selection: { labelSelector: RANK } });
    this.podsByJob = this.pods.index(ownerKeys);
  }

  async start(): Promise<void> {
    await Promise.all([this.pods, ...this.caches.all].map((cache) => cache.start()));
    this.loop.start();
  }

  async stop(): Promise<void> {
    await this.loop.stop();
    await Promise.all([this.pods, ...this.caches.all].map((cache) => cache.stop()));
  }

  /** Has the job's pods succeed, as soon as they run. */
  async finish(id: JobId): Promise<void> {
    const key = jobKey(id);
    await this.caches.find(key).cache.refresh(id);
    const { job } = this.caches.find(key);
    if (!job) throw new Error(`there is no ${id.kind} ${id.name}`);
    this.done.add(job.metadata.uid);
    this.loop.wake(key);
  }

  private async step(key: string): Promise<void> {
    await this.collectWorkloads(key);
    const { kind, cache, job, workload } = this.caches.find(key);
    const runs = job && !job.spec.suspend && (kind.isActive(job) || holds(workload, 'Admitted'));
    const keepsPods = runs || (job && hasEnded(job));
    await this.stopPods(key, (pod) => !keepsPods || !isOwnedBy(pod, job));
    if (!job || hasEnded(job)) return;

    const report = (state: Parameters<JobKind['report']>[1]): Promise<Job> =>
      edit(cache, job, (draft) => kind.report(draft, state), 'status');
    // As in Kubernetes, a job stops being active before its pods are gone.
    if (runs !== kind.isActive(job)) await report(runs ? 'running' : 'stopped');
    else if (runs && workload) {
      const done = this.done.has(job.metadata.uid);
      await this.createPods(key, kind, job, workload);
      await this.setPhase(key, done ? 'Succeeded' : 'Running');
      if (done) await report('complete');
    }
  }

  private async collectWorkloads(key: string): Promise<void> {
    const { cache, job } = this.caches.find(key);
    const orphans = this.caches.workloadsByJob
      .get(key)
      .filter((workload) => !workload.metadata.deletionTimestamp && !isOwnedBy(workload, job));
    if (orphans.length === 0) return;
    const live = await this.api.get(cache.resource, idOf(key.split(':')[1]!));
    for (const orphan of orphans)
      if (!isOwnedBy(orphan, live)) await this.caches.workloads.remove(orphan);
  }

  private livePods(key: string): Pod[] {
    return this.podsByJob.get(key).filter(({ metadata }) => !this.stopping.has(metadata.uid));
  }

  private async stopPods(key: string, mustStop: (pod: Pod) => boolean): Promise<void> {
    const goneAt = Date.now() + (this.options.podStopMs ?? 0);
    for (const pod of this.livePods(key))
      if (mustStop(pod)) this.stopping.set(pod.metadata.uid, goneAt);
    await settle(
      this.podsByJob.get(key).map(async (pod) => {
        const remaining = (this.stopping.get(pod.metadata.uid) ?? NaN) - Date.now();
        if (remaining > 0) this.loop.wakeAfter(key, remaining);
        else if (remaining <= 0) {
          await this.api.remove(PODS, pod.metadata);
          this.pods.learnGone(pod);
          this.stopping.delete(pod.metadata.uid);
        }
      }),
    );
  }

  /** Pods that Kueue gave no Node are left out. */
  private async createPods(
    key: string,
    kind: JobKind,
    job: Job,
    workload: Workload,
  ): Promise<void> {
    const { name, namespace, uid } = job.metadata;
    const owner = { apiVersion: kind.resource.apiVersion, kind: kind.resource.kind, name, uid };
    const present = new Set(
      this.livePods(key).map(
        ({ metadata: { labels } }) => `${labels![KUEUE.podSet]}/${labels![RANK]}`,
      ),
    );
    const missing = kind.groupsOf(job).flatMap((group) => {
      const { name: podSet, template } = group;
      const assignment = workload.status?.admission?.podSetAssignments?.find(
        (candidate) => candidate.name === podSet,
      );
      return hostsOf(assignment)
        .map((nodeName, rank) => ({
          metadata: {
            namespace,
            generateName: `${name}-${podSet}-${rank}-`,
            ownerReferences: [owner],
            labels: {
              ...template.metadata?.labels,
              ...kind.labelsOf(job, group, rank),
              [KUEUE.podSet]: podSet,
              [RANK]: String(rank),
            },
            annotations: {
              ...template.metadata?.annotations,
              [KUEUE.workload]: workload.metadata.name,
            },
          },
          // With no kubelet to confirm a deletion, there can be no grace period.
          spec: {
            ...template.spec,
            nodeName,
            schedulingGates: [],
            terminationGracePeriodSeconds: 0,
          },
        }))
        .filter((_, rank) => !present.has(`${podSet}/${rank}`));
    });
    await settle(missing.map(async (pod) => this.pods.learn(await this.api.create(PODS, pod))));
  }

  private async setPhase(key: string, phase: 'Running' | 'Succeeded'): Promise<void> {
    const behind = this.livePods(key).filter(({ status }) => status?.phase !== phase);
    await settle(
      behind.map(async (pod) => {
        const draft = structuredClone(pod);
        reportContainers(
          draft,
          phase === 'Running' ? { is: 'running' } : { is: 'ended', exitCode: 0 },
        );
        const { status } = draft;
        this.pods.learn(await mergePatch(this.api, PODS, pod.metadata, { status }, 'status'));
      }),
    );
  }
}

/** Lets every write end before a failure has the step run again. */
async function settle(writes: Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(writes);
  await Promise.all(writes);
}
