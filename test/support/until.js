import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';

const describers = new Set();

/** Has every failed `until` print `describe()`, until the returned function is called. */
export function showOnTimeout(describe) {
  describers.add(describe);
  return () => describers.delete(describe);
}

/**
 * Waits for a condition, and resolves to what `probe` returned.
 *
 *     const slice = await until('the Slice exists', () => api.get(SLICES, { name }));
 *
 * The wait is over when `probe` returns a truthy value. A probe that throws is tried again. A
 * timeout shows the last error or value, what `show()` resolves to, and the last log lines of
 * each controller.
 */
export async function until(what, probe, { timeoutMs = 60_000, show } = {}) {
  const failure = new Error();
  const deadline = Date.now() + timeoutMs;
  let last;
  for (let pauseMs = 10; Date.now() < deadline; pauseMs = Math.min(pauseMs * 1.5, 200)) {
    const askedAt = Date.now();
    try {
      const value = await probe();
      if (value) return value;
      last = `last value: ${inspect(value)}`;
    } catch (error) {
      last = `last error: ${error.message}`;
    }
    // A probe that is costly, or a machine that is busy, is asked less often.
    await sleep(Math.max(pauseMs, Math.min(3 * (Date.now() - askedAt), 500)));
  }
  const details = [last];
  for (const describe of show ? [show, ...describers] : describers) {
    const shown = await Promise.resolve().then(describe).catch(String);
    details.push(typeof shown === 'string' ? shown : inspect(shown, { depth: 8 }));
  }
  failure.message = `Waited ${timeoutMs / 1000}s in vain: ${what}\n${details.filter(Boolean).join('\n\n')}`;
  throw failure;
}

/**
 * Waits until `assert` no longer throws, and resolves to what it returned. A timeout shows the diff.
 *
 *     await eventually(async () => expect(await checkOf(workload)).toMatchObject({ state: 'Ready' }));
 */
export async function eventually(assert, options) {
  const { value } = await until('an assertion', async () => ({ value: await assert() }), options);
  return value;
}
