import { Cache } from '../../kube/cache.js';
import type { KubeClient } from '../../kube/client.js';
import type { Index } from '../../kube/store.js';
import { idOf } from '../../kube/types.js';
import { holds } from '../conditions.js';
import { PODS } from '../kinds.js';
import { Kubelet } from '../kubelet.js';
import { hostsOf } from '../kueue/assignment.js';
import { KUEUE, type Workload } from '../kueue/types.js';
import { edit, Loop } from '../loop.js';
import type { Pod } from '../pod-status.js';
import type { Timings } from '../timings.js';
import { Hosts } from './hosts.js';
import { isOwnedBy, JobCaches, type JobId, jobKey, ownerKeys } from './job-caches.js';
import { hasEnded, JOB_INDEX, type Job, type JobKind } from './job-kinds.js';

type RunnerOptions = Pick<Timings, 'podGraceMs'>;

const RANK = 'sandbox.slicegate.dev/rank';

export async function startRunner(api: KubeClient, options: RunnerOptions): Promise<Runner> {
  const runner = new Runner(api, options);
  await runner.start();
  return runner;
}

/**
 * Stands in for the Job and JobSet controllers and the garbage collector. An admitted job gets a
 * Pod object for each assigned Node, and a new one for any that fails or is deleted.
 */
export class Runner {
  readonly loop = new Loop((key) => this.step(key));
  readonly kubelet: Kubelet;
  private readonly caches: JobCaches;
  private readonly pods: Cache<Pod>;
  private readonly podsByJob: Index<Pod>;
  private readonly hosts: Hosts;
  /** UIDs of jobs whose work is done. */
  private readonly done = new Set<string>();

  constructor(
    private readonly api: KubeClient,
    private readonly options: RunnerOptions,
  ) {
    this.caches = new JobCaches(api, (key) => this.loop.wake(key));
    this.pods = new Cache<Pod>(api, PODS, { selection: { labelSelector: RANK } });
    this.podsByJob = this.pods.index(ownerKeys);
    const wake = (pod: Pod): void => ownerKeys(pod).forEach((key) => this.loop.wake(key));
    this.pods.onChange((before, after) => wake((after ?? before)!));
    this.kubelet = new Kubelet(api, this.pods, options);
    this.hosts = new Hosts(api, this.pods, wake);
  }

  async start(): Promise<void> {
    await Promise.all(
      [this.pods, this.hosts.nodes, ...this.caches.all].map((cache) => cache.start()),
    );
    this.loop.start();
  }

  async stop(): Promise<void> {
    await Promise.all([this.loop.stop(), this.kubelet.stop()]);
    await Promise.all(
      [this.pods, this.hosts.nodes, ...this.caches.all].map((cache) => cache.stop()),
    );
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

  /** Has the running pods of one replica of a JobSet succeed. */
  async finishReplica(id: JobId, index: number): Promise<void> {
    const pods = this.livePods(jobKey(id));
    await this.finishPods(
      pods.filter(({ metadata }) => metadata.labels![JOB_INDEX] === `${index}`),
    );
  }

  private async step(key: string): Promise<void> {
    await this.collectWorkloads(key);
    const { kind, cache, job, workload } = this.caches.find(key);
    const runs = job && !job.spec.suspend && (kind.isActive(job) || holds(workload, 'Admitted'));
    const keepsPods = runs || (job && hasEnded(job));
    const stays = (pod: Pod): boolean =>
      isOwnedBy(pod, job) && (hasSucceeded(pod) || (!!keepsPods && pod.status?.phase !== 'Failed'));
    const leaving = this.livePods(key).filter((pod) => !stays(pod));
    await settle(leaving.map((pod) => this.pods.remove(pod)));
    if (!job || hasEnded(job)) return;

    const report = (state: Parameters<JobKind['report']>[1]): Promise<Job> =>
      edit(cache, job, (draft) => kind.report(draft, state), 'status');
    // As in Kubernetes, a job stops being active before its pods are gone.
    if (runs !== kind.isActive(job)) await report(runs ? 'running' : 'stopped');
    else if (runs && workload) {
      await this.createPods(key, kind, job, workload);
      await this.schedulePods(key);
      if (!this.done.has(job.metadata.uid)) return;
      await this.finishPods(this.livePods(key));
      if (this.livePods(key).every(hasSucceeded)) await report('complete');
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
    return this.podsByJob.get(key).filter(({ metadata }) => !metadata.deletionTimestamp);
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
    const terminationGracePeriodSeconds = Math.ceil(this.options.podGraceMs / 1000);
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
          spec: this.hosts.place(
            { terminationGracePeriodSeconds, ...template.spec, schedulingGates: [] },
            nodeName,
          ),
        }))
        .filter((_, rank) => !present.has(`${podSet}/${rank}`));
    });
    await settle(missing.map(async (pod) => this.pods.learn(await this.api.create(PODS, pod))));
  }

  private async schedulePods(key: string): Promise<void> {
    const unbound = this.livePods(key).filter(({ spec }) => !spec?.nodeName);
    await settle(unbound.map((pod) => this.hosts.schedule(pod)));
  }

  private async finishPods(pods: Pod[]): Promise<void> {
    const running = pods.filter(({ status }) => status?.phase === 'Running');
    if (running.length > 0) await this.kubelet.finish(running);
  }
}

function hasSucceeded({ status }: Pod): boolean {
  return status?.phase === 'Succeeded';
}

/** Lets every write end before a failure has the step run again. */
async function settle(writes: Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(writes);
  await Promise.all(writes);
}
