import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { isForeign, isIdle, isOwnedBy, labelValue } from '../../../src/slice/ownership.js';
import { phaseOf } from '../../../src/slice/phase.js';
import { parseShape } from '../../../src/slice/shape.js';
import { sliceName } from '../../../src/slice/slice.js';

describe('shapes', () => {
  test.each([
    ['2x2x1', '2x2x1', 4, 1],
    ['2X4X4', '2x4x4', 32, 1],
    [' 4 × 4 × 8\r\n', '4x4x8', 128, 2],
    ['04x4x4', '4x4x4', 64, 1],
    ['16x24x24', '16x24x24', 9216, 144],
  ])('%j is %s', (text, name, chips, partitions) => {
    expect(parseShape(text).shape).toMatchObject({ name, chips, partitions });
  });

  test.each([
    ['1x2x2', 'write 1x2x2 as 2x2x1'],
    ['16x4x8', 'write 16x4x8 as 4x8x16'],
    ['24x24x24', '13824 chips and a Slice has at most 9216'],
    ['4x4x6', 'multiples of 4'],
    ['0x4x4', 'multiples of 4'],
    ['4x4', '"4x4" is not a tpu7x shape'],
    ['4x4x1 6', 'is not a tpu7x shape'],
    ['', '"" is not'],
  ])('%j is refused: %s', (text, problem) => {
    expect(parseShape(text)).toEqual({ problem: expect.stringContaining(problem) });
  });
});

describe('names', () => {
  test('are stable, since clusters store them', () => {
    // printf 'a\nb' | sha256sum
    expect(sliceName({ topology: '4x4x8', partitionIds: ['b', 'a'] })).toBe(
      's-4x4x8-7e18f737311b2dc3',
    );
  });

  test("pass GKE's rule for any ids, and depend on the set alone", () => {
    const property = fc.property(fc.uniqueArray(fc.string(), { minLength: 2 }), (ids) => {
      const nameOf = (partitionIds) => sliceName({ topology: '16x24x24', partitionIds });
      expect(nameOf(ids)).toMatch(/^[a-z][-a-z0-9]{0,47}[a-z0-9]$/);
      expect(nameOf(ids.toReversed())).toBe(nameOf(ids));
      expect(nameOf(ids.slice(1))).not.toBe(nameOf(ids));
    });
    fc.assert(property, { seed: 1 });
  });

  test('any text becomes a valid label value', () => {
    const property = fc.property(fc.string({ unit: 'binary', size: 'large' }), (text) => {
      expect(labelValue(text)).toMatch(/^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$/);
    });
    fc.assert(property, { seed: 1 });
  });
});

test.each([
  ['ACTIVE', 'True', {}, 'active'],
  ['ACTIVE', 'True', { deletionTimestamp: 'now' }, 'terminating'],
  ['ACTIVE_DEGRADED', 'True', {}, 'degraded'],
  ['SliceNotCreated', 'Unknown', {}, 'forming'],
  ['SliceCreationFailed', 'False', {}, 'failed'],
  [
    'SliceCreationFailed',
    'False',
    { annotations: { 'slice.gke.io/retry-on-failure': 'true' } },
    'down',
  ],
  ['FAILED', 'False', { annotations: { 'slice.gke.io/retry-on-failure': 'true' } }, 'failed'],
  ['SliceHealthProbeFailed', 'False', {}, 'unknown'],
  ['NEW', 'False', {}, 'down'],
  ['NEW', 'Unknown', {}, 'unknown'],
])('%s with status %s and %j is %s', (reason, status, metadata, phase) => {
  expect(phaseOf({ metadata, status: { conditions: [{ type: 'Ready', reason, status }] } })).toBe(
    phase,
  );
});

describe('ownership', () => {
  const workload = { namespace: 'ns', name: 'job', uid: '1' };
  const google = {
    'accelerator.gke.io/owner-workload-namespace': 'ns',
    'accelerator.gke.io/owner-workload-name': 'job',
  };
  const sliceWith = (annotations, inUse) => ({
    metadata: { annotations },
    status: { conditions: inUse && [{ type: 'KueueAcInUse', status: inUse }] },
  });

  test("goes by name for Google's Slices, and by UID for ours", () => {
    expect(isOwnedBy(sliceWith(google), workload)).toBe(true);
    expect(isOwnedBy(sliceWith(google), { ...workload, namespace: 'other' })).toBe(false);
    expect(
      isOwnedBy(sliceWith({ ...google, 'slicegate.dev/owner-workload-uid': '2' }), workload),
    ).toBe(false);
  });

  test('an owner outweighs a condition that lags, and a Slice with no mark is foreign', () => {
    expect([sliceWith(google, 'False'), sliceWith({}, 'False')].map(isIdle)).toEqual([false, true]);
    expect([sliceWith({}), sliceWith({}, 'True'), sliceWith(google)].map(isForeign)).toEqual([
      true,
      true,
      false,
    ]);
  });
});
