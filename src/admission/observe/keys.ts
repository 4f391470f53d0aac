/** Queues one key of one reconciler. */
export type Wake = (key: string, priority?: number) => void;

/** A Slice that changed may decide a verdict, which goes ahead of the next Workload's creates. */
export const PRIORITY = { verdict: 1, normal: 0, housekeeping: -1 };

/** One queue serves every reconciler, so a key in it says which one it is for. */
export function queueKey(reconciler: string, key: string): string {
  return `${reconciler} ${key}`;
}

export function parseQueueKey(queued: string): { reconciler: string; key: string } {
  const space = queued.indexOf(' ');
  return { reconciler: queued.slice(0, space), key: queued.slice(space + 1) };
}
