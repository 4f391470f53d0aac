import { expect, test } from '@jest/globals';
import { ApiError, ConnectionError } from '../../../src/kube/errors.js';
import { withRetry } from '../../../src/runtime/retry.js';

const failingWith = (errors) => () =>
  errors.length > 0 ? Promise.reject(errors.shift()) : Promise.resolve('answer');

test('a hiccup is ridden out', async () => {
  const errors = [new ConnectionError('reset'), new ApiError(503, {}), new ApiError(429, {})];
  expect(await withRetry(failingWith(errors))).toBe('answer');
});

test('a refusal is reported at once', async () => {
  await expect(withRetry(failingWith([new ApiError(403, {})]))).rejects.toThrow('HTTP 403');
});
