import { expect, test } from '@jest/globals';
import { paced } from '../../../../src/cli/status/pace.js';

/** A minute in which something changes every 10 ms until `quietFrom`, and a report costs `costMs`. */
function minuteOf(costMs, quietFrom = Infinity) {
  let [now, cpu, timer] = [0, 0, undefined];
  const reportedAt = [];
  const clock = {
    after(ms, callback) {
      timer = { at: now + ms, callback };
      return () => {};
    },
  };
  const work = () => {
    reportedAt.push(now);
    cpu += costMs;
  };
  const reports = paced(work, clock, () => cpu);
  for (; now < 60_000; now += 10) {
    if (now < quietFrom) reports.request();
    if (!(timer?.at <= now)) continue;
    const { callback } = timer;
    timer = undefined;
    callback();
  }
  return { share: cpu / now, reportedAt };
}

test('costly reports of a busy fleet take about a tenth of a core', () => {
  expect(minuteOf(700).share).toBeCloseTo(0.1, 1);
});

test('cheap reports wait for the end of a burst only', () => {
  expect(minuteOf(1).reportedAt.slice(0, 3)).toEqual([200, 400, 600]);
});

test('a change during the rest is reported after it, and then nothing more', () => {
  expect(minuteOf(700, 1000).reportedAt).toEqual([200, 7200]);
});
