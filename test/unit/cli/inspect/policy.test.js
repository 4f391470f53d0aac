import { describe, expect, test } from '@jest/globals';
import { withoutPolicy, withPolicy } from '../../../../src/admission/published-policy.js';
import { findPolicy } from '../../../../src/cli/inspect/policy.js';
import { storeOf } from '../../../../src/cli/inspect/reader.js';
import { DEFAULT_POLICY } from '../../../../src/config/policy.js';
import { CONTROLLER } from '../../../support/workloads.js';

const POLICY = { ...DEFAULT_POLICY, activationTimeoutMs: 3_600_000, creationFailureTimeoutMs: 5 };
const check = (controllerName = CONTROLLER) => ({
  metadata: { name: 'slices' },
  spec: { controllerName },
});
const saying = (message) => ({
  ...check(),
  status: { conditions: [{ type: 'SlicegatePolicy', message }] },
});
const found = (one, options) => findPolicy(options, storeOf([one]));

describe("the controller's policy", () => {
  const published = withPolicy(check(), POLICY, 0);

  test('comes from the Deployment, else from our check, else from the defaults', () => {
    const policy = { ...DEFAULT_POLICY, maxRetries: 3 };
    const defaults = { policy: DEFAULT_POLICY, policySource: 'defaults' };
    expect(found(published, { policy })).toEqual({ policy, policySource: 'deployment' });
    expect(found(published)).toEqual({ policy: POLICY, policySource: 'admission-check' });
    expect(found(withoutPolicy(published))).toEqual(defaults);
    expect(found(withPolicy(check('example.com/other'), POLICY, 0))).toEqual(defaults);
  });

  test('is not written again by a replica with the same options', () => {
    const reordered = Object.fromEntries(Object.entries(POLICY).reverse());
    expect(withPolicy(published, reordered, 5000)).toBe(published);
  });

  test.each(['', 'null', '7', '{"maxRetries":'])('is not taken from the message %j', (message) => {
    expect(found(saying(message)).policySource).toBe('defaults');
  });

  test('has the default for an option that is missing or invalid', () => {
    const message = '{"maxRetries":2,"drainTimeoutMs":1e300,"retryDelayMs":-1,"reuseSlices":"no"}';
    expect(found(saying(message)).policy).toEqual({ ...DEFAULT_POLICY, maxRetries: 2 });
  });
});
