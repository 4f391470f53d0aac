import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { parse } from 'yaml';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import { example } from '../e2e/site.js';
import { ROOT } from '../support/paths.js';
import { job, jobSet, leaderWorkerSet, rayCluster } from './harness/jobs.js';
import { chipsOf, SHAPE } from './harness/judge.js';
import { useStack } from './harness/stack.js';

const test = useStack();
const WORKLOAD = { apiVersion: 'kueue.x-k8s.io/v1beta2', kind: 'Workload' };
const EVICTED = { evictions: ['AdmissionCheck'] };

async function kubectl({ cluster, site }, verb, manifest) {
  const args = [verb, '-n', site.name, '-o', 'json', '-f', '-'];
  // A replace reads the version first, and so can lose a race with the job's controller.
  return cluster.kubectl(args, { input: JSON.stringify(manifest) }).then(JSON.parse, (error) => {
    if (!error.message.includes('the object has been modified')) throw error;
    return kubectl({ cluster, site }, verb, manifest);
  });
}

/** An apply that drops no addition never reaches slicegate, and may store `"4"` as `4` again. */
const asText = (spec) =>
  JSON.parse(JSON.stringify(spec), (_, value) => (typeof value === 'number' ? `${value}` : value));

/** Sends the manifest again, and fails if that changes the job or disturbs its pods. */
async function staysAsItIs(stack, object, manifest, verbs = ['apply', 'apply']) {
  const { spec } = await stack.site.get(object);
  for (const verb of verbs)
    expect(asText((await kubectl(stack, verb, manifest)).spec)).toEqual(asText(spec));
  await stack.site.keepsRunning(object);
}

function withLeader(shape, size, metadata) {
  const manifest = leaderWorkerSet(1, shape);
  const containers = [{ name: 'router', image: 'router', resources: { requests: { cpu: 1 } } }];
  Object.assign(manifest.spec.leaderWorkerTemplate, {
    size,
    leaderTemplate: { metadata, spec: { containers } },
  });
  return manifest;
}

const CASES = [
  ['a 4x4x8 StatefulSet', example('statefulset')[0], 2, ['apply', 'apply', 'replace']],
  [
    'a RayService with minReplicas alone',
    example('rayservice')[0],
    1,
    ['apply', 'apply', 'replace'],
  ],
  ['a RayCluster', rayCluster(), 1],
  ['a JobSet', jobSet(), 1],
  ['a Job', job(), 1],
  ['a 4x4x8 LeaderWorkerSet', leaderWorkerSet(1, '4x4x8'), 2, ['apply', 'replace']],
  ['a 4x4x8 LeaderWorkerSet with a leader that has no TPUs', withLeader('4x4x8', 33), 2],
];
for (const [name, manifest, cubes, verbs] of CASES) {
  test(
    `${name} runs, and survives a second apply and a failed Slice`,
    async (stack) => {
      const { site, gke } = stack;
      const object = await site.submit(manifest);
      const pods = await site.runs(object, { replicas: manifest.kind === 'JobSet' ? 2 : 1 });
      await staysAsItIs(stack, object, manifest, verbs);
      await gke.failSlice(site.sliceUnder(pods[0]).metadata.name);
      await site.runs(object, { ...EVICTED, replacing: pods });
    },
    { cubes },
  );
}

test('a Deployment runs, and a failed Slice costs it one pod', async (stack) => {
  const { site, gke } = stack;
  const object = await site.submit('deployment');
  const [first, ...others] = await site.runs(object);
  await staysAsItIs(stack, object, example('deployment')[0], ['apply', 'replace']);
  await gke.failSlice(site.sliceUnder(first).metadata.name);
  const pods = await site.runs(object, { atMost: 1, replacing: [first] });
  expect(pods.map(({ metadata }) => metadata.uid)).toEqual(
    expect.arrayContaining(others.map(({ metadata }) => metadata.uid)),
  );
});

