import type { Api } from '../kube/api.js';
import { type Clock, systemClock } from '../kube/clock.js';
import { adviceFor, messageOf } from '../kube/errors.js';
import type { SyncState } from '../kube/reflector.js';
import { qualifiedName, type Resource } from '../kube/types.js';
import { logCacheFaults } from '../runtime/cache-faults.js';
import type { Log } from '../runtime/log.js';
import { SLICES } from '../slice/slice.js';
import { type Caches, createCaches, eachCache } from './observe/caches.js';
import type { Context } from './context.js';
import type { Policy } from '../config/policy.js';
import type { ControllerObserver } from './metrics/observer.js';
import { FailureHistory } from './observe/failure-history.js';
import { HardwareView } from './observe/hardware.js';
import { recordsFailures } from './apply/failure-reports.js';
import { LeaderSession } from './leader-session.js';
import { ClusterView } from './observe/view.js';
import { RECONCILERS } from './reconcilers/all.js';

export interface ControllerOptions {
  api: Api;
  policy: Policy;
  log: Log;
  /** Names this replica in Events. */
  instance: string;
  /** Where the failure history is stored. Undefined keeps it in memory alone. */
  historyNamespace?: string;
  observer?: ControllerObserver;
  clock?: Clock;
}

/** A listener that fails on every event then costs one sweep a second, and not one an event. */
const WAKE_ALL_DELAY_MS = 1000;

/** The caches, which are always warm, and the reconcilers, which run only while it leads. */
export class Controller {
  readonly caches: Caches;
  readonly view: ClusterView;
  private readonly context: Context;
  private filled?: Promise<unknown>;
  private session?: LeaderSession;
  private hasCaughtUp = false;
  private cancelWakeAll?: () => void;
  private ended: Promise<void> = Promise.resolve();

  constructor({ clock = systemClock, observer = {}, ...options }: ControllerOptions) {
    this.caches = createCaches(options.api, clock, (resource, state) =>
      this.onCacheState(resource, state),
    );
    for (const cache of Object.values(this.caches))
      logCacheFaults(cache, options.log, () => this.wakeAllSoon());
    this.view = new ClusterView(this.caches, new Map());
    const history = new FailureHistory(this.view, clock, options.policy);
    const hardware = new HardwareView(this.view, history, clock, recordsFailures(options));
    this.context = {
      ...options,
      clock,
      observer,
      history,
      hardware,
      caches: this.caches,
      view: this.view,
    };
    for (const reconciler of RECONCILERS)
      reconciler.watch(this.context, (key, priority) =>
        this.session?.wake(reconciler, key, priority),
      );
  }

  /** Every cache is filled and its watch is open. */
  get synced(): boolean {
    return eachCache(this.caches).every((cache) => cache.synced);
  }

  get queueDepth(): number {
    return this.session?.queueDepth ?? 0;
  }

  /** After `standBy`, a version that covers every leader's writes to Workloads so far, if one is known. */
  get workloadsVersion(): string | undefined {
    return this.hasCaughtUp ? this.caches.workloads.latestVersion : undefined;
  }

  start(): void {
    this.filled ??= Promise.all(eachCache(this.caches).map((cache) => cache.start()));
  }

  /**
   * Reconciles, from when the caches have caught up with what the last leader wrote. Pass `isCaughtUp`
   * if no other replica has led since before `start`, or else the last leader's `workloadsVersion`.
   */
  lead({
    isCaughtUp,
    workloadsVersion,
  }: { isCaughtUp?: boolean; workloadsVersion?: string } = {}): void {
    if (this.session) return;
    this.hasCaughtUp = false;
    this.start();
    const session = (this.session = new LeaderSession(this.context));
    const { workloads, slices } = this.caches;
    session.wakeUnsynced();
    const caughtUp = isCaughtUp ? [] : [workloads.catchUp(workloadsVersion), slices.catchUp()];
    void Promise.all([this.filled, this.ended, ...caughtUp]).then(() => {
      if (this.session !== session) return;
      this.context.log.info(
        { workloads: workloads.size, slices: slices.size, nodes: this.caches.nodes.size },
        'reconciling',
      );
      this.hasCaughtUp = true;
      session.begin();
    });
  }

  /** Stops reconciling, and resolves when no reconcile is in flight. */
  standBy(): Promise<void> {
    const { session, ended } = this;
    this.session = undefined;
    if (session) this.ended = session.end().then(() => ended);
    return this.ended;
  }

  async stop(): Promise<void> {
    await this.standBy();
    this.cancelWakeAll?.();
    await Promise.all(eachCache(this.caches).map((cache) => cache.stop()));
  }

  /** Nothing tells which keys a listener that threw would have woken. */
  private wakeAllSoon(): void {
    this.cancelWakeAll ??= this.context.clock.after(WAKE_ALL_DELAY_MS, () => {
      this.cancelWakeAll = undefined;
      for (const reconciler of RECONCILERS)
        reconciler.wakeAll(this.context, (key, priority) =>
          this.session?.wake(reconciler, key, priority),
        );
    });
  }

  private onCacheState(resource: Resource<unknown>, state: SyncState): void {
    const { log } = this.context;
    const kind = qualifiedName(resource);
    if ('error' in state) {
      const cause = adviceFor(state.error) ?? messageOf(state.error);
      log.warn(
        { kind, cause },
        state.status === 'not-served'
          ? 'the cluster does not serve this kind; waiting for it'
          : 'a watch failed; trying again',
      );
    } else {
      log.debug({ kind, state: state.status }, 'a cache changed state');
    }
    if (resource === SLICES) this.session?.wakeUnsynced();
  }
}
