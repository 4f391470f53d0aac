/** One queue serves four reconcilers, so a key says which one it is for. */
export type KeyKind = 'workload' | 'check' | 'pool' | 'node';

export type Wake = (kind: KeyKind, name: string, priority?: number) => void;

/** A Slice that changed may decide a verdict, which goes ahead of the next Workload's creates. */
export const PRIORITY = { verdict: 1, normal: 0, housekeeping: -1 };

export function queueKey(kind: KeyKind, name: string): string {
  return `${kind} ${name}`;
}

export function parseQueueKey(key: string): { kind: KeyKind; name: string } {
  const space = key.indexOf(' ');
  return { kind: key.slice(0, space) as KeyKind, name: key.slice(space + 1) };
}
