import { timeOf, timestamp } from '../../conditions/conditions.js';

/** The two largest units, as kubectl shows an age: `45s`, `3m20s`, `2h5m`, `4d1h`. */
export function span(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const parts: [number, string][] = [
    [Math.floor(seconds / 86_400), 'd'],
    [Math.floor(seconds / 3600) % 24, 'h'],
    [Math.floor(seconds / 60) % 60, 'm'],
    [seconds % 60, 's'],
  ];
  const first = parts.findIndex(([count]) => count > 0);
  if (first < 0) return '0s';
  return parts
    .slice(first, first + 2)
    .filter(([count]) => count > 0)
    .map(([count, unit]) => `${count}${unit}`)
    .join('');
}

/** `3m20s ago`, or `in 45s`. */
export function ago(stamp: string, now: number): string {
  const time = timeOf(stamp) ?? now;
  return time > now + 1000 ? `in ${span(time - now)}` : `${span(now - time)} ago`;
}

/** JSON output has null, never a missing field, for a time that is not known. */
export function stampOf(time: number | string | undefined): string | null {
  const ms = typeof time === 'string' ? timeOf(time) : time;
  return ms === undefined ? null : timestamp(ms);
}
