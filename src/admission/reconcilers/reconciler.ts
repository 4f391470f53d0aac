import type { Background } from '../../runtime/background.js';
import type { Writers } from '../apply/apply.js';
import type { Context } from '../context.js';
import type { Wake } from '../observe/keys.js';

/** One reconcile of one key. It resolves to when the key must run again, if ever. */
export type Reconcile = (key: string) => Promise<number | undefined>;

/** What a reconciler may use during one leader session. */
export interface Session {
  context: Context;
  writers: Writers;
  background: Background;
  /** Queues a key of this reconciler or of another, and resolves when that reconcile is over. */
  run: (key: string, priority: number, other?: Reconciler) => Promise<void>;
  onEnd: (stop: () => void) => void;
}

/** A control loop with its watches. To add one, declare it and list it in `all.ts`. */
export interface Reconciler {
  /** It leads each of this reconciler's keys in the queue and the log, and has no spaces. */
  name: string;
  /** Other reconciles wait for it, so its one key must not queue behind them for a worker. */
  isAwaited?: boolean;
  /** Maps changes in the caches to the keys whose decision they can change. It is called once. */
  watch(context: Context, wake: Wake): void;
  /** Wakes every key that has anything to decide. It is called when a leader session begins. */
  wakeAll(context: Context, wake: Wake): void;
  /**
   * Whether the key may run though the caches have not caught up, which they never do while the
   * cluster serves no Slices. Such keys are also woken whenever that changes.
   */
  runsUnsynced?(context: Context, key: string): boolean;
  /** It is called once in each leader session, so nothing that it remembers outlives the session. */
  start(session: Session): Reconcile;
}
