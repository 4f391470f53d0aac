import { backoff, type Clock } from '../../kube/clock.js';
import type { Background } from '../../runtime/background.js';
import type { Action } from '../decide/plan.js';
import { PRIORITY } from '../observe/keys.js';

/** Long enough for a warm or quick Slice to make the message needless, and unnoticed by a person. */
const MESSAGE_DELAY_MS = 700;
const FIRST_BACKOFF_MS = 20;
const LONGEST_BACKOFF_MS = 10_000;

type Lane = 'message' | 'background';

/**
 * Times the writes that change no outcome. What is deferred is a reconcile and never a write, so the
 * write that goes out is decided afresh, and one that is outdated by then is never sent.
 */
export class DelayedWrites {
  private readonly waiting = new Map<string, { lane: Lane; isDue: boolean; cancel?: () => void }>();
  /** The queue cannot back these off: between two attempts lies a reconcile that succeeds. */
  private readonly failures = new Map<string, number>();

  constructor(
    private readonly clock: Clock,
    private readonly background: Background,
    private readonly reconcile: (key: string, priority: number) => Promise<void>,
  ) {}

  /** True if `action` may be sent now. Otherwise a reconcile for `key` follows when it may. */
  admit(key: string, action: Action | undefined): boolean {
    const lane = action && laneOf(action);
    const entry = this.waiting.get(key);
    if (entry && entry.lane === lane && !entry.isDue) return false;
    entry?.cancel?.();
    this.waiting.delete(key);
    if (!lane) this.failures.delete(key);
    else if (entry?.lane !== lane) this.defer(key, lane);
    return lane !== undefined && entry?.lane === lane;
  }

  /** Runs the writes of a reconcile that was admitted. While they fail, the key is deferred ever longer. */
  async track(key: string, writes: Promise<void>): Promise<void> {
    this.failures.set(key, (this.failures.get(key) ?? 0) + 1);
    await writes;
    this.failures.delete(key);
  }

  stop(): void {
    for (const { cancel } of this.waiting.values()) cancel?.();
    this.waiting.clear();
  }

  private defer(key: string, lane: Lane): void {
    const entry: { lane: Lane; isDue: boolean; cancel?: () => void } = { lane, isDue: false };
    this.waiting.set(key, entry);
    const fallDue = async (priority: number): Promise<void> => {
      if (this.waiting.get(key) !== entry) return;
      entry.isDue = true;
      await this.reconcile(key, priority);
    };
    const failures = this.failures.get(key);
    const backoffMs = failures ? backoff(failures, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS) : 0;
    const submit = (): void => this.background.submit(() => fallDue(PRIORITY.housekeeping));
    if (lane === 'message') {
      const delayMs = Math.max(MESSAGE_DELAY_MS, backoffMs);
      entry.cancel = this.clock.after(delayMs, () => void fallDue(PRIORITY.normal));
    } else if (backoffMs > 0) entry.cancel = this.clock.after(backoffMs, submit);
    else submit();
  }
}

/** Someone may be watching a Pending message. Nobody waits for an annotation or a Ready's wording. */
function laneOf(action: Action): Lane {
  return action.kind === 'verdict' && action.verdict.state === 'Pending' ? 'message' : 'background';
}
