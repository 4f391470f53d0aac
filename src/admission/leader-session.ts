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
import { hasEnded } from '../workload/lifecycle.js';
import { reconcileCheck } from './reconcilers/admission-check.js';
import type { Writers } from './apply/apply.js';
import type { Context } from './context.js';
import { decideIdleSlice } from './decide/idle-pool.js';
import { DelayedWrites } from './apply/delayed-writes.js';
import { UnconfirmedWrites } from './apply/unconfirmed-writes.js';
import { type KeyKind, parseQueueKey, queueKey } from './observe/keys.js';
import { Quarantine } from './reconcilers/quarantine.js';
import { EventRecorder } from './apply/event-recorder.js';
import { SliceWriter } from './apply/slice-writer.js';
import type { ConsecutiveFailures } from './observe/consecutive-failures.js';
import { wakeAll } from './observe/wake.js';
import { UnsettledError, WorkloadReconciler } from './reconcilers/workload.js';

/** Enough to keep an API server busy; more only hold more Workloads in memory at once. */
const RECONCILES_AT_ONCE = 16;

/** One spell as the writer: the queue, the reconcilers, and all that they remember. */
export class LeaderSession {
  private readonly queue: WorkQueue;
  private readonly background: Background;
  private readonly delayedWrites: DelayedWrites;
  private readonly writers: Writers;
  private readonly workloads: WorkloadReconciler;
  private isCaughtUp = false;

  constructor(
    private readonly context: Context,
    consecutiveFailures: ConsecutiveFailures,
  ) {
    const { clock, observer } = context;
    this.queue = new WorkQueue({
      work: (key) => this.reconcile(key),
      onError: (key, error, failures) => this.report(key, error, failures),
      concurrency: RECONCILES_AT_ONCE,
      clock,
      observer: observer.queue,
    });
    this.background = new Background(clock);
    this.delayedWrites = new DelayedWrites(clock, this.background, (key, priority) =>
      this.queue.run(queueKey('workload', key), priority),
    );
    const unconfirmed = new UnconfirmedWrites();
    const recorder = new EventRecorder(context, this.background);
    this.writers = {
      unconfirmed,
      recorder,
      slices: new SliceWriter(context, unconfirmed, this.wake),
      quarantine: new Quarantine(context, consecutiveFailures, recorder),
    };
    this.workloads = new WorkloadReconciler(
      context,
      this.writers,
      this.delayedWrites,
      this.background,
    );
  }

  get queueDepth(): number {
    return this.queue.depth;
  }

  /** The Active condition does not wait for the caches, since it reports on one that cannot fill. */
  readonly wake = (kind: KeyKind, name: string, priority?: number): void => {
    if (this.isCaughtUp || kind === 'check' || (kind === 'workload' && this.isStranded(name)))
      this.queue.add(queueKey(kind, name), priority);
  };

  /** Call once the caches hold every write of the writer before us. */
  begin(): void {
    this.isCaughtUp = true;
    this.context.view.creating.clear();
    wakeAll(this.context.view, this.wake);
  }

  async end(): Promise<void> {
    await this.queue.stop();
    this.delayedWrites.stop();
    await Promise.all([this.background.stop(), this.writers.recorder.flush()]);
  }

  /** With no Slice API the caches never catch up, and our finalizer would hold an ended Workload. */
  private isStranded(key: string): boolean {
    const { workloads, slices } = this.context.caches;
    const workload = slices.state.status === 'not-served' ? workloads.get(key) : undefined;
    return workload !== undefined && hasEnded(workload);
  }

  private reconcile(key: string): Promise<number | undefined> {
    const { kind, name } = parseQueueKey(key);
    switch (kind) {
      case 'workload':
        return this.workloads.reconcile(name);
      case 'check':
        return reconcileCheck(this.context, name);
      case 'pool':
        return this.reconcilePool(name);
      case 'node':
        return this.writers.quarantine.reconcileNode(name);
    }
  }

  private async reconcilePool(name: string): Promise<number | undefined> {
    const { view, clock, policy } = this.context;
    await this.writers.unconfirmed.settle(name);
    const slice = view.sliceByName(name);
    const { change, wakeAt } = slice
      ? decideIdleSlice(slice, { now: clock.now(), cluster: view, policy })
      : {};
    if (change) await this.writers.slices.write(name, [change]);
    return wakeAt;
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
