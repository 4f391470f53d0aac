import { describe, expect, test } from '@jest/globals';
import { systemClock } from '../../../src/kube/clock.js';
import { WorkQueue } from '../../../src/runtime/work-queue.js';
import { deferred, PausedClock, settle } from '../../support/paused-clock.js';

/** A queue whose passes last until the test finishes or fails them. */
function setUp({ concurrency = 1, observer } = {}) {
  const clock = new PausedClock();
  const [started, errors, passes] = [[], [], new Map()];
  const queue = new WorkQueue({
    clock,
    concurrency,
    observer,
    onError: (key, error, failures) => errors.push([key, error.message, failures]),
    work(key) {
      started.push(key);
      return passes.set(key, deferred()).get(key).promise;
    },
  });
  return {
    clock,
    queue,
    started,
    errors,
    add: (...keys) => settle(keys.forEach((key) => queue.add(key))),
    finish: (key, wakeAt) => settle(passes.get(key).resolve(wakeAt)),
    fail: (key) => settle(passes.get(key).reject(new Error('no'))),
  };
}

describe('keys', () => {
  test('a key runs with no delay, but not inside the call that adds it', async () => {
    const { queue, started } = setUp();
    queue.add('a');
    expect(started).toEqual([]);
    await settle();
    expect(started).toEqual(['a']);
  });

  test('events that arrive in one turn of the event loop share one reconcile', async () => {
    let reconciles = 0;
    const work = async () => void reconciles++;
    const queue = new WorkQueue({ clock: systemClock, concurrency: 4, work });
    for (let events = 0; events < 100; events++) await Promise.resolve(queue.add('a'));
    await queue.run('a');
    expect(reconciles).toBe(1);
  });

  test('a key that is added many times while it waits runs once', async () => {
    const { queue, add, finish, started } = setUp();
    await add('busy', 'a', 'a', 'a');
    expect(queue.depth).toBe(1);
    await finish('busy');
    await finish('a');
    expect(started).toEqual(['busy', 'a']);
  });

  test('a key that is added during its pass runs once more, and only afterwards', async () => {
    const { queue, add, finish, started } = setUp({ concurrency: 4 });
    await add('a');
    queue.add('a');
    queue.add('a', 1);
    await settle();
    expect(started).toEqual(['a']);
    await finish('a');
    await finish('a');
    expect(started).toEqual(['a', 'a']);
  });

  test('different keys run together, up to the limit', async () => {
    const { add, finish, started } = setUp({ concurrency: 2 });
    await add('a', 'b', 'c');
    expect(started).toEqual(['a', 'b']);
    await finish('b');
    expect(started).toEqual(['a', 'b', 'c']);
  });

  test('a key that keeps coming back does not starve the others', async () => {
    const { add, finish, started } = setUp();
    await add('hot');
    await add('hot', 'other');
    await finish('hot');
    expect(started).toEqual(['hot', 'other']);
  });

  test('run resolves after a pass that began later, however that went', async () => {
    const { queue, add, finish, fail } = setUp();
    let over = false;
    await add('a');
    void queue.run('a').then(() => (over = true));
    await finish('a');
    expect(over).toBe(false);
    await fail('a');
    expect(over).toBe(true);
  });
});

describe('priority', () => {
  test('higher runs first, equal in order, and a waiting key can only rise', async () => {
    const { queue, add, finish, started } = setUp();
    await add('busy');
    const requests = [['low', -1], ['raised'], ['first'], ['second'], ['high', 1], ['raised', 2]];
    for (const request of [...requests, ['high', -1]]) queue.add(...request);
    const order = ['busy', 'raised', 'high', 'first', 'second', 'low'];
    for (const key of order) await finish(key);
    expect(started).toEqual(order);
  });

  test('an urgent key that failed goes ahead of the backlog again', async () => {
    const { queue, clock, add, finish, fail, started } = setUp();
    queue.add('urgent', 1);
    await add('a', 'b');
    await fail('urgent');
    await clock.advance(5);
    await finish('a');
    expect(started).toEqual(['urgent', 'a', 'urgent']);
  });
});

describe('backoff', () => {
  test('it doubles from milliseconds up to ten seconds, and a success resets it', async () => {
    const { clock, add, finish, fail, errors } = setUp();
    const waits = [];
    await add('a');
    for (let failures = 0; failures < 13; failures++) {
      await fail('a');
      waits.push(...clock.waits);
      await clock.advance(waits.at(-1));
    }
    expect(waits).toEqual([5, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5120, 10_000, 10_000]);
    await finish('a');
    await add('a');
    await fail('a');
    expect(clock.waits).toEqual([5]);
    expect(errors.slice(-2)).toEqual([
      ['a', 'no', 13],
      ['a', 'no', 1],
    ]);
  });

  test('a key that backs off holds no worker, and news runs it at once', async () => {
    const { add, finish, fail, started } = setUp();
    await add('bad', 'good');
    await fail('bad');
    await finish('good');
    await add('bad');
    expect(started).toEqual(['bad', 'good', 'bad']);
  });
});

describe('timers', () => {
  test('a key runs again when its pass asked, and not before', async () => {
    const { clock, add, finish, started } = setUp();
    await add('a');
    await finish('a', clock.now() + 1000);
    await clock.advance(999);
    expect(started).toEqual(['a']);
    await clock.advance(1);
    expect(started).toEqual(['a', 'a']);
  });

  test('only the last pass counts, and a settled key leaves no timer', async () => {
    const { clock, add, finish } = setUp();
    for (const ms of [1000, 5000]) {
      await add('a');
      await finish('a', clock.now() + ms);
      expect(clock.waits).toEqual([ms]);
    }
    await add('a');
    await finish('a');
    expect(clock.waits).toEqual([]);
  });
});

test('a stop waits for the passes in flight, and drops everything else', async () => {
  const { queue, clock, add, finish, fail, started } = setUp();
  await add('timed', 'busy');
  await finish('timed', clock.now() + 1000);
  const dropped = queue.run('waiting');
  let stopped = false;
  void queue.stop().then(() => (stopped = true));
  await Promise.all([dropped, queue.run('late'), settle()]);
  expect(stopped).toBe(false);
  await fail('busy');
  expect([stopped, started, clock.waits]).toEqual([true, ['timed', 'busy'], []]);
});

test('an observer hears of each new key, its wait, its duration and its outcome', async () => {
  const heard = [];
  const hear = (...words) => heard.push(words.join(' '));
  const observer = {
    onAdd: () => hear('add'),
    onStart: (waited) => hear('start', waited),
    onFinish: (seconds, outcome) => hear(outcome, seconds),
  };
  const { clock, add, finish, fail } = setUp({ observer });
  await add('a', 'b', 'b');
  await clock.advance(2000);
  await finish('a');
  await fail('b');
  expect(heard).toEqual(['add', 'add', 'start 0', 'done 2', 'start 2', 'retry 0']);
});
