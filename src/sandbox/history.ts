import type { Api } from '../kube/api.js';
import { Cache } from '../kube/cache.js';
import type { Slice } from '../slice/slice.js';
import type { Workload } from '../workload/workload.js';
import { conditionOf, holds } from './conditions.js';
import type { JobId } from './jobs/job-caches.js';
import { CUSTOM } from './kinds.js';

/**
 * Every version of every Workload that a watch has shown. A Retry lasts only until Kueue has seen
 * it, so polling would miss it.
 */
export class History {
  readonly workloads: Cache<Workload>;
  readonly slices: Cache<Slice>;
  private readonly versions: Workload[] = [];

  constructor(api: Api) {
    this.workloads = new Cache(api, CUSTOM.Workload);
    this.slices = new Cache(api, CUSTOM.Slice);
    this.workloads.onChange((_, after) => after && this.versions.push(after));
  }

  async start(): Promise<void> {
    await Promise.all([this.workloads.start(), this.slices.start()]);
  }

  async stop(): Promise<void> {
    await Promise.all([this.workloads.stop(), this.slices.stop()]);
  }

  /** The job's Workload as it is now. */
  workloadOf(job: JobId): Workload | undefined {
    return this.workloads.list().find((workload) => belongsTo(workload, job));
  }

  /** Oldest first. */
  versionsOf(job: JobId): Workload[] {
    return this.versions.filter((workload) => belongsTo(workload, job));
  }

  /** The states that its admission check went through. */
  statesOf(job: JobId): string[] {
    return changes(
      this.versionsOf(job).map(({ status }) => status?.admissionChecks?.[0]?.state),
    ).filter((state) => state !== undefined);
  }

  /** The reason for each time that it was evicted. */
  evictionsOf(job: JobId): string[] {
    const reasons = this.versionsOf(job).map((workload) =>
      holds(workload, 'Evicted') ? conditionOf(workload, 'Evicted')!.reason : undefined,
    );
    return changes(reasons).filter((reason) => reason !== undefined);
  }

  /** The Slices that carry its Workload's name and are not being deleted, by first partition. */
  slicesOf(job: JobId): Slice[] {
    const name = this.versionsOf(job).at(-1)?.metadata.name;
    return this.slices
      .list()
      .filter((slice) => name && ownerOf(slice) === name && !slice.metadata.deletionTimestamp)
      .sort((a, b) => a.spec.partitionIds[0]!.localeCompare(b.spec.partitionIds[0]!));
  }
}

/** The name of the Workload that uses the Slice. */
export function ownerOf(slice: Slice | undefined): string | undefined {
  return slice?.metadata.annotations?.['accelerator.gke.io/owner-workload-name'];
}

function belongsTo({ metadata }: Workload, job: JobId): boolean {
  const owner = metadata.ownerReferences?.[0];
  return (
    metadata.namespace === job.namespace && owner?.kind === job.kind && owner.name === job.name
  );
}

function changes<T>(values: T[]): T[] {
  return values.filter((value, index) => value !== values[index - 1]);
}
