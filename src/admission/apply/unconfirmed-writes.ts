/**
 * What a failed write left unknown, by queue key. A write can be stored though its reply was lost,
 * and a conflict means that the cache is behind; either way, the key reads before it decides again.
 */
export class UnconfirmedWrites {
  private readonly reads = new Map<string, Set<() => Promise<void>>>();

  add(key: string, read: () => Promise<void>): void {
    this.reads.set(key, (this.reads.get(key) ?? new Set<() => Promise<void>>()).add(read));
  }

  /** If a read fails, this rejects, and the writes that are still unconfirmed stay on record. */
  async settle(key: string): Promise<void> {
    const reads = this.reads.get(key);
    if (!reads) return;
    await allOrFirstError([...reads].map((read) => read().then(() => void reads.delete(read))));
    this.reads.delete(key);
  }
}

/** Like `Promise.all`, but nothing is still in flight when it rejects. */
export async function allOrFirstError(promises: Promise<unknown>[]): Promise<void> {
  const failed = (await Promise.allSettled(promises)).find(
    (result) => result.status === 'rejected',
  );
  if (failed) throw failed.reason;
}
