import type { Timing } from './report.js';

/** Durations in bounded memory: each is counted under its first two digits. */
export class Tally {
  private readonly counts = new Map<number, number>();
  private count = 0;
  private missed = 0;
  private longestMs = 0;

  add(ms: number): void {
    const rounded = Number(Math.max(0, ms / 1000).toPrecision(2));
    this.counts.set(rounded, (this.counts.get(rounded) ?? 0) + 1);
    this.longestMs = Math.max(this.longestMs, ms);
    this.count++;
  }

  miss(): void {
    this.missed++;
  }

  summary(): Omit<Timing, 'step' | 'shape'> {
    const { count, missed } = this;
    if (count === 0) return { count, missed, medianSeconds: null, longestSeconds: null };
    let seen = 0;
    const [median] = [...this.counts]
      .sort(([a], [b]) => a - b)
      .find(([, times]) => (seen += times) >= count / 2)!;
    const longestSeconds = this.longestMs / 1000;
    return { count, missed, medianSeconds: Math.min(median, longestSeconds), longestSeconds };
  }
}
