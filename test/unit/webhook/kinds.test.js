import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { NAMESPACE, WEBHOOK_SERVICE_NAME } from '../../../src/config/installation.js';
import { byHandAdvice } from '../../../src/webhook/other-kinds.js';
import { registeredWebhooks } from '../../../src/webhook/registration.js';
import { readRequest } from '../../../src/workload/request.js';
import * as make from '../../support/job-manifests.js';
import { ROOT } from '../../support/paths.js';
import { admit, edited, kueue, partition } from './support.js';

const { cpuPod, SHAPE, tpuPod } = make;
const SKIP = 'cloud.google.com/skip-tpu-webhook-check';
const runsOf = (shape, size) => ({
  [kueue('podset-required-topology')]: 'cloud.google.com/gce-topology-block',
  [kueue('podset-slice-required-topology')]: partition(shape, 'id'),
  [kueue('podset-slice-size')]: size,
});
const said = (object) => {
  const { errors, warnings } = admit(object);
  return [...errors.map((text) => `error: ${text}`), ...warnings.map((text) => `warning: ${text}`)];
};
const matching = (patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

test('deploy/webhooks.yaml is what scripts/write-webhooks.js writes from the table of kinds', () => {
  const { webhooks } = parse(readFileSync(join(ROOT, 'deploy/webhooks.yaml'), 'utf8'));
  expect(webhooks).toEqual(
    registeredWebhooks({ name: WEBHOOK_SERVICE_NAME, namespace: NAMESPACE }),
  );
});

describe('a kind whose annotations Kueue drops', () => {
  test.each([
    ['StatefulSet', make.queuedStatefulSet(tpuPod('4x4x8'), 32), '4x4x8', runsOf('4x4x4', '16')],
    [
      'scaled-down StatefulSet',
      make.queuedStatefulSet(tpuPod(), 0),
      '4x4x4',
      runsOf('4x4x4', '16'),
    ],
    ['Deployment', make.deployment(tpuPod('2x2x1')), '2x2x1', runsOf('2x2x1', '1')],
    ['Pod', make.pod(tpuPod('2x2x1')), '2x2x1', runsOf('2x2x1', '1')],
    ['pod of a group with a driver', make.pod(tpuPod('4x4x8'), 33), '4x4x8', runsOf('4x4x4', '16')],
  ])('a %s names its shape in the pod spec alone', (_, manifest, shape, runs) => {
    const { object, warnings } = admit(manifest);
    const { metadata, spec } = object.spec.template ?? object;
    expect(warnings).toEqual([]);
    expect(metadata.annotations).toMatchObject({ ...runs, [SKIP]: 'true' });
    for (const shapeFromSelector of [true, false])
      expect(readRequest({ spec }, { shapeFromSelector }).shape.name).toBe(shape);
  });

  test.each([
    [make.queuedStatefulSet(tpuPod(), 32), /4x4x4 needs replicas 16 .* spec.replicas is 32/],
    [make.deployment(tpuPod(), 16), /one pod of 4 TPUs; .* a StatefulSet or a LeaderWorkerSet/],
    [make.pod(tpuPod()), /one pod of 4 TPUs; .* a group of pods/],
    [make.pod(tpuPod(), 8), /4x4x4 needs \S+pod-group-total-count 16 or more/],
  ])('wrong size %# is refused with its fix', (object, message) => {
    expect(said(object)).toEqual(matching([message]));
  });
});

describe('a LeaderWorkerSet of several cubes', () => {
  const templates = (...args) =>
    admit(make.leaderWorkerSet(...args)).object.spec.leaderWorkerTemplate;
  const ours = { [SHAPE]: '4x4x8', ...runsOf('4x4x4', '16'), [SKIP]: 'true' };

  test('is placed a cube at a time, with no leader template or with one that has no TPUs', () => {
    expect(templates(tpuPod('4x4x8'), 32).workerTemplate.metadata.annotations).toEqual(ours);
    expect(templates(tpuPod('4x4x8'), 33, cpuPod())).toMatchObject({
      workerTemplate: { metadata: { annotations: ours } },
      leaderTemplate: cpuPod(),
    });
  });

  test('cannot keep a leader with its workers, and says which Kueue could', () => {
    const leader = tpuPod('4x4x8', { resources: {} });
    expect(said(make.leaderWorkerSet(tpuPod('4x4x8'), 33, leader))).toEqual(
      matching([/^warning: .*before v0.20 .* this leader may run elsewhere/]),
    );
    expect(templates(tpuPod('4x4x8'), 33, leader).leaderTemplate).toEqual(leader);
  });
});

test.each([
  [{ minReplicas: 1 }, 1, []],
  [{ replicas: 0, minReplicas: 1, maxReplicas: 4 }, 1, []],
  [{ replicas: 5, maxReplicas: 2 }, 2, [/replaced 5 with 2/]],
  [{ replicas: 1, minReplicas: 3 }, 3, [/replaced 1 with 3/]],
  [{ replicas: 2, minReplicas: 1, maxReplicas: 3 }, 2, []],
])('a Ray group with %j has Kueue reserve the %i that KubeRay runs', (counts, replicas, told) => {
  const manifest = make.rayCluster(tpuPod('2x2x1'), 1, null);
  Object.assign(manifest.spec.workerGroupSpecs[0], counts);
  const { object, warnings } = admit(manifest);
  expect(warnings).toEqual(matching(told));
  expect(object.spec.workerGroupSpecs[0]).toMatchObject({
    replicas,
    template: { metadata: { annotations: runsOf('2x2x1', '1') } },
  });
});

describe('Kubeflow Trainer', () => {
  const nodeOf = ({ spec }) => spec.replicatedJobs[0].template.spec.template;
  const patchOf = ({ spec }) => nodeOf(spec.runtimePatches[0].trainingRuntimeSpec.template);

  test("a TrainJob's patch gets the additions, for the trainer's TPUs or for whole nodes", () => {
    const halves = admit(make.trainJob(tpuPod('4x4x8', { tpus: 2 }), 64)).object;
    expect(patchOf(halves).metadata.annotations).toMatchObject(runsOf('4x4x4', '32'));
    expect(Object.keys(patchOf(halves).spec)).toEqual(['nodeSelector', 'affinity']);
    const bare = edited(make.trainJob(tpuPod('4x4x8')), (object) => {
      delete object.spec.trainer;
      delete patchOf(object).spec;
    });
    expect(patchOf(admit(bare).object).metadata.annotations).toMatchObject(runsOf('4x4x4', '16'));
  });

  test("a TrainJob's errors name the trainer's fields", () => {
    expect(said(make.trainJob(tpuPod(), 8))).toEqual(matching([/spec.trainer.numNodes is 8/]));
    expect(said(make.trainJob(tpuPod('4x4x4', { tpus: 3 }), 16))).toEqual(
      matching([/^error: spec.trainer.resourcesPerNode.limits/]),
    );
  });

  test('a runtime that names a shape gets the additions, whatever its number of pods', () => {
    const { object, warnings } = admit(make.trainingRuntime(tpuPod('4x4x8', { resources: {} })));
    expect(warnings).toEqual([]);
    expect(nodeOf(object.spec.template).metadata.annotations).toMatchObject(runsOf('4x4x4', '16'));
  });
});

test.each([
  ['cloud.google.com/gke-nodepool', '4x4x8', 32, 1, [/^error: .*4x4x8 needs more.*remove this/]],
  [partition('4x4x4', 'id'), '2x2x2', 2, 2, [/^error: .*two replicas of 2x2x2/]],
  ['cloud.google.com/gke-nodepool', '2x2x2', 2, 1, [/^warning: .*this job and another/]],
  ['cloud.google.com/gce-topology-block', '4x4x4', 16, 2, [/^error: .*on one block/]],
  ['cloud.google.com/gke-nodepool', '4x4x4', 16, 2, []],
  [partition('2x2x2', 'id'), '2x2x2', 2, 2, []],
  ['cloud.google.com/gke-tpu-slice', '4x4x8', 32, 2, []],
])(
  'exclusive-topology on %s, with %s of %i pods and %i replicas',
  (label, shape, pods, replicas, told) => {
    const annotations = { 'alpha.jobset.sigs.k8s.io/exclusive-topology': label };
    const set = make.jobSet(['workers', tpuPod(shape), pods, replicas]);
    const serving = edited(make.leaderWorkerSet(tpuPod(shape), pods), ({ metadata, spec }) => {
      metadata.annotations = { 'leaderworkerset.sigs.k8s.io/exclusive-topology': label };
      spec.replicas = replicas;
    });
    for (const object of [
      edited(set, ({ metadata }) => Object.assign(metadata, { annotations })),
      edited(set, ({ spec }) => (spec.replicatedJobs[0].template.metadata = { annotations })),
      serving,
    ])
      expect(said(object)).toEqual(matching(told));
  },
);

describe('the annotation for recovery', () => {
  const RECOVERY = 'slicegate.dev/recovery';
  const asking = (value, shape, spec) =>
    tpuPod(shape, { annotations: { [RECOVERY]: value }, spec });
  const job = (settings, template = asking('repair')) =>
    edited(make.job(template), ({ spec }) => Object.assign(spec, settings));
  const set = (settings, failurePolicy) =>
    edited(make.jobSet(['workers', asking('repair'), 16, 2]), ({ spec }) => {
      Object.assign(spec.replicatedJobs[0].template.spec, settings);
      spec.failurePolicy = failurePolicy;
    });
  const onExit = (action, operator, ...values) => ({
    podFailurePolicy: { rules: [{ action, onExitCodes: { operator, values } }] },
  });
  const quick = { backoffLimitPerIndex: 3 };
  const rule = (action, rest) => ({ maxRestarts: 3, rules: [{ action, ...rest }] });

  test.each([
    ['evict', job({}, asking(' Evict')), []],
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
    ['ignored exits', job({ backoffLimit: 0, ...onExit('Ignore', 'In', 137, 143) }), [/^warning/]],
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

test('a kind with no webhook is told what to add, until it has it', () => {
  expect(byHandAdvice('PyTorchJob', tpuPod('4x4x8'))).toContain('podset-slice-size: "16"');
  const prepared = tpuPod('4x4x8', { annotations: runsOf('4x4x4', '16') });
  expect(byHandAdvice('PyTorchJob', prepared)).toBeUndefined();
  expect(byHandAdvice('PyTorchJob', cpuPod())).toBeUndefined();
  expect(byHandAdvice('JobSet', tpuPod())).toBeUndefined();
});
