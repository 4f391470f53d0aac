import { expect, test } from '@jest/globals';
import { handoverIn, leaseHolder, microTime, withHandover } from '../../../src/runtime/lease.js';

const RENEWED = Date.parse('2026-01-01T00:00:00.250Z');
const lease = (spec) => ({
  spec: { leaseDurationSeconds: 15, renewTime: microTime(RENEWED), ...spec },
});

test('a Lease that is absent or released has no holder', () => {
  expect(leaseHolder(undefined, RENEWED)).toBeUndefined();
  expect(leaseHolder(lease({ holderIdentity: '' }), RENEWED)).toBeUndefined();
});

test('a holder turns stale once it has not renewed for the duration', () => {
  const held = lease({ holderIdentity: 'pod-1_3f2a' });
  expect(leaseHolder(held, RENEWED + 15_000)).toEqual({
    identity: 'pod-1_3f2a',
    instance: 'pod-1',
    renewedAt: RENEWED,
    stale: false,
  });
  expect(leaseHolder(held, RENEWED + 15_001).stale).toBe(true);
});

test('a holder that never renewed is stale', () => {
  expect(leaseHolder({ spec: { holderIdentity: 'pod-1' } }, RENEWED).stale).toBe(true);
});

test('a handover counts only for the release that left it', () => {
  const released = withHandover({ metadata: {}, spec: { renewTime: 'then' } }, '42');
  expect(handoverIn(released)).toBe('42');
  expect(handoverIn({ ...released, spec: { renewTime: 'later' } })).toBeUndefined();
  expect(
    handoverIn({ ...released, spec: { renewTime: 'then', holderIdentity: 'a' } }),
  ).toBeUndefined();
  expect(handoverIn(withHandover(released, undefined))).toBeUndefined();
});
