import { expect, test } from '@jest/globals';
import { Applier } from '../../../src/admission/apply/apply.js';
import { reportAssignment } from '../../../src/admission/decide/annotations.js';
import { withVerdict } from '../../../src/admission/decide/status.js';
import { withDrainingSince } from '../../../src/slice/ownership.js';
import { MINUTE, World } from './world.js';

const NOW = Date.parse('2026-01-01T00:00:00Z');
const entry = {
  name: 'slices',
  state: 'Pending',
  message: '',
  lastTransitionTime: '2020-01-01T00:00:00Z',
};
const workloadWith = (check, conditions) => ({
  metadata: {},
  status: { admissionChecks: [check], conditions },
});
const write = (check, verdict, conditions) =>
  withVerdict(workloadWith(check, conditions), [check], verdict, NOW).status;

test('a delay and selectors that outlived a reset are not served again', () => {
  const stale = {
    ...entry,
    requeueAfterSeconds: 40,
    retryCount: 3,
    podSetUpdates: [{ name: 'old' }],
  };
  expect(write(stale, { state: 'Pending', message: 'forming' }).admissionChecks).toEqual([
    { ...entry, message: 'forming', retryCount: 3 },
  ]);
});

test('a check that stays Ready keeps its selectors to the letter', () => {
  const podSetUpdates = [{ name: 'b' }, { name: 'a', labels: { x: 'y' } }];
  const { admissionChecks } = write(
    { ...entry, state: 'Ready', podSetUpdates },
    { state: 'Ready', message: 'new', podSetUpdates: [{ name: 'a' }] },
  );
  expect(admissionChecks).toEqual([{ ...entry, state: 'Ready', message: 'new', podSetUpdates }]);
});

test('a full list of conditions does not cost the verdict', () => {
  const full = Array.from({ length: 16 }, (_, at) => ({ type: `C${at}` }));
  const status = write(
    entry,
    { state: 'Retry', message: 'lost', failure: 'Deletion', delaySeconds: 0 },
    full,
  );
  expect(status).toMatchObject({ admissionChecks: [{ state: 'Retry' }], conditions: full });
});

test('a long list of Slice names is cut between names, and says how many are left out', () => {
  const slices = Array.from({ length: 144 }, (_, at) => ({
    name: `s-4x4x4-${String(at).padStart(16, '0')}`,
    spec: { topology: '4x4x4', partitionIds: [`${at}`] },
  }));
  const report = reportAssignment({ metadata: {} }, slices);
  expect(report.slices.length).toBeLessThanOrEqual(1024);
  expect(report.slices.split(',')).toEqual([
    ...slices.slice(0, 40).map(({ name }) => name),
    '+104',
  ]);
  expect(reportAssignment({ metadata: {} }, slices.toReversed())).toEqual(report);
});

test('a refused end of a drain does not hold up the blame and the Retry', async () => {
  const w = new World();
  w.running([w.a, w.b]);
  w.slices[0] = withDrainingSince(w.slices[0], NOW);
  w.slice(w.b, 'FAILED', { agoMs: MINUTE });
  const { actions } = w.plan();
  expect(actions.slice(0, 3).map(({ kind }) => kind)).toEqual(['slices', 'quarantine', 'verdict']);

  const blamed = [];
  const slices = { reserve() {}, cancel() {}, write: () => Promise.reject(new Error('refused')) };
  const failures = { recordFailures: (some) => blamed.push(...some) };
  const applier = new Applier({ log: { warn() {} } }, { slices, failures });
  await applier.apply('team/job', { workload: w.job }, actions.slice(0, 2));
  expect(blamed.map(({ spec }) => spec.partitionIds)).toEqual([[w.b.id]]);
});
