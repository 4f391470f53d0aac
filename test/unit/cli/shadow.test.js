import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { Shadow } from '../../../src/cli/shadow/shadow.js';
import { DEFAULT_POLICY } from '../../../src/config/policy.js';
import { ConnectionError } from '../../../src/kube/errors.js';
import { PausedClock } from '../../support/paused-clock.js';
import { PlayedCluster } from '../../support/played-cluster.js';
import { stamp } from '../../support/workloads.js';

const LAG_MS = 20_000;
let clock, cluster, shadow, news, job, slice;

beforeEach(async () => {
  clock = new PausedClock();
  cluster = new PlayedCluster(clock, { wholeCubeNodes: true });
  news = [];
  const options = { clock, policy: DEFAULT_POLICY, lagMs: LAG_MS, redacts: true };
  shadow = new Shadow({ ...options, api: cluster, onNews: (one) => news.push(one) });
  await shadow.start(new AbortController().signal);
  job = cluster.place('job', cluster.cubes[0]);
  slice = cluster.createSlice(job, cluster.cubes[0]);
  await clock.advance(37_000);
});
afterEach(() => shadow.stop());

const found = () =>
  shadow.report().disagreements.map(({ rule, seconds }) => `${rule} for ${seconds}s`);

async function run() {
  cluster.setState(slice, 'ACTIVE');
  cluster.answer(job, 'Ready');
  await clock.advance(2 * LAG_MS);
}

test.each([
  [LAG_MS - 1000, []],
  [LAG_MS + 5000, ['slices-ready for 25s']],
])('an answer that is %d ms late gives %j', async (lateMs, expected) => {
  cluster.setState(slice, 'ACTIVE');
  await clock.advance(lateMs);
  await run();
  expect([found(), shadow.report().unsettled]).toEqual([expected, 0]);
});

test('a Ready that comes before the Slice is active is no lag, however soon that follows', async () => {
  cluster.answer(job, 'Ready');
  cluster.setState(slice, 'ACTIVE');
  await clock.advance(2 * LAG_MS);
  expect(found()).toEqual(['forming for 0s']);
});

test("a controller's Ready on a Slice that has just failed is its own lag", async () => {
  cluster.setState(slice, 'ACTIVE');
  await clock.advance(1000);
  cluster.setState(slice, 'FAILED');
  cluster.answer(job, 'Ready');
  await clock.advance(1000);
  cluster.answer(job, 'Retry');
  cluster.remove('slices', slice);
  await clock.advance(2 * LAG_MS);
  expect([found(), shadow.report().answers]).toEqual([[], 2]);
});

test.each([
  ['before', []],
  ['after', ['running for 0s']],
])('a Retry whose Slice is deleted just %s it gives %j', async (when, expected) => {
  await run();
  const deletionTimestamp = stamp(clock.now());
  const steps = [
    () => cluster.edit('slices', slice, (it) => Object.assign(it.metadata, { deletionTimestamp })),
    () => cluster.answer(job, 'Retry'),
  ];
  for (const step of when === 'before' ? steps : steps.toReversed()) step();
  cluster.remove('slices', slice);
  await clock.advance(2 * LAG_MS);
  expect(found()).toEqual(expected);
});

test('a watch that has stalled unnoticed makes no disagreement', async () => {
  cluster.stalled.add('workloads');
  await run();
  expect([found(), shadow.report().unsettled]).toEqual([[], 0]);
});

test('while a watch is down nothing is compared, and the report says for how long', async () => {
  cluster.setState(slice, 'ACTIVE');
  await clock.advance(LAG_MS - 1000);
  cluster.watch = () => Promise.reject(new ConnectionError('secret.example is away'));
  cluster.breakWatch('nodes', new ConnectionError('secret.example is away'));
  await clock.advance(60_000);
  expect([found(), shadow.report().blindSeconds]).toEqual([[], 60]);
  expect(news.at(-1).text).toBe('Lost the watch on nodes; nothing is compared until it is back');
  delete cluster.watch;
  await clock.advance(2 * LAG_MS);
  expect(found()).toEqual([expect.stringMatching(/^slices-ready for 3\ds/)]);
});

const HOUR_MS = 3600_000;
const BLINDNESSES = {
  async 'a watch is down'(meanwhile) {
    cluster.watch = () => Promise.reject(new ConnectionError('away'));
    cluster.breakWatch('nodes', new ConnectionError('away'));
    await clock.advance(1000);
    meanwhile();
    await clock.advance(HOUR_MS);
    delete cluster.watch;
  },
  'the machine sleeps'(meanwhile) {
    cluster.stalled.add('workloads');
    meanwhile();
    clock.suspend(HOUR_MS);
  },
};

test.each(Object.keys(BLINDNESSES).flatMap((how) => ['ends', 'lasts'].map((it) => [how, it])))(
  'no time is saved while %s, by a disagreement that %s',
  async (how, fate) => {
    cluster.setState(slice, 'ACTIVE');
    await clock.advance(30_000);
    await BLINDNESSES[how](() => fate === 'ends' && cluster.answer(job, 'Ready'));
    await clock.advance(20_000);
    const { disagreements, savings, blindSeconds, seconds } = shadow.report();
    const seen = fate === 'ends' ? disagreements[0].seconds : seconds - 37 - blindSeconds;
    expect(blindSeconds).toBeGreaterThanOrEqual(3600);
    expect(seen).toBeLessThanOrEqual(50);
    expect(disagreements.map(({ until }) => until === null)).toEqual([fate === 'lasts']);
    expect(savings).toEqual([{ cost: 'waited', times: 1, seconds: seen, chipSeconds: 64 * seen }]);
  },
);

test("a sleep is in none of GKE's times", async () => {
  clock.suspend(HOUR_MS);
  await run();
  expect(shadow.report().gke.timings).toEqual([]);
});

test("GKE's steps are timed, and a label that never comes is missed", async () => {
  const label = (labels) =>
    cluster.edit('nodes', { metadata: { name: cluster.cubes[0].nodes[0] } }, ({ metadata }) =>
      Object.assign(metadata.labels, labels),
    );
  cluster.setState(slice, 'ACTIVE');
  await clock.advance(2000);
  label({ 'cloud.google.com/gke-tpu-slice': slice.metadata.name });
  cluster.setState(slice, 'FAILED', 'Partition is in failed state');
  await clock.advance(11 * 60_000);
  expect(shadow.report().gke.timings).toMatchObject([
    { step: 'form', medianSeconds: 37, longestSeconds: 37 },
    { step: 'slice-labels', medianSeconds: 2 },
    { step: 'health-label', count: 0, missed: 1 },
  ]);
});

test('the list is bounded and keeps a rare rule, while the totals count all', async () => {
  await run();
  cluster.answer(job, 'Retry');
  await clock.advance(LAG_MS);
  cluster.remove('workloads', job);
  cluster.remove('slices', slice);
  const leaked = Array.from({ length: 600 }, (_, at) =>
    cluster.createSlice(
      { metadata: { namespace: 'default', name: `gone-${at}` } },
      { id: `c${at}` },
    ),
  );
  await clock.advance(LAG_MS);
  for (const one of leaked) cluster.remove('slices', one);
  await clock.advance(1000);
  const { disagreements, omitted, savings } = shadow.report();
  expect([disagreements.length + omitted, disagreements.length]).toEqual([601, 500]);
  expect(savings.map(({ times }) => times).reduce((a, b) => a + b)).toBe(601);
  expect(new Set(disagreements.map(({ rule }) => rule)).size).toBe(2);
});
