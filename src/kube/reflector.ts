import type { Api, Selection, WatchEvent } from './api.js';
import { backoff, type Clock, sleep } from './clock.js';
import { ApiError, ConnectionError, hasCode, isNotServed } from './errors.js';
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
}

const FIRST_BACKOFF_MS = 50;
const LONGEST_BACKOFF_MS = 5000;
/** A watch that ends sooner than this counts as a failure, or a broken server would be hammered. */
const HEALTHY_WATCH_MS = 900;
/** A server that keeps failing a watch that it accepted may only be cured by a new list. */
const FAILED_WATCHES_BEFORE_RELIST = 3;

/** The list-and-watch loop: resumes from the last version, relists when that is lost, backs off. */
export class Reflector<T extends KubeObject> {
  state: SyncState = { status: 'stopped' };
  private running = false;
  private loop?: Promise<void>;
  private interrupt = new AbortController();
  private version?: string;
  private failures = 0;
  private awaitingList: (() => void)[] = [];

  constructor(
    private readonly api: Api,
    private readonly resource: Resource<T>,
    private readonly options: ReflectorOptions<T>,
  ) {}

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

  private async run(): Promise<void> {
    // Lets a relist that is asked for together with the start share the first list.
    await Promise.resolve();
    while (this.running) {
      const { signal } = (this.interrupt = new AbortController());
      try {
        if (this.version === undefined || this.awaitingList.length > 0) await this.list();
        if (!signal.aborted) await this.watch(signal);
      } catch (error) {
        this.recordFailure(error);
      }
      if (this.failures > 0) {
        await sleep(
          this.options.clock,
          backoff(this.failures, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS),
          signal,
        );
      }
    }
  }

  private async list(): Promise<void> {
    if (this.state.status === 'synced' || this.state.status === 'stopped')
      this.enter({ status: 'listing' });
    const answered = this.awaitingList.length;
    this.version = undefined;
    this.version = await this.options.list();
    for (const resolve of this.awaitingList.splice(0, answered)) resolve();
  }

  private async watch(signal: AbortSignal): Promise<void> {
    const { clock, selection } = this.options;
    let openedAt = Infinity;
    try {
      await this.api.watch(this.resource, {
        ...selection,
        resourceVersion: this.version!,
        signal,
        onOpen: () => {
          openedAt = clock.now();
          this.enter({ status: 'synced' });
        },
        onEvent: (event) => {
          this.options.onEvent(event);
          this.version = event.object.metadata.resourceVersion;
          this.failures = 0;
        },
      });
    } finally {
      if (clock.now() - openedAt >= HEALTHY_WATCH_MS) this.failures = 0;
    }
    if (!signal.aborted && clock.now() - openedAt < HEALTHY_WATCH_MS)
      throw new ConnectionError('the server ended the watch at once');
  }

  private recordFailure(error: unknown): void {
    this.failures++;
    const keepsFailing =
      this.state.status === 'synced' && this.failures >= FAILED_WATCHES_BEFORE_RELIST;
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
