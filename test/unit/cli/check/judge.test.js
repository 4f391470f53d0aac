import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { judge } from '../../../../src/cli/check/judge.js';
import { objectsIn } from '../../../../src/cli/check/objects.js';
import { port } from '../../../../src/cli/check/port.js';
import { DEFAULT_WEBHOOK_OPTIONS } from '../../../../src/config/policy.js';
import * as make from '../../../support/job-manifests.js';
import { ROOT } from '../../../support/paths.js';
import { admit, edited, kueue, partition } from '../../webhook/support.js';

const { cpuPod, job, QUEUE, TOPOLOGY, tpuPod } = make;
const checkSource = (source) => judge('file', source, DEFAULT_WEBHOOK_OPTIONS);
const check = (value) => checkSource({ value, lineOf: () => 1 });
const sourcesIn = (...path) => [...objectsIn(readFileSync(join(ROOT, ...path), 'utf8'))];
const saved = (name) => sourcesIn('test/unit/cli/check/manifests', `${name}.yaml`)[0];
const finding = (severity, field, message) => ({
  severity,
  field: expect.stringContaining(field),
  message: expect.stringContaining(message),
});

test('every example but the impossible one gets Slices, with no finding', () => {
  const files = readdirSync(join(ROOT, 'examples')).filter(
    (file) => !/^(impossible|kueue)-/.test(file),
  );
  expect(files).toContain('statefulset.yaml');
  for (const file of files) {
    for (const source of sourcesIn('examples', file))
      expect({ ...checkSource(source), file }).toMatchObject({ file, result: 'ok', findings: [] });
  }
});

test.each([
  ['child-of-an-admitted-job', 'its owner is queued in its place'],
  ['jobset-on-hand-made-slices', 'it selects a slice of its own'],
])('%s is passed over and unchanged, by check, --port and the webhook', (name, reason) => {
  const { value } = saved(name);
  expect(check(value)).toMatchObject({ result: 'passed-over', reason, findings: [] });
  expect(check(value).manifest).toEqual(saved(name).value);
  expect(port(value, 'tpu')).toEqual({ object: value, changes: [] });
  expect(admit(value)).toEqual({ errors: [], warnings: [], object: value });
});

test.each([
  ['jobset-one-nodepool-per-job', 'exclusive-topology', 'remove this annotation'],
  ['lws-subgroups', 'subGroupPolicy', 'make each subgroup a group'],
])('%s is refused at %s', (name, field, fix) => {
  expect(checkSource(saved(name))).toMatchObject({
    result: 'mistakes',
    findings: [finding('error', field, fix)],
  });
});

test.each([
  ['pathways-exclusive-on-pod-template', 'exclusive-topology', 'remove this annotation'],
  ['pod-affinity-to-one-nodepool', 'podAffinity', 'remove this term'],
  ['failure-policy-with-onfailure', 'restartPolicy', 'set this to Never'],
])('%s is refused at %s, and --port mends it', (name, field, fix) => {
  const { value } = saved(name);
  const errors = check(value).findings.filter(({ severity }) => severity === 'error');
  expect(errors).toMatchObject([finding('error', field, fix)]);
  const { object, changes } = port(value);
  expect([check(object).result, changes.length]).toEqual(['ok', 1]);
});

test.each([
  ['deployment-queued-by-its-pods', 1, '2x2x1'],
  ['statefulset-of-single-hosts', 3, '2x2x1'],
  ['repair-with-restartjob', 2, '2x2x2'],
])('%s gets %i of %s, with no finding', (name, count, shape) => {
  const { value } = saved(name);
  expect(check(value)).toMatchObject({ result: 'ok', findings: [], slices: [{ count, shape }] });
  expect(port(value, 'other').changes).toEqual([]);
});

test('a queue label on the pod template does only for pods that each fill a Slice', () => {
  const byPods = (object) =>
    edited(object, ({ metadata, spec }) => {
      Object.assign(spec.template.metadata.labels, metadata.labels);
      delete metadata.labels;
    });
  const singles = byPods(make.queuedStatefulSet(tpuPod('2x2x1'), 3));
  expect(check(singles)).toMatchObject({ result: 'ok', slices: [{ count: 3 }] });
  expect(check(singles).manifest).toEqual(singles);
  expect(check(byPods(make.queuedStatefulSet(tpuPod(), 16))).findings).toMatchObject([
    finding('error', 'metadata.labels', 'only a queued job'),
  ]);
});

test("a leader that names the shape and has no TPUs is kept in its workers' partition", () => {
  const { manifest, findings, slices } = checkSource(saved('lws-leader-names-shape-without-tpus'));
  const { leaderTemplate, workerTemplate } = manifest.spec.leaderWorkerTemplate;
  expect({ findings, slices }).toMatchObject({ findings: [], slices: [{ podsPerSlice: 4 }] });
  for (const { metadata, spec } of [leaderTemplate, workerTemplate]) {
    expect(metadata.annotations).toMatchObject({
      [kueue('podset-group-name')]: 'lws-super-slice-group',
      [kueue('podset-required-topology')]: partition('2x2x4', 'id'),
      'cloud.google.com/skip-tpu-webhook-check': 'true',
    });
    expect(JSON.stringify(spec.affinity)).toContain(partition('2x2x4', 'state'));
  }
});

