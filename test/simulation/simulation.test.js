import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { KINDS } from './cluster/server.js';
import { CUBE_STEPS } from './history/cube-steps.js';
import { STEPS } from './history/steps.js';
import { REGRESSIONS } from './regressions.js';
import { buildSimulator, describeReplay } from './simulator.js';

const HISTORIES = 800;

const EXERCISED = {
  setup: [false, true].flatMap((reuse) =>
    [false, true].map((quarantine) => `reuse ${reuse}, quarantine ${quarantine}`),
  ),
  step: [...Object.keys(STEPS), ...Object.keys(CUBE_STEPS), 'orphan a Slice'],
  fault: [
    ...KINDS.map((kind) => `lag of ${kind}`),
    ...['merged events', '410', '409', '429', '500', 'lost reply', 'slow request', 'slow reply'],
    ...[
      'ended watch',
      'outage',
      'refused create',
      'refused repair',
      'crash',
      'handover',
      'expired Lease',
      'older check entry',
    ],
  ],
  race: ['a stale write was refused', 'a write was fenced'],
  verdict: [
    'Pending',
    'Ready',
    'Retry of a running job, Deletion',
    'Retry of a running job, RuntimeFailure',
    'Retry of a waiting job, ConfigurationFailure',
    'Retry of a waiting job, FormationTimeout',
    'Retry of a waiting job, RuntimeFailure',
    'Retry of a running job, ReplicaSplit',
    'Rejected of a running job, ReplicaSplit',
    'Rejected of a waiting job, ConfigurationFailure',
    'Rejected of a waiting job, RuntimeFailure',
    'Rejected of a waiting job, FormationTimeout',
  ],
  write: [
    ...['create a Slice', 'claim a Slice', 'idle a Slice', 'delete a Slice'],
    ...['taint a Node', 'untaint a Node'],
    ...['store the history', 'create a probe'],
    ...['hold a suspect', 'free a suspect', 'quarantine a suspect'],
    ...['delete a pod', 'move a replica', 'end a repair', 'raise a priority'],
    ...['patch a pod', 'force a pod out'],
  ],
};

let simulate;
beforeAll(async () => {
  simulate = await buildSimulator();
});
afterAll(() => simulate?.stop());

describe(`seeds 1 to ${HISTORIES}`, () => {
  let result;
  beforeAll(async () => {
    result = await simulate('search', { from: 1, histories: HISTORIES });
  });

  test('break no invariant', async () => {
    const [failure] = result.failures;
    if (failure) throw new Error(describeReplay(await simulate('replay', failure)));
    expect(result.histories).toBe(HISTORIES);
  });

  test.each(Object.entries(EXERCISED))('exercise every %s', (sort, names) => {
    expect(names.filter((name) => !result.coverage[`${sort}: ${name}`])).toEqual([]);
  });
});

test('a seed tells the same story each time', async () => {
  const input = { seed: 7, withLog: true };
  const [first, second] = await Promise.all([simulate('replay', input), simulate('replay', input)]);
  expect(first.story.length).toBeGreaterThan(50);
  expect(second.story).toEqual(first.story);
});

test.each(Object.entries(REGRESSIONS))('%s', async (_, { happens, ...trace }) => {
  const replay = await simulate('replay', { trace, withLog: true });
  if (replay.violation) throw new Error(describeReplay(replay));
  expect(replay.story.join('\n')).toContain(happens);
});
