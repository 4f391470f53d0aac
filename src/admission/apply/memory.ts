import type { Workload } from '../../workload/workload.js';
import type { Plan } from '../decide/plan.js';
import type { CreateFailure, Snapshot } from '../decide/snapshot.js';

/** What a key's own writes have shown, and no object in the cluster does. A new leader starts without it. */
interface Memory {
  createFailure?: CreateFailure & { consecutiveFailures: number };
  /**
   * The UIDs of the Slices that were created for a Workload which only we have written since, up to
   * `version`. It is then still in the reservation that they were made for, so the cache cannot show
   * them as they were before it.
   */
  fresh?: { version: string; uids: Set<string> };
  repairRefusal?: string;
  removalRefusedAt?: number;
}

/** One memory for each key that has anything to remember. */
export class Memories {
  private readonly byKey = new Map<string, Memory>();

  of(key: string): Readonly<Memory> {
    return this.byKey.get(key) ?? {};
  }

  /** A field that is given as undefined is forgotten. */
  update(key: string, changes: Memory): void {
    const memory = { ...this.of(key), ...changes };
    if (Object.values(memory).some((value) => value !== undefined)) this.byKey.set(key, memory);
    else this.byKey.delete(key);
  }

  /** The part of a Snapshot that comes from memory. */
  recall(key: string, workload: Workload | undefined): Partial<Snapshot> {
    const { fresh, ...rest } = this.of(key);
    const isCurrent = fresh?.version === workload?.metadata.resourceVersion;
    return { ...rest, freshSlices: isCurrent ? fresh?.uids : undefined };
  }

  /** Forgets whatever this plan no longer rests on. */
  keepFor(key: string, { rule, createFailure }: Plan): void {
    const kept = this.byKey.get(key);
    if (!kept) return;
    this.update(key, {
      createFailure: createFailure && kept.createFailure,
      fresh: rule === 'forming' ? kept.fresh : undefined,
      repairRefusal: rule === 'repair-failed' ? kept.repairRefusal : undefined,
      removalRefusedAt: rule === 'gone' ? undefined : kept.removalRefusedAt,
    });
  }

  noteCreated(key: string, { metadata }: Workload, uid: string): void {
    const { fresh } = this.of(key);
    const version = metadata.resourceVersion;
    if (fresh?.version === version) fresh.uids.add(uid);
    else this.update(key, { fresh: { version, uids: new Set([uid]) } });
  }

  /** Call it after each write of our own to the Workload. */
  noteWritten(key: string, before: Workload, after: Workload): void {
    const { fresh } = this.of(key);
    if (fresh?.version === before.metadata.resourceVersion)
      fresh.version = after.metadata.resourceVersion;
  }
}
