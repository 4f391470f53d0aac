import { ownerKeyOf } from '../../admission/observe/view.js';
import { versionOf } from '../../kube/cache.js';
import type { Clock } from '../../kube/clock.js';
import type { Store } from '../../kube/store.js';
import type { KubeObject } from '../../kube/types.js';
import type { Slice } from '../../slice/slice.js';

interface Replaced {
  slice: Slice;
  /** The version that replaced it. A cache does not tell the version of a removal. */
  by?: bigint;
}

/**
 * Recent versions of each Workload's Slices. A controller deletes a Slice right after its Retry, so
 * the present Slices cannot tell whether that Retry was right. Workloads and Slices are stored in
 * one place, so their resource versions say which change came first.
 */
export class SliceVersions {
  private recent = new Map<string, Replaced[]>();
  private older = new Map<string, Replaced[]>();
  private turnedAt = 0;

  /** A version is kept for `keepMs` at least. */
  constructor(slices: Store<Slice>, clock: Clock, keepMs: number) {
    slices.onChange((before, after) => {
      const owner = before && ownerKeyOf(before);
      if (!owner) return;
      if (Math.abs(clock.now() - this.turnedAt) > keepMs) {
        this.older = this.recent;
        this.recent = new Map();
        this.turnedAt = clock.now();
      }
      const by = after?.metadata.uid === before.metadata.uid ? versionOf(after) : undefined;
      if (!this.recent.get(owner)?.push({ slice: before, by }))
        this.recent.set(owner, [{ slice: before, by }]);
    });
  }

  /**
   * What the Workload's Slices may have been when `written` was stored: with those that have been
   * removed, and if there are any, also without them.
   */
  asOf(written: KubeObject, key: string, present: Slice[]): Slice[][] {
    const at = versionOf(written);
    const replaced = [...(this.older.get(key) ?? []), ...(this.recent.get(key) ?? [])].filter(
      ({ slice }) => versionOf(slice) <= at,
    );
    const certain = [
      ...present.filter((slice) => versionOf(slice) <= at),
      ...replaced.flatMap(({ slice, by }) => (by !== undefined && by > at ? slice : [])),
    ];
    const removed = replaced.flatMap(({ slice, by }) => (by === undefined ? slice : []));
    return removed.length > 0 ? [certain, [...certain, ...removed]] : [certain];
  }
}
