import { expect, test } from '@jest/globals';
import { ApiError, ConnectionError, TimeoutError } from '../../../src/kube/errors.js';
import { settle } from '../../support/paused-clock.js';
import { startedCache, syncedCache, thing } from './scripted-api.js';

const DOWN = new ConnectionError('no answer for 50s');
const nextTry = (clock) => clock.advance(clock.waits[0] ?? 0);

test('nothing shows until the last page, and it is synced only once its watch is open', async () => {
  const context = await startedCache();
  const { api, cache } = context;
  await api.answerList(10, [thing('a', 1)], 'next');
  expect(api.call('listPage').args[1]).toBe('next');
  expect([cache.size, context.filled, cache.synced]).toEqual([0, false, false]);
  await api.answerList(10, [thing('b', 2)]);
  expect([cache.size, context.filled, cache.synced]).toEqual([2, true, false]);
  expect(api.watching.resourceVersion).toBe('10');
  api.watching.onOpen();
  expect(cache.synced).toBe(true);
});

test('a list whose next page has expired starts over, and keeps nothing of the first try', async () => {
  const { api, cache, clock } = await startedCache();
  await api.answerList(10, [thing('a', 1)], 'next');
  await api.fail('listPage', new ApiError(410, {}));
  await nextTry(clock);
  expect(api.call('listPage').args[1]).toBeUndefined();
  await api.answerList(20, [thing('b', 2)]);
  expect(cache.list()).toEqual([thing('b', 2)]);
});

test('a watch that the server ends resumes at once from the last bookmark', async () => {
  const { api, cache, clock, changes } = await syncedCache();
  api.emit('BOOKMARK', { metadata: { resourceVersion: '25' } });
  await clock.advance(40_000);
  await api.answer('watch');
  expect(api.watching.resourceVersion).toBe('25');
  expect(cache.synced).toBe(true);
  expect(changes).toEqual([]);
});

test('a stalled watch is not synced until another opens, and needs no list', async () => {
  const { api, cache, clock } = await syncedCache();
  api.emit('ADDED', thing('a', 11));
  await clock.advance(50_000);
  await api.fail('watch', DOWN);
  expect(cache.state).toEqual({ status: 'failing', error: DOWN });
  await nextTry(clock);
  expect([api.watching.resourceVersion, cache.synced]).toEqual(['11', false]);
  api.watching.onOpen();
  expect(cache.synced).toBe(true);
});

test.each([
  ['410', new ApiError(410, {})],
  ['a version ahead of the server', new ApiError(504, { message: 'Too large resource version' })],
])('%s makes it list again, and report what it missed', async (_, error) => {
  const { api, cache, clock, changes } = await syncedCache([
    thing('same', 1),
    thing('changed', 2),
    thing('gone', 3),
  ]);
  await api.fail('watch', error);
  await nextTry(clock);
  expect([cache.size, cache.synced]).toEqual([3, false]);
  await api.answerList(30, [thing('same', 1), thing('changed', 21), thing('new', 22)]);
  expect(changes).toEqual([
    [thing('changed', 2), thing('changed', 21)],
    [undefined, thing('new', 22)],
    [thing('gone', 3), undefined],
  ]);
  expect(api.watching.resourceVersion).toBe('30');
});

test('failures back off up to five seconds, and a healthy watch resets that', async () => {
  const { api, clock } = await startedCache();
  const waits = [];
  for (let failures = 0; failures < 9; failures++) {
    await api.fail('listPage', DOWN);
    waits.push(...clock.waits);
    await nextTry(clock);
  }
  expect(waits).toEqual([50, 100, 200, 400, 800, 1600, 3200, 5000, 5000]);
  await api.answerList(10);
  api.watching.onOpen();
  await clock.advance(10_000);
  await api.fail('watch', DOWN);
  expect(clock.waits).toEqual([50]);
});

