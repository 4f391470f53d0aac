import type { Api } from '../../kube/api.js';
import { Cache } from '../../kube/cache.js';
import type { Index } from '../../kube/store.js';
import { keyOf, type KubeObject, type ObjectId } from '../../kube/types.js';
import { CUSTOM } from '../kinds.js';
import type { Workload } from '../kueue/types.js';
import { type Job, JOB_KINDS, type JobKind } from './job-kinds.js';

export interface JobId extends ObjectId {
  kind: string;
}

export function jobKey(id: JobId): string {
  return `${id.kind}:${keyOf(id)}`;
}

/** The keys of the jobs that own a Workload or a pod. */
export function ownerKeys({ metadata: { namespace, ownerReferences = [] } }: KubeObject): string[] {
  return ownerReferences
    .filter(({ kind }) => Object.hasOwn(JOB_KINDS, kind))
    .map(({ kind, name }) => jobKey({ kind, namespace, name }));
}

export function isOwnedBy({ metadata }: KubeObject, job: Job | undefined): boolean {
  return metadata.ownerReferences?.some(({ uid }) => uid === job?.metadata.uid) ?? false;
}

/** Jobs, JobSets and Workloads. A change to any of them is reported under the job's key. */
export class JobCaches {
  readonly workloads: Cache<Workload>;
  readonly workloadsByJob: Index<Workload>;
  private readonly jobs = new Map<string, Cache<Job>>();

  constructor(api: Api, onChange: (jobKey: string) => void) {
    this.workloads = new Cache<Workload>(api, CUSTOM.Workload);
    this.workloadsByJob = this.workloads.index(ownerKeys);
    this.workloads.onChange((before, after) => ownerKeys((after ?? before)!).forEach(onChange));
    for (const [kind, { resource }] of Object.entries(JOB_KINDS)) {
      const cache = new Cache(api, resource);
      cache.onChange((before, after) => onChange(jobKey({ kind, ...(after ?? before)!.metadata })));
      this.jobs.set(kind, cache);
    }
  }

  get all(): Pick<Cache<KubeObject>, 'start' | 'stop'>[] {
    return [this.workloads, ...this.jobs.values()];
  }

  find(key: string): { kind: JobKind; cache: Cache<Job>; job?: Job; workload?: Workload } {
    const [kind, id] = key.split(':') as [keyof typeof JOB_KINDS, string];
    const cache = this.jobs.get(kind)!;
    const job = cache.get(id);
    const workload = this.workloadsByJob.get(key).find((owned) => isOwnedBy(owned, job));
    return { kind: JOB_KINDS[kind], cache, job, workload };
  }
}
