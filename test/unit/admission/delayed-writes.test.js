import { beforeEach, expect, test } from '@jest/globals';
import { DelayedWrites } from '../../../src/admission/apply/delayed-writes.js';
import { Background } from '../../../src/runtime/background.js';
import { PausedClock } from '../../support/paused-clock.js';

const MESSAGE = { kind: 'verdict', verdict: { state: 'Pending' } };
const ANNOTATION = { kind: 'metadata' };
let clock, delayedWrites, wanted, attempts, isRefused;

/** As the reconciler does it, with the queue's immediate second pass after a failure. */
async function pass() {
  if (!delayedWrites.isDue('key', wanted)) return delayedWrites.schedule('key', wanted);
  attempts++;
  const write = () => (isRefused ? Promise.reject(new Error('refused')) : Promise.resolve());
  await delayedWrites.send('key', write).then(
    () => (wanted = undefined),
    () => clock.after(5, pass),
  );
}

beforeEach(() => {
  clock = new PausedClock();
  delayedWrites = new DelayedWrites(clock, new Background(clock), pass);
  [attempts, isRefused] = [0, false];
});

test('a message is sent once it has waited, however many passes came between', async () => {
  wanted = MESSAGE;
  for (let passes = 0; passes < 6; passes++) await pass().then(() => clock.advance(100));
  expect(attempts).toBe(0);
  await clock.advance(100);
  expect(attempts).toBe(1);
});

test('a message that is outdated by then is never sent', async () => {
  wanted = MESSAGE;
  await pass();
  wanted = undefined;
  await pass();
  expect([attempts, clock.waits]).toEqual([0, []]);
});

test.each([MESSAGE, ANNOTATION])(
  'a deferred $kind write that keeps failing backs off, and lands in the end',
  async (action) => {
    [wanted, isRefused] = [action, true];
    await pass();
    await clock.advance(60_000);
    expect(attempts).toBeLessThan(20);
    isRefused = false;
    await clock.advance(10_005);
    expect(wanted).toBeUndefined();
  },
);