test('a server that ends every watch at once is not hammered, nor taken for healthy', async () => {
  const { api, cache, clock } = await syncedCache();
  for (let ended = 0; ended < 8; ended++) {
    await nextTry(clock);
    if (api.waiting.includes('listPage'))
      await api.answer('listPage', { items: [], metadata: { resourceVersion: '10' } });
    api.watching.onOpen();
    await api.answer('watch');
    expect(cache.synced).toBe(false);
  }
  expect([api.waiting, clock.waits]).toEqual([[], [5000]]);
});

test.each([0, 1000])(
  'watches that deliver an event and fail after %i ms are caught up by a list, every third time',
  async (lastsMs) => {
    const { api, cache, clock } = await syncedCache();
    const listedAfter = [];
    for (let watches = 1; watches <= 9; watches++) {
      api.watching.onOpen();
      api.emit('ADDED', thing('a', watches * 100));
      await clock.advance(lastsMs);
      await api.fail('watch', DOWN);
      expect(clock.waits[0]).toBeLessThanOrEqual(1000);
      await nextTry(clock);
      if (!api.waiting.includes('listPage')) continue;
      listedAfter.push(watches);
      await api.answerList(watches * 100 + 50, [thing('far-ahead', watches * 100 + 50)]);
    }
    expect(listedAfter).toEqual([3, 6, 9]);
    expect(cache.list()).toEqual([thing('far-ahead', 950)]);
  },
);

test('long watches that are cut, however many, need no list', async () => {
  const { api, clock } = await syncedCache();
  for (let watches = 0; watches < 5; watches++) {
    api.watching.onOpen();
    await clock.advance(30_000);
    await api.fail('watch', DOWN);
    await nextTry(clock);
    expect(api.waiting).toEqual(['watch']);
  }
});

test('a server that keeps failing the watches that it accepts is asked for a new list', async () => {
  const { api, clock } = await syncedCache();
  for (let failed = 0; failed < 3; failed++) {
    api.watching.onOpen();
    await api.fail('watch', new ApiError(500, {}));
    await nextTry(clock);
  }
  expect(api.waiting).toEqual(['listPage']);
});

test('a kind that is not served is reported as such, and found when it comes', async () => {
  const states = [];
  const { api, clock } = await startedCache({ onState: ({ status }) => states.push(status) });
  for (let tries = 0; tries < 2; tries++) {
    await api.fail('listPage', new ApiError(404, {}));
    await nextTry(clock);
  }
  await api.answerList(10);
  api.watching.onOpen();
  expect(states).toEqual(['listing', 'not-served', 'synced']);
});

test('catching up waits for a list that began after it was asked for', async () => {
  const { api, cache } = await startedCache();
  let caughtUp = false;
  void cache.catchUp().then(() => (caughtUp = true));
  await api.answerList(10);
  expect(caughtUp).toBe(false);
  await api.answerList(11, [thing('a', 11)]);
  expect([caughtUp, cache.size]).toEqual([true, 1]);
});

test('a stop ends the watch or the backoff, and nothing follows', async () => {
  const [watching, waiting] = [await syncedCache(), await syncedCache()];
  await waiting.api.fail('watch', DOWN);
  for (const { api, cache, clock } of [watching, waiting]) {
    await cache.stop();
    await settle();
    expect([cache.state.status, api.waiting, clock.waits]).toEqual(['stopped', [], []]);
  }
});

test('a backoff is longer by the jitter of its clock', async () => {
  const { api, clock } = await startedCache();
  clock.random = () => 0.8;
  await api.fail('listPage', DOWN);
  expect(clock.waits).toEqual([60]);
});

test.each([
  ['stall', new TimeoutError(), 50_050],
  ['work and are then cut', DOWN, 0],
])('watches that %s, twice, count as broken only after a stall', async (_, error, brokenForMs) => {
  const { api, cache, clock } = await syncedCache();
  for (let failures = 0; failures < 2; failures++) {
    await clock.advance(50_000);
    await api.fail('watch', error);
    await nextTry(clock);
    api.watching.onOpen();
  }
  await clock.advance(2000);
  expect(cache.brokenForMs).toBe(brokenForMs);
  api.emit('BOOKMARK', { metadata: { resourceVersion: '11' } });
  expect(cache.brokenForMs).toBe(0);
});
