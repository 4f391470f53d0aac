import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { NAMESPACE, WEBHOOK_SERVICE_NAME } from '../../../src/config/installation.js';
import { byHandAdvice } from '../../../src/webhook/edits/other-kinds.js';
import { registeredWebhooks } from '../../../src/webhook/registration/webhooks.js';
import { readRequest } from '../../../src/workload/request.js';
import * as make from '../../support/job-manifests.js';
import { ROOT } from '../../support/paths.js';
import { admit, edited, kueue, matching, partition, said } from './support.js';

const { cpuPod, SHAPE, tpuPod } = make;
const SKIP = 'cloud.google.com/skip-tpu-webhook-check';
const runsOf = (shape, size) => ({
  [kueue('podset-required-topology')]: 'cloud.google.com/gce-topology-block',
  [kueue('podset-slice-required-topology')]: partition(shape, 'id'),
  [kueue('podset-slice-size')]: size,
});

test('deploy/webhooks.yaml is what `npm run generate` writes from the table of kinds', () => {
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
    [
      'StatefulSet of single hosts',
      make.queuedStatefulSet(tpuPod('2x2x1'), 3),
      '2x2x1',
      runsOf('2x2x1', '1'),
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

  const stepped = (step) => ({ labels: { 'trainer.kubeflow.org/trainjob-ancestor-step': step } });
  const renamed = (object, name, step) =>
    edited(object, ({ spec }) => {
      const [item] = (spec.runtimePatches?.[0].trainingRuntimeSpec ?? spec).template.spec
        .replicatedJobs;
      item.name = name;
      if (step) item.template.metadata = stepped(step);
    });

  test.each([
    ['worker', 'trainer', [/numNodes is 8/]],
    ['worker', undefined, [/numNodes is 8/]],
    ['node', 'model-initializer', []],
  ])("a TrainJob's patch of %s, labelled %s, is held to numNodes: %j", (name, step, told) => {
    expect(said(renamed(make.trainJob(tpuPod(), 8), name, step))).toEqual(matching(told));
  });

  test("a runtime's trainer is the job with the label, whatever it is called", () => {
    const runtime = make.trainingRuntime(tpuPod('4x4x8', { resources: {} }));
    const { object } = admit(renamed(runtime, 'worker', 'trainer'));
    expect(nodeOf(object.spec.template).metadata.annotations).toMatchObject(runsOf('4x4x4', '16'));
    expect(said(renamed(runtime, 'node', 'dataset-initializer'))).toEqual(
      matching([/get no Slice/]),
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
      edited(set, (object) =>
        Object.assign(
          object.spec.replicatedJobs[0].template.spec.template.metadata.annotations,
          annotations,
        ),
      ),
      serving,
    ])
      expect(said(object)).toEqual(matching(told));
  },
);

test('a kind with no webhook is told what to add, until it has it', () => {
  expect(byHandAdvice('PyTorchJob', tpuPod('4x4x8'))).toContain('podset-slice-size: "16"');
  const prepared = tpuPod('4x4x8', { annotations: runsOf('4x4x4', '16') });
  expect(byHandAdvice('PyTorchJob', prepared)).toBeUndefined();
  expect(byHandAdvice('PyTorchJob', cpuPod())).toBeUndefined();
  expect(byHandAdvice('JobSet', tpuPod())).toBeUndefined();
});
