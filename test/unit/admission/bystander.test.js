import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { isBystander } from '../../../src/admission/decide/bystander.js';
import { ORIGINAL_PRIORITY } from '../../../src/admission/decide/running/queue-position.js';
import { REPORT_ANNOTATIONS } from '../../../src/admission/decide/annotations.js';
import { CONTROLLER, setCondition, stamp } from '../../support/workloads.js';
import { NOW, World } from './world.js';

const condition = (type) => (job) => setCondition(job, type, 'True', undefined, NOW);
const annotation = (key) => (job) =>
  (job.metadata.annotations = { ...job.metadata.annotations, [key]: '0' });

const STAGES = {
  reserved: () => {},
  queued: (job) => delete job.status.admission,
  admitted: condition('Admitted'),
  evicted: condition('Evicted'),
  finished: condition('Finished'),
  deactivated: (job) => (job.spec.active = false),
  deleted: (job) => (job.metadata.deletionTimestamp = stamp(NOW)),
};
const MARKS = [
  (job) => (job.metadata.finalizers = [CONTROLLER]),
  (_, world) => world.repair(world.a),
  condition('TPUSliceRepair'),
  condition('TPUSliceDeadline'),
  condition('TPUSliceFailure'),
  ...[ORIGINAL_PRIORITY, ...Object.values(REPORT_ANNOTATIONS)].map(annotation),
];

function worldWith({ stages, state, marks = [], reportAnnotations = true }) {
  const world = new World({ cubes: 1 });
  const job = world.reserved([world.a]);
  Object.assign(world.policy, { reportAnnotations });
  if (state) job.status.admissionChecks[0].state = state;
  else job.status.admissionChecks = [];
  for (const change of [...stages.map((stage) => STAGES[stage]), ...marks]) change(job, world);
  return world;
}

test('a Workload in a queue is a bystander, and so is one that runs with no check', () => {
  expect(isBystander(worldWith({ stages: ['queued'], state: 'Pending' }).job)).toBe(true);
  expect(isBystander(worldWith({ stages: ['admitted'] }).job)).toBe(true);
});

test('a bystander that owns no Slice has an empty Plan, so a new leader need not wake it', () => {
  const workloads = fc.record({
    stages: fc.subarray(Object.keys(STAGES), { maxLength: 2 }),
    state: fc.constantFrom(undefined, 'Pending', 'Ready', 'Retry', 'Rejected'),
    marks: fc.subarray(MARKS, { maxLength: 1 }),
    reportAnnotations: fc.boolean(),
  });
  fc.assert(
    fc.property(workloads, (traits) => {
      const world = worldWith(traits);
      fc.pre(isBystander(world.job));
      const { actions, confirm, later, wakeAt } = world.plan();
      expect([actions, confirm, later, wakeAt]).toEqual([[], [], undefined, undefined]);
    }),
    { seed: 1, numRuns: 300 },
  );
});
