import { X509Certificate } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { selfMadeCertificate } from '../../../../src/runtime/certificates/self-made.js';
import { memoryLog } from '../../../support/memory-log.js';
import { until } from '../../../support/until.js';

const DAY_MS = 86_400_000;

test('a self-made certificate is replaced 30 days before it expires', async () => {
  let now = Date.parse('2030-01-01T00:00:00Z');
  let timer;
  const clock = {
    now: () => now,
    after(ms, fire) {
      timer = { ms, fire };
      return () => undefined;
    },
  };
  const source = await selfMadeCertificate(['localhost'], memoryLog(), clock);
  const expiry = () => Date.parse(new X509Certificate(source.certificate.current.cert).validTo);
  const firstExpiry = expiry();
  await until('a renewal is planned', () => timer);
  expect(now + timer.ms).toBe(firstExpiry - 30 * DAY_MS);

  now += timer.ms;
  timer.fire();
  await until('it is renewed', () => expiry() !== firstExpiry);
  expect(expiry()).toBe(now + 365 * DAY_MS);
  await source.stop();
});
