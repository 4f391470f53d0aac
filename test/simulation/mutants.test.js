import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { CUBE_MUTANTS } from './mutants/cubes.js';
import { DEAD_HOST_MUTANTS } from './mutants/dead-hosts.js';
import { EVICTION_MUTANTS } from './mutants/evictions.js';
import { EXCEPTION_MUTANTS } from './mutants/exceptions.js';
import { generate } from './history/generate.js';
import { MUTANTS } from './mutants/core.js';
import { POD_AND_REPAIR_MUTANTS } from './mutants/repairs.js';
import { buildSimulator, describeReplay } from './simulator.js';

/** A ceiling. Most mutants fall to one of the first ten seeds, and the others name a seed to start `from`. */
const HISTORIES = 3000;

let intact;
const mutants = [];
beforeAll(async () => (intact = await buildSimulator()));
afterEach(() => Promise.all(mutants.splice(0).map(({ stop }) => stop())));
afterAll(() => intact?.stop());

async function buildMutant(edits) {
  mutants.push(await buildSimulator(edits));
  return mutants.at(-1);
}

async function firstFailure({ edits, breaks, from = 1 }) {
  const simulate = await buildMutant(edits);
  const search = { from, histories: HISTORIES, invariant: breaks };
  return { simulate, failure: (await simulate('search', search)).failures[0] };
}

test.each(Object.entries(MUTANTS).map(([name, mutant]) => [name, mutant.breaks, mutant]))(
  'without %s, invariant %i breaks',
  async (_, invariant, mutant) => {
    expect((await firstFailure(mutant)).failure).toMatchObject({ invariant });
  },
);

test.each(
  Object.entries({
    ...POD_AND_REPAIR_MUTANTS,
    ...DEAD_HOST_MUTANTS,
    ...EVICTION_MUTANTS,
    ...CUBE_MUTANTS,
    ...EXCEPTION_MUTANTS,
  }),
)('a history passes with %s, and fails without', async (_, { breaks, edits, trace, says = '' }) => {
  const mutant = await buildMutant(edits);
  expect((await intact('replay', { trace })).violation).toBeUndefined();
  expect((await mutant('replay', { trace })).violation).toMatchObject({
    invariant: breaks,
    message: expect.stringContaining(says),
  });
});

test('a failure prints its seed and a shrunk trace that fails alone, and only on the mutant', async () => {
  const { simulate, failure } = await firstFailure(MUTANTS['the wait for pods']);
  const printed = describeReplay(await simulate('replay', failure));
  expect(printed).toContain(`Seed ${failure.seed} breaks invariant 5`);
  expect(printed).toContain(`npm run soak -- --replay ${failure.seed}`);

  const trace = JSON.parse(/^Trace: (.*)$/m.exec(printed)[1]);
  expect(trace.steps.length).toBeLessThan(generate(failure.seed).steps.length / 2);
  expect((await simulate('replay', { trace })).violation).toMatchObject({ invariant: 5 });
  expect((await intact('replay', { trace })).violation).toBeUndefined();
});

test('an edit that matches nothing fails the build', async () => {
  const edit = { file: 'src/kube/patch.ts', find: 'no such text', put: '' };
  await expect(buildSimulator([edit])).rejects.toThrow('does not hold this exactly once');
});