for (const [file, name] of [
  ['pod', 'notebook'],
  ['pod-group', 'launched'],
]) {
  test(`examples/${file}.yaml runs, and runs again when it is made anew after a failed Slice`, async (stack) => {
    const { site, gke } = stack;
    const whole = { kind: 'Pod', metadata: { namespace: site.name, name }, spec: {} };
    const launch = () => Promise.all(example(file).map((pod) => site.submit(pod)));
    await launch();
    const pods = await site.runs(whole);
    for (const [index, pod] of example(file).entries())
      expect((await kubectl(stack, 'apply', pod)).spec).toEqual(pods[index].spec);
    await gke.failSlice(site.sliceUnder(pods[0]).metadata.name);
    // Kueue keeps a group's deleted pods until their replacements, under new names, exist.
    await site.until('Kueue deletes the pods', () =>
      site.pods(whole).every(({ metadata }) => metadata.deletionTimestamp),
    );
    // It would delete the replacements too, until it has taken the quota.
    await site.until('the eviction is over', () =>
      site.workloads(whole).every(({ status }) => !status.admission),
    );
    await Promise.all(
      example(file).map((pod) => site.submit(pod, { name: `${pod.metadata.name}-again` })),
    );
    await site.runs(whole, { atMost: 1, replacing: pods });
    // A group waits for replacements of its deleted pods until its Workload is deleted too.
    for (const { metadata } of site.workloads(whole))
      await stack.cluster.api.remove(CUSTOM.Workload, metadata);
  });
}

test("a leader with no TPUs that names the shape runs on its workers' Slice", async ({
  site,
  cluster,
}) => {
  const file = join(ROOT, 'test/unit/cli/check/manifests/lws-leader-names-shape-without-tpus.yaml');
  const manifest = parse(readFileSync(file, 'utf8'));
  const object = await site.submit(manifest);
  const [worker] = await site.runs(object);
  await staysAsItIs({ site, cluster }, object, manifest);
  const leader = JSON.parse(
    await cluster.kubectl(['get', 'pod', 'routed-0', '-n', site.name, '-o', 'json']),
  );
  expect(chipsOf(leader)).toBe(0);
  expect(site.sliceUnder(leader)).toBe(site.sliceUnder(worker));
});

test('a JobSet that is queued by a label, after its creation, runs', async (stack) => {
  const manifest = jobSet();
  manifest.spec.suspend = true;
  const { labels, ...metadata } = manifest.metadata;
  const object = await stack.site.submit({ ...manifest, metadata });
  await stack.site.update(object, (live) => (live.metadata.labels = labels));
  await stack.site.runs(object);
});

test('a waiting JobSet can be applied again, and a waiting RayCluster can change its shape', async (stack) => {
  const { site } = stack;
  const set = await site.submit(jobSet(1, '4x4x8'));
  expect((await kubectl(stack, 'apply', jobSet(1, '4x4x8'))).spec).toEqual(set.spec);
  const ray = await site.submit(rayCluster([1], '4x4x8'));
  await site.until('its Workload exists', () => site.workloads(ray).length > 0);
  await kubectl(stack, 'apply', rayCluster([1], '2x2x2'));
  const [pod] = await site.runs(ray);
  expect(pod.metadata.annotations[SHAPE]).toBe('2x2x2');
});

test.alone('with slicegate down, Kueue stops jobs, and they can be deleted', async (stack) => {
  const { site, slicegate } = stack;
  const objects = await Promise.all(
    [job(), jobSet(), rayCluster()].map((each) => site.submit(each)),
  );
  for (const object of objects) await site.runs(object);
  await slicegate.stop();
  for (const object of objects) {
    const [{ metadata }] = site.workloads(object);
    const workload = { ...WORKLOAD, metadata };
    await site.update(workload, ({ spec }) => (spec.active = false));
    await site.until('its pods are gone', () => site.pods(object).length === 0);
    await site.until('Kueue has restored its templates', async () => {
      const { spec } = await site.get(object);
      return !JSON.stringify(spec).includes('kueue.x-k8s.io/workload');
    });
    await site.remove(object);
  }
  await slicegate.start();
});
