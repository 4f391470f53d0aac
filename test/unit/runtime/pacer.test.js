import { expect, test } from '@jest/globals';
import { Pacer } from '../../../src/runtime/pacer.js';

/** Offers a key work of `costMs` at every millisecond for a minute, and returns the time that it used. */
function usedInAMinute(costMs) {
  let [now, used] = [1_000_000, 0];
  const pacer = new Pacer({ now: () => now });
  for (const end = now + 60_000; now < end; now++) {
    if (pacer.pausedUntil('wide') !== undefined) continue;
    pacer.charge('wide', () => (now += costMs));
    used += costMs;
  }
  return used;
}

test.each([3, 30])('work of %i ms that is always due gets a twelfth of the time', (costMs) => {
  expect(usedInAMinute(costMs) / 5000).toBeCloseTo(1, 1);
});

test('a few reconciles in a row are not paused, nor is another key', () => {
  let now = 1_000_000;
  const pacer = new Pacer({ now: () => now });
  const pauses = [1, 2, 3, 4, 5].map(() => {
    pacer.charge('wide', () => (now += 15));
    return pacer.pausedUntil('wide') !== undefined;
  });
  expect(pauses).toEqual([false, false, false, false, true]);
  expect(pacer.pausedUntil('small')).toBeUndefined();
});
