import { isDeepStrictEqual } from 'node:util';
import type { Policy } from '../../config/policy.js';
import type { Clock } from '../../kube/clock.js';
import type { Index } from '../../kube/store.js';
import { isReady, phaseOf } from '../../slice/phase.js';
import { partitionsOfSlice, type Slice } from '../../slice/slice.js';
import { type Incident, withFailures } from '../decide/hardware/blame.js';
import {
  FAILURES_PER_PARTITION,
  failuresOf,
  hasFormedSinceFailure,
  type History,
  NO_HISTORY,
  pruned,
  rebased,
} from '../decide/hardware/history.js';
import type { ClusterView } from './view.js';

const EXPIRY_INTERVAL_MS = 1000;

/**
 * The history as this replica knows it. Decisions read it from here and never wait for the stored
 * copy, which the history reconciler keeps in step.
 */
export class FailureHistory {
  /** What was stored when this replica last read or wrote it. */
  lastStored = NO_HISTORY;
  private hasLoaded = false;
  private history = NO_HISTORY;
  private latestStamp = -Infinity;
  private expiredAt = -Infinity;
  private lastFormedAt = -Infinity;
  /** The UIDs of the Slices that exist and have been seen ready, and of those that are on record. */
  private readonly onceReady = new Set<string>();
  private readonly reported = new Set<string>();
  private readonly slicesByState: Index<Slice>;
  private readonly listeners: (() => void)[] = [];

  constructor(
    private readonly view: ClusterView,
    private readonly clock: Pick<Clock, 'now'>,
    private readonly policy: Policy,
  ) {
    const { slices } = view.stores;
    this.slicesByState = slices.index((slice) => [isReady(slice) ? 'ready' : phaseOf(slice)]);
    slices.onChange((before, after) => {
      if (before && before.metadata.uid !== after?.metadata.uid)
        for (const uids of [this.onceReady, this.reported]) uids.delete(before.metadata.uid);
      if (!after || !isReady(after) || this.onceReady.has(after.metadata.uid)) return;
      this.onceReady.add(after.metadata.uid);
      this.lastFormedAt = Math.max(this.clock.now(), this.latestStamp + 1);
      this.noteFormed([after]);
    });
  }

  get current(): History {
    return this.history;
  }

  /** Whether this leader has read the stored history, or found that it may not. */
  get isLoaded(): boolean {
    return this.hasLoaded;
  }

  set isLoaded(isLoaded: boolean) {
    const isFirst = isLoaded && !this.hasLoaded;
    this.hasLoaded = isLoaded;
    if (isFirst) this.notify();
  }

  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  hasBeenReady(slice: Slice): boolean {
    return this.onceReady.has(slice.metadata.uid);
  }

  /** It stays true while the Slice exists, even if the entry was deleted or crowded out. */
  isReported({ metadata: { uid } }: Slice): boolean {
    return this.reported.has(uid) || this.history.failures.some((failure) => failure.uid === uid);
  }

  /** Its cost does not grow with the failures before it, because the history is bounded. */
  record(incidents: Incident[]): void {
    for (const { metadata } of incidents.map(({ slice }) => slice))
      if (this.view.sliceByName(metadata.name)?.metadata.uid === metadata.uid)
        this.reported.add(metadata.uid);
    const forming = this.slicesByState.get('forming');
    const fleet = {
      at: this.stamp(),
      cluster: this.view,
      readySlices: this.slicesByState.count('ready'),
      formingSlices: forming.filter(({ metadata }) => !this.reported.has(metadata.uid)).length,
      lastFormedAt: this.lastFormedAt,
    };
    this.expire();
    this.set(withFailures(this.history, incidents, fleet));
  }

  /** `history` must have been derived from `current` in this tick. */
  set(history: History): void {
    if (history === this.history) return;
    this.history = history;
    this.notify();
  }

  /** Takes in what is stored. `base` is what `lastStored` was before that was read. */
  adopt(stored: History, base: History): void {
    const before = this.history;
    this.history = this.unexpired(rebased(stored, base, before));
    this.lastStored = stored;
    // The last leader's clock may have been ahead of ours.
    for (const at of [this.history.failures.at(-1)?.at, ...Object.values(this.history.formed)])
      this.latestStamp = Math.max(this.latestStamp, at ?? -Infinity);
    this.noteFormed(this.slicesByState.get('ready'));
    const ids = ({ failures, holds, downtimes }: History): unknown => [
      failures.map(({ uid }) => uid),
      holds,
      downtimes.filter(({ until }) => until === undefined).length,
    ];
    if (!isDeepStrictEqual(ids(before), ids(this.history))) this.notify();
  }

  /** Drops what is too old or too much. In a burst of failures, once a second is often enough. */
  expire(): void {
    const now = this.clock.now();
    if (Math.abs(now - this.expiredAt) < EXPIRY_INTERVAL_MS) return;
    this.expiredAt = now;
    this.history = this.unexpired(this.history);
  }

  private noteFormed(slices: Slice[]): void {
    const { history } = this;
    if (history.failures.length === 0) return;
    const recovered = slices.flatMap(({ metadata, spec }) =>
      partitionsOfSlice(spec).filter((partition) => {
        const failures = failuresOf(history, partition);
        // A Slice that is on record as failed can still read ready in a cache that lags.
        const isSound = failures.every(({ uid }) => uid !== metadata.uid);
        return failures.length > 0 && isSound && !hasFormedSinceFailure(history, partition);
      }),
    );
    if (recovered.length === 0) return;
    const at = this.stamp();
    const formed = Object.fromEntries(recovered.map((partition) => [partition, at]));
    this.set({ ...history, formed: { ...history.formed, ...formed } });
  }

  /** The order of a failure and a forming decides a count, so no two stamps are equal. */
  private stamp(): number {
    return (this.latestStamp = Math.max(this.clock.now(), this.latestStamp + 1));
  }

  private unexpired(history: History): History {
    const { failureWindowMs, quarantineAfter, quarantineAfterRunFailures } = this.policy;
    const kept = Math.max(FAILURES_PER_PARTITION, quarantineAfter, quarantineAfterRunFailures);
    return pruned(history, this.clock.now() - failureWindowMs, kept);
  }

  private notify(): void {
    for (const listener of this.listeners) listener();
  }
}