const holder = (apiVersion, kind, spec, labels = { [QUEUE]: 'tpus' }) => ({
  apiVersion,
  kind,
  metadata: { name: 'outer', labels },
  spec,
});
const cronJob = ({ metadata, spec }) =>
  holder('batch/v1', 'CronJob', { jobTemplate: { metadata, spec } });

test("a CronJob's Job is judged, and needs the queue label itself", () => {
  expect(check(cronJob(job()))).toMatchObject({ result: 'ok', manifest: cronJob(job()) });
  expect(check(cronJob({ ...job(tpuPod(), 17), metadata: {} })).findings).toMatchObject([
    finding('error', 'spec.jobTemplate.metadata.labels', 'only a queued job'),
    finding('error', 'spec.jobTemplate.spec.parallelism', 'needs parallelism 16'),
  ]);
});

test("an AppWrapper's jobs are judged, and need the additions by hand", () => {
  const wrapper = (inner) =>
    holder('workload.codeflare.dev/v1beta2', 'AppWrapper', {
      components: [{ template: { kind: 'Service' } }, { template: { ...inner, metadata: {} } }],
    });
  expect(check(wrapper(job())).findings).toMatchObject([
    finding('error', 'components[1].template.spec.template', 'podset-slice-size: "16"'),
  ]);
  const prepared = admit(job()).object;
  expect(check(wrapper(prepared))).toMatchObject({ result: 'ok', findings: [] });
  expect(
    check(wrapper(edited(prepared, ({ spec }) => (spec.parallelism = 17)))).findings,
  ).toMatchObject([
    finding('error', 'components[1].template.spec.parallelism', 'needs parallelism 16'),
  ]);
});

test('a shape that no webhook would read is never passed over in silence', () => {
  const pytorch = (template, labels) =>
    holder(
      'kubeflow.org/v1',
      'PyTorchJob',
      { pytorchReplicaSpecs: { Worker: { template } } },
      labels,
    );
  const spark = holder('sparkoperator.k8s.io/v1beta2', 'SparkApplication', {
    executor: tpuPod().metadata,
  });
  const train = edited(make.trainJob(tpuPod(null), 16), ({ metadata }) =>
    Object.assign(metadata, tpuPod().metadata),
  );
  expect([pytorch(tpuPod()), pytorch(tpuPod('3x3')), spark, train].map(check)).toMatchObject([
    { findings: [finding('warning', 'Worker.template', 'add by hand')] },
    { findings: [finding('warning', 'Worker.template', 'is not a tpu7x shape')] },
    { findings: [finding('warning', 'spec.executor', 'by hand')] },
    { findings: [finding('warning', 'metadata.annotations', 'move it to')] },
  ]);
  expect(check(pytorch(tpuPod(), {})).findings).toEqual([]);
});

test('a Deployment, Pod or CronJob with no TPUs is passed over, whatever else is wrong with it', () => {
  const odd = edited(cpuPod(), ({ spec }) => (spec.nodeSelector = { zone: 1 }));
  for (const object of [make.deployment(odd), make.pod(odd), cronJob(job(odd))])
    expect(check(object)).toMatchObject({ result: 'passed-over', findings: [] });
});

describe('--port', () => {
  const selecting = (...matchExpressions) => ({
    affinity: {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: {
          nodeSelectorTerms: [{ matchExpressions }],
        },
      },
    },
  });
  const topology = { key: TOPOLOGY, operator: 'In', values: ['4x4x4'] };
  const zone = { key: 'zone', operator: 'In', values: ['a'] };
  const fixed = tpuPod(null, {
    selector: { [TOPOLOGY]: '4x4x4', 'cloud.google.com/gke-nodepool': 'pool' },
    annotations: { [kueue('podset-preferred-topology')]: 'host' },
  });

  test.each(Object.entries(make.QUEUED_KINDS))('rewrites a %s', (_, kind) => {
    expect(port(kind.make(fixed, 16)).object).toEqual(kind.make(tpuPod(), 16));
  });

  test('looks inside a CronJob, and puts the queue label on its Job', () => {
    const { object } = port(cronJob({ ...job(fixed), metadata: { name: 'train' } }), 'tpus');
    expect(object).toEqual(cronJob(job()));
  });

  test('takes the topology out of an affinity, and leaves no term that matches nothing', () => {
    const ported = (spec) => port(job(tpuPod(null, { spec }))).object;
    expect(ported(selecting(zone, topology))).toEqual(
      job(tpuPod('4x4x4', { spec: selecting(zone) })),
    );
    expect(ported(selecting(topology)).spec.template.spec.affinity).toEqual({ nodeAffinity: {} });
  });

  test("leaves another accelerator's job alone", () => {
    const other = job(
      tpuPod(null, { accelerator: 'tpu-v5p-slice', selector: { [TOPOLOGY]: '4x4x4' } }),
    );
    expect(port(other, 'tpus')).toEqual({ object: other, changes: [] });
  });
});
