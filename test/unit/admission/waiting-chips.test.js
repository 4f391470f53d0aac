import { beforeEach, expect, test } from '@jest/globals';
import { WaitingChips } from '../../../src/admission/metrics/waiting-chips.js';
import { Store } from '../../../src/kube/store.js';

let now;
let counting;
let store;
let waiting;

beforeEach(() => {
  now = 1_000_000;
  counting = true;
  store = new Store();
  waiting = new WaitingChips(store, ({ chips }) => (counting ? chips : 0), { now: () => now });
});

const wait = (name, chips) => store.set({ metadata: { name }, chips });

test('waits that begin and end between two scrapes are counted in full', () => {
  wait('a', 64);
  now += 2000;
  wait('b', 128);
  now += 500;
  wait('a', 0);
  now += 1000;
  store.delete('b');
  now += 60_000;
  expect(waiting.take()).toBe(64 * 2.5 + 128 * 1.5);
  expect(waiting.take()).toBe(0);
  expect(waiting.total).toBe(0);
});

test('a recount keeps what had accrued', () => {
  wait('a', 64);
  now += 1000;
  counting = false;
  waiting.recount(store.list());
  now += 1000;
  expect(waiting.take()).toBe(64);
});

test('a clock that steps back takes nothing away', () => {
  wait('a', 64);
  now -= 5000;
  expect(waiting.take()).toBe(0);
});
