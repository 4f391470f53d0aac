import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import {
  removeCondition,
  sameCondition,
  setCondition,
  timeOf,
} from '../../../src/conditions/conditions.js';
import { cutToBytes, formatDuration, listSome } from '../../../src/text/wording.js';

const NOON = Date.parse('2026-01-01T12:00:00.900Z');
const other = {
  type: 'Other',
  status: 'True',
  reason: 'R',
  message: '',
  lastTransitionTime: '2020-01-01T00:00:00Z',
};
const stored = { ...other, type: 'Active' };

test('a new condition goes last, stamped in whole seconds', () => {
  const wanted = { type: 'Active', status: 'True', reason: 'R', message: '' };
  expect(setCondition([other], wanted, NOON)).toEqual([
    other,
    { ...wanted, lastTransitionTime: '2026-01-01T12:00:00Z' },
  ]);
});

test('the transition time moves with the status, and not with the reason', () => {
  const set = (change) =>
    setCondition(Object.freeze([stored, other]), { ...stored, ...change }, NOON);
  expect(set({ reason: 'New' })).toEqual([{ ...stored, reason: 'New' }, other]);
  expect(set({ status: 'False' })[0].lastTransitionTime).toBe('2026-01-01T12:00:00Z');
});

test('a timestamp is no difference, and a generation is', () => {
  expect(sameCondition(stored, { ...stored, lastTransitionTime: 'later' })).toBe(true);
  expect(sameCondition(stored, { ...stored, observedGeneration: 2 })).toBe(false);
  expect(sameCondition(undefined, stored)).toBe(false);
});

test('removing one condition keeps the others', () => {
  expect(removeCondition([stored, other], 'Active')).toEqual([other]);
});

test('a malformed timestamp is no time', () => {
  expect([timeOf('soon'), timeOf(undefined), timeOf('1970-01-01T00:00:01Z')]).toEqual([
    undefined,
    undefined,
    1000,
  ]);
});

test('cut text fits, splits no character, and is whole when it fitted already', () => {
  const property = fc.property(
    fc.string({ unit: 'binary' }),
    fc.integer({ min: 3, max: 30 }),
    (text, limit) => {
      const cut = cutToBytes(text, limit);
      expect(Buffer.byteLength(cut)).toBeLessThanOrEqual(limit);
      expect(cut.isWellFormed()).toBe(true);
      expect(cut === text).toBe(Buffer.byteLength(text) <= limit);
    },
  );
  fc.assert(property, { seed: 1 });
});

test('lists and durations read as people write them', () => {
  expect(listSome(['a', 'b', 'c', 'd', 'e'])).toBe('a, b, c and 2 more');
  expect([0, 1500, 90_000, 3_600_000].map(formatDuration)).toEqual(['0s', '1.5s', '1m30s', '1h']);
});
