import type { Api, Selection, WatchEvent } from './api.js';
import { backoffMs } from './backoff.js';
import { type Clock, sleep } from './clock.js';
import { ApiError, ConnectionError, hasCode, isNotServed, TimeoutError } from './errors.js';
import type { KubeObject, Resource } from './types.js';

export type SyncState =
  | { status: 'listing' | 'synced' | 'stopped' }
  | { status: 'failing' | 'not-served'; error: unknown };

export interface ReflectorOptions<T> {
  selection: Selection;
  clock: Clock;
  /** Replaces the store with a fresh list, and resolves to that list's version. */
  list(): Promise<string>;
  onEvent(event: WatchEvent<T>): void;
  onState?: (state: SyncState) => void;
  /** The server's versions have gone backwards, and a new list replaces the store. */
  onRewind?: () => void;
}

const FIRST_BACKOFF_MS = 50;
const LONGEST_BACKOFF_MS = 5000;
/** Watches that deliver before they fail still carry news, which should not wait as long. */
const LONGEST_BACKOFF_AFTER_EVENT_MS = 1000;
/** A watch that ends sooner than this counts as a failure, or a broken server would be hammered. */
const HEALTHY_WATCH_MS = 900;
/**
 * A server that keeps failing a watch that it accepted may accept only a fresh list's version. And
 * watches that each deliver a little before they fail can fall behind for ever.
 */
const FAILED_WATCHES_BEFORE_RELIST = 3;
/** A watch that lasts this long has had the time to deliver what it was behind by. */
const CAUGHT_UP_WATCH_MS = 2500;

/** The list-and-watch loop: resumes from the last version, relists when that is lost, backs off. */
export class Reflector<T extends KubeObject> {
  state: SyncState = { status: 'stopped' };
  private running = false;
  private loop?: Promise<void>;
  private interrupt = new AbortController();
  /** Where the next watch starts. It is undefined while a list is due. */
  private version?: string;
  /** The version of the last list or event, which outlives whatever made a list due. */
  private lastSeenVersion = 0n;
  /** Both count from the last watch that lasted. */
  private failures = 0;
  private failuresSinceEvent = 0;
  /** The watches that were accepted and then failed, since the last list or long watch. */
  private failedWatches = 0;
  private awaitingList: (() => void)[] = [];
  /** Each is called whenever the watch moves on. */
  private readonly awaitingWatch = new Set<() => void>();
  /** When the open watch was accepted, and Infinity while there is none. */
  private openedAt = Infinity;
  /** The failures since a watch last worked. `stalled` says that the last was a timeout. */
  private outage?: { firstAt: number; lastAt: number; stalled: boolean };

  constructor(
    private readonly api: Api,
    private readonly resource: Resource<T>,
    private readonly options: ReflectorOptions<T>,
  ) {}

  /** From the first consecutive failure to the last, so a long list after one failure counts as 0. */
  get brokenForMs(): number {
    const { outage } = this;
    // After a stall, an open watch proves nothing until it delivers.
    if (!outage || (!outage.stalled && this.hasWatchLasted)) return 0;
    return outage.lastAt - outage.firstAt;
  }

  private get hasWatchLasted(): boolean {
    return this.options.clock.now() - this.openedAt >= HEALTHY_WATCH_MS;
  }

  start(): Promise<void> {
    this.running = true;
    const filled = this.relist();
    this.loop = this.run();
    return filled;
  }

  async stop(): Promise<void> {
    this.running = false;
    this.interrupt.abort();
    this.enter({ status: 'stopped' });
    await this.loop;
  }

  /** Resolves after a list that began after this call. */
  relist(): Promise<void> {
    const listed = new Promise<void>((resolve) => this.awaitingList.push(resolve));
    this.interrupt.abort();
    return listed;
  }

  /** Call it on finding that the server's versions have gone backwards. */
  rewind(): void {
    if (this.awaitingList.length > 0) return;
    this.noteRewind();
    void this.relist();
  }

  /** Resolves to whether the watch reaches `version` within `ms`. */
  async reaches(version: string, ms: number): Promise<boolean> {
    const reached = new AbortController();
    const check = (): void => {
      if (BigInt(this.version ?? -1) >= BigInt(version)) reached.abort();
    };
    check();
    if (reached.signal.aborted) return true;
    this.awaitingWatch.add(check);
    await sleep(this.options.clock, ms, reached.signal);
    this.awaitingWatch.delete(check);
    return reached.signal.aborted;
  }

