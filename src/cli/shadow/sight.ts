import type { Clock } from '../../kube/clock.js';

const BEAT_MS = 5000;
/** A process that has not run for this long was suspended, and its watches only seem to be open. */
const LONGEST_PAUSE_MS = 3 * BEAT_MS;

/** Keeps the time in which a shadow saw nothing: a watch was down, or its machine was asleep. */
export class Sight {
  /** When it first saw the cluster. */
  since?: number;
  private lostAt?: number;
  private lostMs = 0;
  private ranAt = 0;
  private cancelBeat?: () => void;

  constructor(
    private readonly clock: Clock,
    private readonly onWake: () => void,
  ) {}

  /** After a sleep any timer or event may come before the beat, so this looks for one too. */
  get isClear(): boolean {
    if (this.since === undefined) return false;
    const { ranAt } = this;
    this.ranAt = this.clock.now();
    if (this.ranAt - ranAt > LONGEST_PAUSE_MS) {
      this.lostAt ??= ranAt;
      this.onWake();
    }
    return this.lostAt === undefined;
  }

  get blindMs(): number {
    if (this.isClear || this.lostAt === undefined) return this.lostMs;
    return this.lostMs + this.clock.now() - this.lostAt;
  }

  lose(): void {
    this.lostAt ??= this.clock.now();
  }

  gain(): void {
    this.lostMs = this.blindMs;
    this.lostAt = undefined;
    if (this.since !== undefined) return;
    this.since = this.ranAt = this.clock.now();
    this.beat();
  }

  stop(): void {
    this.cancelBeat?.();
  }

  private beat(): void {
    void this.isClear;
    this.cancelBeat = this.clock.after(BEAT_MS, () => this.beat());
  }
}
