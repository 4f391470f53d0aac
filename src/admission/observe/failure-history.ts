import type { Policy } from '../../config/policy.js';
import type { Clock } from '../../kube/clock.js';
import type { Store } from '../../kube/store.js';
import { isReady } from '../../slice/phase.js';
import { partitionsOfSlice, type Slice } from '../../slice/slice.js';
import { type Incident, withFailure } from '../decide/hardware/blame.js';
import {
  FAILURES_PER_PARTITION,
  failuresOf,
  hasFormedSinceFailure,
  type History,
  merged,
  NO_HISTORY,
  type PastQuarantine,
  pruned,
} from '../decide/hardware/history.js';

/**
 * The history as this replica knows it. Decisions read it from here and never wait for the stored
 * copy, which the history reconciler keeps in step.
 */
export class FailureHistory {
  private history = NO_HISTORY;
  private latestStamp = -Infinity;
  /** The UIDs of the Slices that exist and have been seen ready. */
  private readonly onceReady = new Set<string>();
  private readonly listeners: (() => void)[] = [];

  constructor(
    private readonly slices: Store<Slice>,
    private readonly clock: Pick<Clock, 'now'>,
    private readonly policy: Policy,
  ) {
    slices.onChange((before, after) => {
      if (before && before.metadata.uid !== after?.metadata.uid)
        this.onceReady.delete(before.metadata.uid);
      if (!after || !isReady(after) || this.onceReady.has(after.metadata.uid)) return;
      this.onceReady.add(after.metadata.uid);
      this.noteFormed(after);
    });
  }

  get current(): History {
    return this.history;
  }

  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  hasBeenReady(slice: Slice): boolean {
    return this.onceReady.has(slice.metadata.uid);
  }

  addFailure(incident: Omit<Incident, 'at' | 'readySlices'>): void {
    const readySlices = this.slices.list().filter(isReady).length;
    this.expire();
    this.change(withFailure(this.history, { ...incident, at: this.stamp(), readySlices }));
  }

  /** Adds it, or replaces the one of the same partition and failure. */
  setQuarantine(quarantine: PastQuarantine): void {
    this.change(merged(this.history, { ...NO_HISTORY, quarantines: [quarantine] }));
  }

  /** Takes in what earlier leaders stored, and notes the Slices that have formed since. */
  adopt(stored: History): void {
    this.history = merged(stored, this.history);
    // The last leader's clock may have been ahead of ours.
    for (const at of [this.history.failures.at(-1)?.at, ...Object.values(this.history.formed)])
      this.latestStamp = Math.max(this.latestStamp, at ?? -Infinity);
    this.expire();
    for (const slice of this.slices.list().filter(isReady)) this.noteFormed(slice);
  }

  private noteFormed(slice: Slice): void {
    const { history } = this;
    // A Slice that is on record as failed can still read ready in a cache that lags.
    if (history.failures.some(({ uid }) => uid === slice.metadata.uid)) return;
    const recovered = partitionsOfSlice(slice.spec).filter(
      (partition) =>
        failuresOf(history, partition).length > 0 && !hasFormedSinceFailure(history, partition),
    );
    if (recovered.length === 0) return;
    const at = this.stamp();
    const formed = Object.fromEntries(recovered.map((partition) => [partition, at]));
    this.change(merged(history, { ...NO_HISTORY, formed }));
  }

  /** The order of a failure and a forming decides a count, so no two stamps are equal. */
  private stamp(): number {
    return (this.latestStamp = Math.max(this.clock.now(), this.latestStamp + 1));
  }

  private expire(): void {
    const { failureWindowMs, quarantineAfter, quarantineAfterRunFailures } = this.policy;
    const kept = Math.max(FAILURES_PER_PARTITION, quarantineAfter, quarantineAfterRunFailures);
    this.history = pruned(this.history, this.clock.now() - failureWindowMs, kept);
  }

  private change(history: History): void {
    if (history === this.history) return;
    this.history = history;
    for (const listener of this.listeners) listener();
  }
}