  private async run(): Promise<void> {
    // Lets a relist that is asked for together with the start share the first list.
    await Promise.resolve();
    while (this.running) {
      const { signal } = (this.interrupt = new AbortController());
      try {
        if (this.api.currentVersion) await this.dropVersionIfAhead();
        if (!this.running) return;
        if (this.version === undefined || this.awaitingList.length > 0) await this.list();
        if (!signal.aborted) await this.watch(signal);
      } catch (error) {
        this.recordFailure(error);
      }
      if (this.failures > 0) {
        const { clock } = this.options;
        const longestMs =
          this.failuresSinceEvent > 1 ? LONGEST_BACKOFF_MS : LONGEST_BACKOFF_AFTER_EVENT_MS;
        await sleep(clock, backoffMs(clock, this.failures, [FIRST_BACKOFF_MS, longestMs]), signal);
      }
    }
  }

  /** The server accepts a watch from a version that it has not reached, and then shows nothing. */
  private async dropVersionIfAhead(): Promise<void> {
    if (this.version === undefined || this.awaitingList.length > 0) return;
    const current = await this.api.currentVersion!(this.resource, this.options.selection);
    if (BigInt(current) >= BigInt(this.version)) return;
    this.version = undefined;
    this.noteRewind();
  }

  private noteRewind(): void {
    this.lastSeenVersion = 0n;
    this.options.onRewind?.();
  }

  private advanceTo(version: string): void {
    this.version = version;
    this.lastSeenVersion = BigInt(version);
  }

  private async list(): Promise<void> {
    if (this.state.status === 'synced' || this.state.status === 'stopped')
      this.enter({ status: 'listing' });
    const answered = this.awaitingList.length;
    this.version = undefined;
    const listed = await this.options.list();
    if (BigInt(listed) < this.lastSeenVersion) this.noteRewind();
    this.advanceTo(listed);
    this.failedWatches = 0;
    for (const resolve of this.awaitingList.splice(0, answered)) resolve();
  }

  private async watch(signal: AbortSignal): Promise<void> {
    const { clock, selection } = this.options;
    try {
      await this.api.watch(this.resource, {
        ...selection,
        resourceVersion: this.version!,
        signal,
        onOpen: () => {
          this.openedAt = clock.now();
          this.enter({ status: 'synced' });
        },
        onEvent: (event) => {
          this.options.onEvent(event);
          this.advanceTo(event.object.metadata.resourceVersion);
          this.failuresSinceEvent = 0;
          this.outage = undefined;
          for (const check of this.awaitingWatch) check();
        },
      });
      if (this.hasWatchLasted) this.outage = undefined;
      else if (!signal.aborted) throw new ConnectionError('the server ended the watch at once');
    } finally {
      if (this.hasWatchLasted) {
        this.failures = this.failuresSinceEvent = 0;
        if (!this.outage?.stalled) this.outage = undefined;
      }
      if (clock.now() - this.openedAt >= CAUGHT_UP_WATCH_MS) this.failedWatches = 0;
      this.openedAt = Infinity;
    }
  }

  private recordFailure(error: unknown): void {
    const now = this.options.clock.now();
    const stalled = error instanceof TimeoutError;
    this.outage = { firstAt: this.outage?.firstAt ?? now, lastAt: now, stalled };
    this.failures++;
    this.failuresSinceEvent++;
    const keepsFailing =
      this.state.status === 'synced' &&
      Math.max(++this.failedWatches, this.failuresSinceEvent) >= FAILED_WATCHES_BEFORE_RELIST;
    if (hasCode(error, 404, 410) || isAheadOfServer(error) || keepsFailing)
      this.version = undefined;
    this.enter({ status: isNotServed(error) ? 'not-served' : 'failing', error });
  }

  private enter(state: SyncState): void {
    if (!this.running && state.status !== 'stopped') return;
    const changed = state.status !== this.state.status;
    this.state = state;
    if (changed) this.options.onState?.(state);
  }
}

function isAheadOfServer(error: unknown): boolean {
  return error instanceof ApiError && /too large resource version/i.test(error.message);
}
