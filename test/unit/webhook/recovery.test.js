import { describe, expect, test } from '@jest/globals';
import { readMinReplicas } from '../../../src/workload/recovery.js';
import * as make from '../../support/job-manifests.js';
import { admit, edited, matching, said } from './support.js';

const { cpuPod, tpuPod } = make;
const RECOVERY = 'slicegate.dev/recovery';
const asking = (value, shape, spec) => tpuPod(shape, { annotations: { [RECOVERY]: value }, spec });
const job = (settings, template = asking('repair')) =>
  edited(make.job(template), ({ spec }) =>
    Object.assign(spec, { backoffLimit: undefined }, settings),
  );
const set = (settings, failurePolicy, template = asking('repair')) =>
  edited(make.jobSet(['workers', template, 16, 2]), ({ spec }) => {
    Object.assign(spec.replicatedJobs[0].template.spec, { backoffLimit: undefined }, settings);
    spec.failurePolicy = failurePolicy;
  });
const onExit = (action, operator, ...values) => ({
  podFailurePolicy: { rules: [{ action, onExitCodes: { operator, values } }] },
});
const quick = { backoffLimitPerIndex: 3 };
const rule = (action, rest) => ({ maxRestarts: 3, rules: [{ action, ...rest }] });

describe('the annotation for recovery', () => {
  test.each([
    ['evict', job(quick, asking(' Evict')), []],
    ['repair in other letters', job(quick, asking(' REPAIR\n')), []],
    ['an unknown value', job(quick, asking('fix')), [/^error: .*"fix" .* repair or evict/]],
    ['the default limit', job({}), [/^error: .*16 pods.*not set, which means 6.*PerIndex/]],
    ['a limit one short', job({ backoffLimit: 15 }), [/^error: .*backoffLimit is 15/]],
    ['a limit just enough', job({ backoffLimit: 16 }), [/^warning: spec.backoffLimitPerIndex: /]],
    ['no retry per index', job({ backoffLimitPerIndex: 0 }), [/^error: spec.backoffLimitPerIndex/]],
    ['both limits', job({ ...quick, backoffLimit: 0 }), [/^error: .*remove backoffLimit/]],
    [
      'a fatal exit code',
      job({ ...quick, ...onExit('FailJob', 'NotIn', 42) }),
      [/^error: .*rules\[0\]/],
    ],
    ['another fatal exit code', job({ ...quick, ...onExit('FailJob', 'In', 42) }), []],
    [
      'ignored exits',
      job({ backoffLimit: 0, ...onExit('Ignore', 'NotIn', 42) }),
      [/^warning: .*doubles/],
    ],
    [
      'ignored exits of a repair alone',
      job({ backoffLimit: 0, ...onExit('Ignore', 'In', 137, 143) }),
      [/^warning: .*for good/, /doubles/],
    ],
    [
      'one retry per index',
      job({ backoffLimitPerIndex: 1 }),
      [/^warning: spec.backoffLimitPerIndex: a crash before the repair/],
    ],
    ['a JobSet that restarts one Job', set({ backoffLimit: 0 }, rule('RestartJob')), []],
    [
      'one Job without a count',
      set({ backoffLimit: 0 }, { rules: [{ action: 'RestartJobAndIgnoreMaxRestarts' }] }),
      [],
    ],
    [
      'one Job and no restart',
      set({ backoffLimit: 0 }, { ...rule('RestartJob'), maxRestarts: 0 }),
      [/^error: .*ends the job/],
    ],
    [
      'a long grace',
      job(quick, asking('repair', '4x4x4', { terminationGracePeriodSeconds: 600 })),
      [/^warning: .*terminationGracePeriodSeconds: .*600 s/],
    ],
    ['a JobSet that retries', set(quick), []],
    ['a JobSet that cannot restart', set({ backoffLimit: 0 }), [/^error: .*ends the job/]],
    ['a JobSet that restarts', set({}, { maxRestarts: 3 }), [/^warning: .*restarts every replica/]],
    ['a fatal JobSet rule', set({}, rule('FailJobSet')), [/^error/]],
    [
      "another job's rule",
      set({}, rule('FailJobSet', { targetReplicatedJobs: ['a'] })),
      [/^warning/],
    ],
    ['a LeaderWorkerSet', make.leaderWorkerSet(asking('repair'), 16), []],
    ['Ray workers', make.rayCluster(asking('repair'), 16), []],
    [
      'a Deployment',
      make.deployment(asking('repair', '2x2x1')),
      [/^error: .*Deployment's Workload/],
    ],
    ['a pod group', make.pod(asking('repair'), 16), [/^error: .*replaces a plain pod/]],
    ['a TrainJob', make.trainJob(asking('repair'), 16), [/^warning: .*in the runtime/]],
    [
      'the wrong place',
      edited(make.job(), ({ metadata }) => (metadata.annotations = { [RECOVERY]: 'repair' })),
      [/^warning: .*move it to the pod template/],
    ],
  ])('with %s', (_, object, told) => {
    expect(said(object)).toEqual(matching(told));
  });

  test("reaches a StatefulSet's Workload in the pod spec", () => {
    const { spec } = admit(make.queuedStatefulSet(asking('Repair'), 16)).object.spec.template;
    expect(spec.tolerations).toContainEqual(
      expect.objectContaining({ key: RECOVERY, value: 'repair' }),
    );
  });
});

describe('one hardware fault', () => {
  const evicted = (settings, failurePolicy) => set(settings, failurePolicy, tpuPod());
  const strict = { backoffLimit: 0 };
  const byReason = rule('FailJobSet', { onJobFailureReasons: ['PodFailurePolicy'] });
  const withHead = (failurePolicy, template = tpuPod()) =>
    edited(make.jobSet(['head', cpuPod()], ['workers', template, 1]), ({ spec }) => {
      spec.replicatedJobs[0].template.spec.backoffLimit = 0;
      Object.assign(spec, { failurePolicy, coordinator: { replicatedJob: 'head' } });
    });
  const inPlace = tpuPod('4x4x4', { spec: { restartPolicy: 'OnFailure' } });

  test.each([
    [
      'a Job with the default limit',
      job({}, tpuPod()),
      /spec.backoffLimit: |means 6; set backoffLimitPerIndex/,
    ],
    ['a Job whose containers restart', job({ backoffLimit: 16 }, inPlace), /backoffLimit is 16/],
    [
      'a Job with no retry per index',
      job({ backoffLimitPerIndex: 0 }, tpuPod()),
      /no index may fail/,
    ],
    ['a JobSet with no policy', evicted(strict), /may not restart; set maxRestarts/],
    ['a JobSet with no restarts', evicted(strict, { maxRestarts: 0 }), /may not restart/],
    [
      'a JobSet that takes a crash for a bug',
      evicted({ ...strict, ...onExit('FailJob', 'NotIn', 42, 134, 137, 143) }, byReason),
      /rules\[0\]: .*pass over 1$/,
    ],
    [
      'a coordinator that may not fail',
      withHead(undefined, tpuPod('2x2x1')),
      /the coordinator can crash/,
    ],
  ])('ends %s, and a warning says so', (_, object, cause) => {
    expect(said(object)).toEqual(matching([/^warning: .*would end this job for good/]));
    expect(said(object)[0]).toMatch(cause);
  });

  test.each([
    ['a Job with retries per index', job(quick, tpuPod())],
    ['a Job with a limit for each pod', job({ backoffLimit: 16 }, tpuPod())],
    ['a JobSet that restarts', evicted(strict, { maxRestarts: 3 })],
    [
      'a JobSet that restarts after a crash',
      evicted({ ...strict, ...onExit('FailJob', 'NotIn', 1, 134) }, byReason),
    ],
    ['a coordinator that restarts', withHead({ maxRestarts: 3 }, tpuPod('2x2x1'))],
    ['the coordinator of an elastic job', withHead(undefined, asking('repair', '2x2x1'))],
  ])('does not end %s', (_, object) => {
    expect(said(object)).toEqual([]);
  });
});

describe('the least number of replicas', () => {
  const LEAST = 'slicegate.dev/min-replicas';
  const least = (value, shape = '4x4x4', recovery = 'repair') =>
    tpuPod(shape, { annotations: { [LEAST]: value, [RECOVERY]: recovery } });
  const ofTwo = (...args) => set(quick, undefined, least(...args));

  test.each([
    ['1 of 2', ofTwo('1'), []],
    ['2 of 2, with spaces', ofTwo(' 2 '), []],
    ['3 of 2', ofTwo('3'), [/^error: .*these pods make 2 Slices; write 2 or less/]],
    ...['0', '-1', '1.5', '50%', 'two', '', '1e1'].map((value) => [
      `"${value}"`,
      ofTwo(value),
      [/^error: .*no number of replicas/],
    ]),
    ['a number without quotes', ofTwo(1), [/^error: .*put it in quotes/]],
    ['no repair', ofTwo('1', '4x4x4', 'evict'), [/^error: .*add slicegate.dev\/recovery: repair/]],
    ['2 of a Job', job(quick, least('2')), [/^error: .*make 1 Slice;/]],
    ['2 of one Slice of a StatefulSet', make.queuedStatefulSet(least('2'), 16), [/^error/]],
    ['2 of 3 Ray workers', make.rayCluster(least('2', '2x2x1'), 1, 3), []],
    [
      'a LeaderWorkerSet',
      make.leaderWorkerSet(least('1'), 16),
      [/^error: .*a Workload of its own/],
    ],
    [
      'a policy that ends the job',
      set({ backoffLimit: 0 }, undefined, least('1')),
      [/^error: .*ends the job/],
    ],
    [
      'a policy that restarts all',
      set({}, { maxRestarts: 3 }, least('1')),
      [/^warning: .*restarts every replica/],
    ],
    [
      'the wrong place',
      edited(set(quick), ({ metadata }) => (metadata.annotations = { [LEAST]: '1' })),
      [/^warning: .*move it to the pod template/],
    ],
  ])('with %s', (_, object, told) => {
    expect(said(object)).toEqual(matching(told));
  });

  test("reaches a StatefulSet's Workload in the pod spec", () => {
    const { spec } = admit(make.queuedStatefulSet(least('2', '2x2x1'), 3)).object.spec.template;
    expect(readMinReplicas({ spec })).toBe(2);
  });

  test('cannot be changed, since Kueue would keep the old one', () => {
    expect(admit(ofTwo('2'), admit(ofTwo('1')).object).errors).toEqual(
      matching([/asks for 1 replica; to change that to 2 replicas/]),
    );
  });
});
