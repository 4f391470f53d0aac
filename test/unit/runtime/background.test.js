import { beforeEach, expect, test } from '@jest/globals';
import { Background } from '../../../src/runtime/background.js';
import { deferred, PausedClock, settle } from '../../support/paused-clock.js';

let clock, background, ran;
beforeEach(() => {
  clock = new PausedClock();
  background = new Background(clock);
  ran = [];
});

const submit = (name, lasting) => background.submit(async () => ran.push(name) && lasting);

test('with no urgent work a task runs at once', async () => {
  submit('a');
  await settle();
  expect(ran).toEqual(['a']);
});

test('a task waits until urgent work has paused', async () => {
  background.holdOff();
  submit('a');
  await clock.advance(200);
  background.holdOff();
  await clock.advance(249);
  expect(ran).toEqual([]);
  await clock.advance(1);
  expect(ran).toEqual(['a']);
});

test('urgent work that never pauses holds the whole backlog for 30 s at most', async () => {
  background.holdOff();
  for (const name of 'abcde') submit(name);
  for (let elapsed = 0; elapsed < 30_000; elapsed += 200) {
    expect(ran).toEqual([]);
    background.holdOff();
    await clock.advance(200);
  }
  expect(ran.sort()).toEqual([...'abcde']);
});

test('two tasks run at a time, in order', async () => {
  const slow = deferred();
  for (const name of 'abc') submit(name, slow.promise);
  await settle();
  expect([ran, background.backlog]).toEqual([['a', 'b'], 1]);
  await settle(slow.resolve());
  expect(ran).toEqual(['a', 'b', 'c']);
});

test('a stop runs the backlog without waiting for quiet', async () => {
  background.holdOff();
  for (const name of 'abc') submit(name);
  await background.stop();
  expect([ran, background.signal.aborted, clock.waits]).toEqual([[...'abc'], true, []]);
});

test('a stop gives slow tasks half a second, and starts nothing after that', async () => {
  const slow = deferred();
  for (const name of 'abc') submit(name, slow.promise);
  await Promise.all([background.stop(), clock.advance(500)]);
  await settle(slow.resolve());
  await settle(submit('late'));
  expect(ran).toEqual(['a', 'b']);
});
