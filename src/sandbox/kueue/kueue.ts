import type { Api } from '../../kube/api.js';
import { Cache } from '../../kube/cache.js';
import { NODES } from '../../kube/resources.js';
import { keyOf, type KubeObject, type Resource } from '../../kube/types.js';
import type { AdmissionCheck } from '../../workload/workload.js';
import { holds } from '../conditions.js';
import { JobCaches } from '../jobs/job-caches.js';
import { CUSTOM } from '../kinds.js';
import { edit, Loop } from '../loop.js';
import { syncJob } from './job-sync.js';
import { advance, syncChecks } from './lifecycle.js';
import { queueOf, schedule, type SchedulerSources } from './scheduler.js';
import { KUEUE } from './types.js';

/** The key of the scheduler's pass. A job's key has a colon, and a Workload's only a slash. */
const SCHEDULE = 'schedule';

export async function startKueue(api: Api): Promise<Kueue> {
  const kueue = new Kueue(api);
  await kueue.start();
  return kueue;
}

/** Stands in for Kueue, for Jobs and JobSets. It needs the CRDs of Kueue and of JobSet. */
export class Kueue {
  readonly loop = new Loop((key) => this.step(key));
  private readonly jobs: JobCaches;
  private readonly sources: SchedulerSources;
  private readonly priorities: Cache<KubeObject>;
  private readonly caches: JobCaches['all'];

  constructor(private readonly api: Api) {
    this.jobs = new JobCaches(api, (key) => this.loop.wake(key));
    this.caches = this.jobs.all;
    const { workloads } = this.jobs;
    workloads.onChange((_, after) => {
      if (after) this.loop.wake(keyOf(after.metadata));
      this.loop.wake(SCHEDULE);
    });
    const follow = <T extends KubeObject>(resource: Resource<T>): Cache<T> => {
      const cache = new Cache(api, resource);
      cache.onChange(() => this.loop.wake(SCHEDULE));
      this.caches.push(cache);
      return cache;
    };
    this.priorities = follow(CUSTOM.WorkloadPriorityClass);
    this.sources = {
      workloads,
      nodes: follow(NODES),
      flavors: follow(CUSTOM.ResourceFlavor),
      topologies: follow(CUSTOM.Topology),
      checks: follow<AdmissionCheck>(CUSTOM.AdmissionCheck),
      clusterQueues: follow(CUSTOM.ClusterQueue),
      localQueues: follow(CUSTOM.LocalQueue),
    };
    for (const queues of [this.sources.clusterQueues, this.sources.localQueues]) {
      queues.onChange(() =>
        workloads.list().forEach(({ metadata }) => this.loop.wake(keyOf(metadata))),
      );
    }
  }

  async start(): Promise<void> {
    await Promise.all(this.caches.map((cache) => cache.start()));
    this.loop.start();
  }

  async stop(): Promise<void> {
    await this.loop.stop();
    await Promise.all(this.caches.map((cache) => cache.stop()));
  }

  private step(key: string): Promise<void> {
    const { api, jobs, priorities, sources } = this;
    if (key === SCHEDULE) return schedule(sources);
    if (key.includes(':')) return syncJob(key, { api, jobs, priorities, flavors: sources.flavors });
    return this.stepWorkload(key);
  }

  private async stepWorkload(key: string): Promise<void> {
    const { workloads } = this.jobs;
    const workload = workloads.get(key);
    if (!workload) return;
    const { deletionTimestamp, finalizers = [] } = workload.metadata;
    if (deletionTimestamp || holds(workload, 'Finished')) {
      if (!finalizers.includes(KUEUE.finalizer)) return;
      const others = finalizers.filter((finalizer) => finalizer !== KUEUE.finalizer);
      await edit(workloads, workload, (draft) => (draft.metadata.finalizers = others));
    } else if (holds(workload, 'DeactivationTarget') && workload.spec.active !== false) {
      await edit(workloads, workload, (draft) => (draft.spec.active = false));
    } else {
      const queue = queueOf(workload, this.sources);
      const change = (draft: typeof workload): void => {
        if (queue) syncChecks(draft, queue);
        const due = advance(draft, Date.now());
        if (due) this.loop.wakeAfter(key, due - Date.now());
      };
      await edit(workloads, workload, change, 'status');
    }
  }
}
