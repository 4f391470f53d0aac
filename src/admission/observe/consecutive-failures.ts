import { isReady } from '../../slice/phase.js';
import { partitionsOfSlice, type Slice } from '../../slice/slice.js';

/** How many Slices in a row failed to form on each partition. A restart forgets it. */
export class ConsecutiveFailures {
  /** UIDs, so that a failure that is reported twice counts once. */
  private readonly failedSlices = new Map<string, Set<string>>();
  private readonly onceActive = new Set<string>();

  /** Call on every change of a Slice. */
  observe(before: Slice | undefined, after: Slice | undefined): void {
    if (before && before.metadata.uid !== after?.metadata.uid)
      this.onceActive.delete(before.metadata.uid);
    if (!after || !isReady(after) || this.onceActive.has(after.metadata.uid)) return;
    this.onceActive.add(after.metadata.uid);
    for (const partition of partitionsOfSlice(after.spec)) this.failedSlices.delete(partition);
  }

  /** Counts a failure, unless the Slice had formed, and returns its partitions with their counts. */
  record(slice: Slice): { partition: string; failures: number }[] {
    if (this.onceActive.has(slice.metadata.uid)) return [];
    return partitionsOfSlice(slice.spec).map((partition) => {
      const failed = (this.failedSlices.get(partition) ?? new Set<string>()).add(
        slice.metadata.uid,
      );
      this.failedSlices.set(partition, failed);
      return { partition, failures: failed.size };
    });
  }
}
