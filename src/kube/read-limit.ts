import PQueue from 'p-queue';

export const READS_AT_ONCE = 32;

/**
 * Bounds the reads in flight. Reads that are asked for together take turns with those of other
 * callers, so that a small job's one read does not wait behind a wide job's thousands.
 */
export class ReadLimit {
  private readonly queue = new PQueue({ concurrency: READS_AT_ONCE });
  private askedTogether = 0;

  run<T>(read: () => Promise<T>): Promise<T> {
    if (this.askedTogether === 0) queueMicrotask(() => (this.askedTogether = 0));
    return this.queue.add(read, { priority: -this.askedTogether++ });
  }
}
