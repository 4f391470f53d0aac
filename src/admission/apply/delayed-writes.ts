import { type Backoff, backoffMs } from '../../kube/backoff.js';
import type { Clock } from '../../kube/clock.js';
import type { Background } from '../../runtime/background.js';
import type { Action } from '../decide/plan.js';
import { PRIORITY } from '../observe/keys.js';

/** Long enough for a warm or quick Slice to make the message needless, and unnoticed by a person. */
const MESSAGE_DELAY_MS = 700;
const BACKOFF: Backoff = [20, 10_000];

/** A Pending message waits a fixed time. Any other write waits for a pause in urgent work. */
type Lane = 'message' | 'background';

interface Delay {
  lane: Lane;
  state: 'waiting' | 'due';
  cancelTimer?: () => void;
}

/**
 * Times the writes that change no outcome. It stores no write. When a delay is over, it has the key
 * reconciled again, so that only a write that is still wanted then is sent.
 *
 *     (none) --schedule--> waiting --time passes--> due --send--> (none)
 */
export class DelayedWrites {
  private readonly delays = new Map<string, Delay>();
  /** The queue cannot back these off, because a reconcile that succeeds lies between two attempts. */
  private readonly failures = new Map<string, number>();

  constructor(
    private readonly clock: Clock,
    private readonly background: Background,
    private readonly reconcile: (key: string, priority: number) => Promise<void>,
  ) {}

  isDue(key: string, action: Action | undefined): boolean {
    const delay = this.delays.get(key);
    return action !== undefined && delay?.state === 'due' && delay.lane === laneOf(action);
  }

  /** Starts the delay for `action`, unless one runs in its lane. With no action, it ends the delay. */
  schedule(key: string, action: Action | undefined): void {
    if (action && this.delays.get(key)?.lane === laneOf(action)) return;
    this.end(key);
    if (action) this.begin(key, laneOf(action));
    else this.failures.delete(key);
  }

  /** Sends a write that is due. Each failure makes the key's next delay longer. */
  async send(key: string, write: () => Promise<void>): Promise<void> {
    this.end(key);
    this.failures.set(key, (this.failures.get(key) ?? 0) + 1);
    await write();
    this.failures.delete(key);
  }

  stop(): void {
    for (const key of this.delays.keys()) this.end(key);
  }

  private end(key: string): void {
    this.delays.get(key)?.cancelTimer?.();
    this.delays.delete(key);
  }

  private begin(key: string, lane: Lane): void {
    const delay: Delay = { lane, state: 'waiting' };
    this.delays.set(key, delay);
    const fallDue = async (priority: number): Promise<void> => {
      if (this.delays.get(key) !== delay) return;
      delay.state = 'due';
      await this.reconcile(key, priority);
    };
    const failures = this.failures.get(key);
    const waitMs = failures ? backoffMs(this.clock, failures, BACKOFF) : 0;
    const submit = (): void => this.background.submit(() => fallDue(PRIORITY.housekeeping));
    if (lane === 'message') {
      const delayMs = Math.max(MESSAGE_DELAY_MS, waitMs);
      delay.cancelTimer = this.clock.after(delayMs, () => void fallDue(PRIORITY.normal));
    } else if (waitMs > 0) delay.cancelTimer = this.clock.after(waitMs, submit);
    else submit();
  }
}

/**
 * Someone may be watching a Pending message or a repair, and a grace runs from the note of missing
 * pods. Nobody waits for an annotation or a Ready's wording.
 */
function laneOf(action: Action): Lane {
  if (action.kind === 'condition') return 'message';
  if (action.kind !== 'verdict' || 'failure' in action.verdict) return 'background';
  return action.verdict.state === 'Pending' || action.verdict.missingPods
    ? 'message'
    : 'background';
}
