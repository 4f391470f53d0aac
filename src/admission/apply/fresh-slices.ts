import type { Workload } from '../../workload/workload.js';
import type { Caches } from '../observe/caches.js';

/**
 * The Slices that were created for a Workload which only we have written since. It is then still in
 * the reservation that they were made for, so the cache cannot show them as they were before it.
 */
export class FreshSlices {
  private readonly byKey = new Map<string, { version: string; uids: Set<string> }>();

  constructor(private readonly workloads: Caches['workloads']) {}

  of(key: string): ReadonlySet<string> | undefined {
    const entry = this.byKey.get(key);
    return entry?.version === this.workloads.get(key)?.metadata.resourceVersion
      ? entry?.uids
      : undefined;
  }

  add(key: string, { metadata }: Workload, uid: string): void {
    const version = metadata.resourceVersion;
    if (this.byKey.get(key)?.version !== version) this.byKey.set(key, { version, uids: new Set() });
    this.byKey.get(key)!.uids.add(uid);
  }

  /** Call it after each write of our own to the Workload. */
  follow(key: string, before: Workload, after: Workload): void {
    const entry = this.byKey.get(key);
    if (entry?.version === before.metadata.resourceVersion)
      entry.version = after.metadata.resourceVersion;
  }

  forget(key: string): void {
    this.byKey.delete(key);
  }
}
