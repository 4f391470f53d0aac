import {
  ApiError,
  ConnectionError,
  FencedError,
  isConflict,
  isNotFound,
  messageOf,
  SetupError,
} from '../kube/errors.js';
import { Background } from '../runtime/background.js';
import { WorkQueue } from '../runtime/work-queue.js';
import type { Writers } from './apply/apply.js';
import { UnsettledError } from './apply/confirm.js';
import { EventRecorder } from './apply/event-recorder.js';
import { FailureReports } from './apply/failure-reports.js';
import { Memories } from './apply/memory.js';
import { SliceWriter } from './apply/slice-writer.js';
import { UnconfirmedWrites } from './apply/unconfirmed-writes.js';
import type { Context } from './context.js';
import { parseQueueKey, queueKey } from './observe/keys.js';
import { RECONCILERS } from './reconcilers/all.js';
import type { Reconcile, Reconciler } from './reconcilers/reconciler.js';
import { workloadReconciler } from './reconcilers/workload.js';

/** Enough to keep an API server busy; more only hold more Workloads in memory at once. */
const RECONCILES_AT_ONCE = 16;

/** The time for which one replica leads: the queue, the reconcilers, and all that they remember. */
export class LeaderSession {
  private readonly queue: WorkQueue;
  private readonly awaitedQueue: WorkQueue;
  private readonly background: Background;
  private readonly writers: Writers;
  private readonly reconciles = new Map<string, Reconcile>();
  private readonly stops: (() => void)[] = [];
  private isCaughtUp = false;

  constructor(private readonly context: Context) {
    const { clock } = context;
    this.queue = this.newQueue(RECONCILES_AT_ONCE);
    this.awaitedQueue = this.newQueue(RECONCILERS.filter(({ isAwaited }) => isAwaited).length);
    this.background = new Background(clock);
    const unconfirmed = new UnconfirmedWrites();
    const memories = new Memories();
    const recorder = new EventRecorder(context, this.background);
    this.writers = {
      unconfirmed,
      memories,
      recorder,
      slices: new SliceWriter(context, unconfirmed, memories, (key) =>
        this.wake(workloadReconciler, key),
      ),
      failures: new FailureReports(context),
    };
    for (const reconciler of RECONCILERS) {
      const reconcile = reconciler.start({
        context,
        writers: this.writers,
        background: this.background,
        run: (key, priority, of = reconciler) =>
          this.queueOf(of).run(queueKey(of.name, key), priority),
        onEnd: (stop) => this.stops.push(stop),
      });
      this.reconciles.set(reconciler.name, reconcile);
    }
  }

  get queueDepth(): number {
    return this.queue.depth + this.awaitedQueue.depth;
  }

  wake(reconciler: Reconciler, key: string, priority?: number): void {
    if (this.isCaughtUp || reconciler.runsUnsynced?.(this.context, key))
      this.queueOf(reconciler).add(queueKey(reconciler.name, key), priority);
  }

  /** Wakes the keys that do not wait for the caches. */
  wakeUnsynced(): void {
    for (const reconciler of RECONCILERS) {
      if (!reconciler.runsUnsynced) continue;
      reconciler.wakeAll(this.context, (key) => {
        if (reconciler.runsUnsynced!(this.context, key)) this.wake(reconciler, key);
      });
    }
  }

  /** Call it once the caches hold every write of the leader before us. */
  begin(): void {
    this.isCaughtUp = true;
    this.context.view.creating.clear();
    for (const reconciler of RECONCILERS)
      reconciler.wakeAll(this.context, (key, priority) => this.wake(reconciler, key, priority));
  }

  async end(): Promise<void> {
    const awaited = this.awaitedQueue.stop();
    await this.queue.stop();
    await awaited;
    for (const stop of this.stops) stop();
    await Promise.all([this.background.stop(), this.writers.recorder.flush()]);
  }

  private newQueue(concurrency: number): WorkQueue {
    return new WorkQueue({
      work: (queued) => {
        const { reconciler, key } = parseQueueKey(queued);
        return this.reconciles.get(reconciler)!(key);
      },
      onError: (key, error, failures) => this.report(key, error, failures),
      concurrency,
      clock: this.context.clock,
      observer: this.context.observer.queue,
    });
  }

  private queueOf({ isAwaited }: Reconciler): WorkQueue {
    return isAwaited ? this.awaitedQueue : this.queue;
  }

  private report(key: string, error: unknown, failures: number): void {
    const { log, observer } = this.context;
    const fields = { key, failures, cause: messageOf(error) };
    if (error instanceof FencedError) return log.debug(fields, 'held back a write');
    if (isConflict(error) || isNotFound(error) || error instanceof UnsettledError) {
      observer.onProblem?.('conflict');
      log.debug(fields, 'another write came first; deciding again');
    } else if (
      error instanceof ApiError ||
      error instanceof ConnectionError ||
      error instanceof SetupError
    ) {
      observer.onProblem?.('api-error');
      log.warn(fields, 'a request failed; trying again');
    } else {
      observer.onProblem?.('internal-error');
      log.error({ ...fields, err: error }, 'a reconcile failed; trying again');
    }
  }
}
