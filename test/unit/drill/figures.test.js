import { describe, expect, test } from '@jest/globals';
import { strike } from '../../../drill/faults.js';
import { floorOf } from '../../../drill/floor.js';
import { JOBS } from '../../../drill/jobs.js';
import { planOf } from '../../../drill/plan.js';
import { render } from '../../../drill/report.js';
import { summarize } from '../../../drill/summary.js';
import { replicasToSpare } from '../../../drill/trial.js';

const JOB = { kind: 'JobSet', recovery: 'evict', replicas: 2, shape: '2x2x2', habit: 'saves' };
const PLAN = { seed: 7, number: 3, fault: 'dead host', breaks: ['host'], spares: 1, peers: 'hang' };
const planWith = (changes, job) => ({ ...PLAN, ...changes, job: { ...JOB, ...job } });

describe('the floor', () => {
  const link = { breaks: ['link'] };
  const slow = { waits: true, habit: 'saves slowly' };
  const kueue = (killAfter) => ({ fault: 'Kueue killed', killAfter });

  test.each([
    ['a dead host', {}, {}, 21 + 25],
    ['a dead host in a cube', {}, { shape: '4x4x4' }, 21 + 85],
    ['a dead host whose pod must go', {}, { waits: true }, 21 + 30],
    ['the same, after a crash', { peers: 'crash' }, { waits: true }, 50],
    ['a dead host with no spare', { spares: 0 }, {}, 90 + 25],
    ['a link', link, {}, 25],
    ['a link under pods that must first save', link, slow, 45],
    ['a link and a host', { breaks: ['link', 'host'] }, {}, 21 + 25],
    ['a second fault 8 s into forming', { secondAfter: 8 }, {}, 21 + 8 + 25],
    ['a spare that never forms', { ...link, fault: 'never forms' }, {}, 25 + 25],
    ['a preemption', { fault: 'preemption', urgentShape: '2x2x1' }, {}, 15 + 10 + 25 + 10 + 25],
    ['a failure of the fleet', { fault: 'fleet-wide failure' }, {}, 10 + 25],
    ['a blip', { fault: 'fleet-wide blip' }, {}, 0],
    [
      'a killed controller, which is no excuse',
      { fault: 'controller killed', killAfter: 20 },
      {},
      46,
    ],
    ['Kueue away when it should evict', kueue(20), {}, 35 + 25],
    ['Kueue away when it should start the pods', kueue(39), {}, 39 + 15],
    ['Kueue away while the Slice forms', kueue(25), {}, 46],
    ['Kueue away after it has placed the pods of a repair', kueue(39), { recovery: 'repair' }, 46],
    [
      'Kueue away when the old pods of a repair have gone',
      kueue(39),
      { waits: true, recovery: 'repair' },
      39 + 15,
    ],
  ])('for %s', (_, changes, job, seconds) => {
    expect(floorOf(planWith(changes, job))).toBe(seconds);
  });

  test('has no forming beside a warm spare', () => {
    expect(floorOf(planWith(), { hasWarmSpare: true })).toBe(21);
  });
});

test('200 failures have every fault and every job, and another seed has others', () => {
  const plansOf = (seed) => Array.from({ length: 200 }, (_, index) => planOf(seed, index + 1));
  const plans = plansOf(1);
  expect(new Set(plans.map(({ fault }) => fault)).size).toBe(11);
  for (const job of JOBS)
    expect(plans.map((it) => it.job)).toContainEqual(expect.objectContaining(job));
  expect(plans.filter((plan) => !(floorOf(plan) >= 0))).toEqual([]);
  expect(planOf(1, 77)).toEqual(plans[76]);
  expect(plansOf(2).map(({ job }) => job)).not.toEqual(plans.map(({ job }) => job));
});

test.each([
  ['repair', {}, ['b', 'c']],
  ['repair', { breaks: ['host', 'link'] }, ['c']],
  ['repair', { spares: 0 }, []],
  ['min-replicas', { spares: 0 }, ['b', 'c']],
  ['min-replicas', { fault: 'preemption', breaks: [] }, []],
  ['evict', {}, []],
  ['evict', { fault: 'fleet-wide blip', breaks: [] }, ['a', 'b', 'c']],
])('under %s and %j, the replicas %j must run on', (recovery, changes, spared) => {
  expect(replicasToSpare(planWith(changes, { recovery }), ['a', 'b', 'c'])).toEqual(spared);
});

test('an urgent job that never trains is a finding, whatever becomes of the job it preempted', async () => {
  const site = {
    plan: planWith({ fault: 'preemption', breaks: [], urgentShape: '2x2x1' }),
    findings: [],
    note() {},
    submit: async () => ({ wholeSince: undefined }),
    until: async (probe) => probe(),
  };
  await strike(site, []);
  expect(site.findings.map(({ kind }) => kind)).toEqual(['stuck']);
});

describe('the verdict', () => {
  const result = (seconds, finding, job) => ({
    plan: planWith({}, job),
    floor: 100,
    seconds,
    phases: { forming: seconds },
    chipSeconds: 1600,
    findings: finding ? [{ kind: finding, text: 'why' }] : [],
    timeline: ['   0.0  * a host dies'],
  });
  const missed = (results, options) =>
    summarize(results, options)
      .targets.filter(({ met }) => !met)
      .map(({ name }) => name);

  test('is a pass up to the limits, and not beyond either', () => {
    const ofSeconds = (...all) => all.map((seconds) => result(seconds));
    expect(summarize(ofSeconds(100, 115, 150)).passed).toBe(true);
    expect(missed(ofSeconds(100, 114, 118, 150))).toEqual(['Time over the floor, median']);
    expect(missed(ofSeconds(100, 115, 151))).toEqual(['Time over the floor, worst']);
  });

  test.each([
    'lost',
    'stuck',
    'split',
    'ended early',
    'never started',
    'stopped',
    'left behind',
    'forced',
    'floor beaten',
    'error',
  ])('is a miss for one finding of "%s", with its seed and timeline', (kind) => {
    const results = [result(100), result(100, kind)];
    const summary = summarize(results);
    expect(summary.passed).toBe(false);
    expect(render(results, summary)).toContain('--seed 7 --only 3\n   0.0  * a host dies');
  });

  test('sets a kind apart only for another controller, and only if none of its jobs started', () => {
    const unstarted = (kind) => result(undefined, 'never started', { kind });
    const other = { mayNotServe: true };
    expect(summarize([result(100), unstarted('RayJob')], other)).toMatchObject({
      passed: true,
      notServed: { RayJob: { failures: 1 } },
    });
    expect(summarize([result(100), unstarted('RayJob')]).passed).toBe(false);
    expect(summarize([result(100), unstarted('JobSet')], other).passed).toBe(false);
    expect(summarize([unstarted('RayJob')], other).passed).toBe(false);
  });
});
