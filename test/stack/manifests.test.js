// Follows what the webhook, `check` and the docs advise, and sees that the job then runs.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { parse } from 'yaml';
import { holds } from '../../src/sandbox/conditions.js';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import { partitionLabel } from '../../src/sandbox/labels.js';
import { example } from '../e2e/site.js';
import { runCli } from '../support/cli.js';
import { ROOT } from '../support/paths.js';
import { annotated, job, jobSet, rayCluster, RECOVERY, withGrace } from './harness/jobs.js';
import { SHAPE } from './harness/judge.js';
import { repaired, running } from './harness/replicas.js';
import { RECOMMENDED_GATES } from './harness/settings.js';
import { uidsOf } from './harness/site.js';
import { useStack } from './harness/stack.js';

const test = useStack({ kueueGates: RECOMMENDED_GATES });
const FOR_GOOD = 'would end this job for good';

const saved = (name) =>
  withGrace(parse(readFileSync(join(ROOT, `test/unit/cli/check/manifests/${name}.yaml`), 'utf8')));
const check = (manifest, ...flags) =>
  runCli(['check', ...flags, '-'], { input: JSON.stringify(manifest) });

for (const [name, cubes] of [
  ['pathways-exclusive-on-pod-template', 1],
  ['pod-affinity-to-one-nodepool', 2],
  ['failure-policy-with-onfailure', 1],
]) {
  test(
    `${name} is refused, and runs as --port rewrites it`,
    async ({ site }) => {
      await expect(site.submit(saved(name))).rejects.toThrow('denied the request');
      await site.runs(await site.submit(parse((await check(saved(name), '--port')).stdout)));
    },
    { cubes },
  );
}

for (const name of ['deployment-queued-by-its-pods', 'deployment-with-scratch-disk']) {
  test(`${name} runs in the example queue`, async ({ site }) => {
    await site.runs(await site.submit(saved(name)));
  });
}

test(
  'a StatefulSet of single hosts gets a Slice for each pod, and again from 0 replicas',
  async ({ site, cluster }) => {
    const manifest = saved('statefulset-of-single-hosts');
    const servers = await site.submit(manifest);
    const eachRuns = () =>
      site.until('each pod runs on a Slice of its own', () => {
        const ready = site.pods(servers).filter((pod) => holds(pod, 'Ready'));
        const under = ready.map((pod) => site.sliceUnder(pod)).filter(Boolean);
        return new Set(under).size === 3 && site.slices(servers).length === 3;
      });
    await eachRuns();
    await site.update(servers, ({ spec }) => (spec.replicas = 0));
    await site.until(
      'it is scaled down',
      async () =>
        (await site.get(servers)).status.replicas === 0 && site.slices(servers).length === 0,
    );
    await cluster.kubectl(['apply', '-n', site.name, '-f', '-'], {
      input: JSON.stringify(manifest),
    });
    await eachRuns();
  },
  { maySplit: true },
);

test('a waiting Ray group that gets its first replica keeps its own HEALTHY affinity', async ({
  site,
  cluster,
}) => {
  const key = partitionLabel('2x2x2', 'state');
  const nodeSelectorTerms = [{ matchExpressions: [{ key, operator: 'In', values: ['HEALTHY'] }] }];
  const affinity = {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
  };
  const withReplicas = (replicas) => {
    const manifest = rayCluster([replicas]);
    manifest.spec.workerGroupSpecs[0].template.spec.affinity = affinity;
    return manifest;
  };
  const stop = (stopPolicy) =>
    cluster.mergePatch(CUSTOM.ClusterQueue, { name: site.name }, { spec: { stopPolicy } });
  await stop('Hold');
  const ray = await site.submit(withReplicas(0));
  await site.until('it is queued', () => site.workloads(ray).length > 0);
  await cluster.kubectl(['apply', '-n', site.name, '-f', '-'], {
    input: JSON.stringify(withReplicas(1)),
  });
  await site.until(
    'its Workload has grown',
    () => site.workloads(ray)[0]?.spec.podSets[1].count === 2,
  );
  await stop('None');
  const [pod] = await site.runs(ray, { replicas: 1 });
  expect(pod.spec.affinity).toMatchObject(affinity);
});

test('a running Ray cluster gets the pods of a new replica once an annotation wakes KubeRay', async ({
  site,
  cluster,
}) => {
  const ray = await site.submit(rayCluster([1, 0]));
  await site.runs(ray);
  await cluster.kubectl(['apply', '-n', site.name, '-f', '-'], {
    input: JSON.stringify(rayCluster([1, 1])),
  });
  await site.until('both replicas run', async () => {
    await site.update(ray, ({ metadata }) => (metadata.annotations.woken = new Date().toString()));
    return site.faults(ray, { replicas: 2 }).length === 0;
  });
});

/** With the failure policies that xpk writes for `--max-restarts` and `--restart-on-exit-codes`. */
function fromXpk(maxRestarts, ...moreCodes) {
  const manifest = jobSet(1);
  const values = [...moreCodes, 42, ...Array.from({ length: 129 }, (_, at) => 127 + at)];
  const rules = [{ action: 'FailJobSet', onJobFailureReasons: ['PodFailurePolicy'] }];
  manifest.spec.failurePolicy = { maxRestarts, rules };
  manifest.spec.replicatedJobs[0].template.spec.podFailurePolicy = {
    rules: [{ action: 'FailJob', onPodConditions: [], onExitCodes: { operator: 'NotIn', values } }],
  };
  return manifest;
}

function jobWith(backoffLimitPerIndex) {
  const manifest = job('2x4x4');
  Object.assign(manifest.spec, { backoffLimitPerIndex });
  return manifest;
}

/** An example in Slices of two hosts. */
function small(file, change = () => {}) {
  const [manifest] = example(file);
  Object.assign(manifest.spec.replicatedJobs.at(-1).template.spec, {
    parallelism: 2,
    completions: 2,
  });
  change(manifest.spec);
  return withGrace(annotated(manifest, { [SHAPE]: '2x2x2' }));
}

/** Every pod of a job crashes, as when it loses a peer, and the coordinator with them. */
async function crash({ site, kubelet, cluster }, object, exitCode) {
  const { items } = JSON.parse(
    await cluster.kubectl(['get', 'pods', '-n', site.name, '-o', 'json']),
  );
  const pods = site.pods(object);
  const head = items.filter(({ metadata }) => !uidsOf(pods).includes(metadata.uid));
  await kubelet.crash([...pods, ...head], exitCode);
  return pods;
}

for (const [name, manifest, exitCode] of [
  ["xpk's defaults", fromXpk(0), 134],
  ["xpk's exit codes, despite restarts", fromXpk(10), 1],
  ["a Job's default limit", jobWith(undefined), 1],
  ['a Pathways head with no restarts', small('pathways', (spec) => delete spec.failurePolicy), 1],
]) {
  test(`one crash ends a job with ${name}, as check warns`, async (stack) => {
    const { site } = stack;
    expect((await check(manifest)).stdout).toContain(FOR_GOOD);
    const object = await site.submit(manifest);
    await site.runs(object);
    await crash(stack, object, exitCode);
    await site.until('it has failed', async () => holds(await site.get(object), 'Failed'));
  });
}

for (const [name, manifest] of [
  ['a job of xpk with the flags that the docs give', fromXpk(10, 1)],
  ['a Job with backoffLimitPerIndex', jobWith(10)],
  ['examples/maxtext.yaml', small('maxtext')],
  ['examples/pathways.yaml', small('pathways')],
]) {
  test(`${name} has no warning, and runs again after a crash and a failed Slice`, async (stack) => {
    const { site, gke } = stack;
    expect((await check(manifest)).stdout).not.toContain('warning');
    const object = await site.submit(manifest);
    const [first] = await site.runs(object);
    const { name: slice } = site.sliceUnder(first).metadata;
    const crashed = await crash(stack, object, 1);
    await gke.failSlice(slice);
    await site.runs(object, { evictions: ['AdmissionCheck'], replacing: crashed });
  });
}

test('a Job with the advised limit is repaired after a dead host has crashed its peers', async ({
  site,
  outages,
}) => {
  const manifest = annotated(job(), { [RECOVERY]: 'repair' });
  const limited = (backoffLimitPerIndex) => ({
    ...manifest,
    spec: { ...manifest.spec, backoffLimitPerIndex },
  });
  expect((await check(limited(1))).stdout).toContain('set this to 10 or more');
  const replica = await running(site, limited(10), () => true);
  const outage = outages.killHost(replica.host, { peers: 'crash' });
  await site.until(
    'its Slice is gone',
    () => !uidsOf(site.slices()).includes(replica.slice.metadata.uid),
  );
  await outage.end();
  await repaired(site, replica);
});

test('with RestartJob, a crash and a repair leave the other replica running', async ({
  site,
  gke,
  kubelet,
}) => {
  const replica = await running(site, saved('repair-with-restartjob'));
  await kubelet.crash(replica.lost);
  await gke.failSlice(replica.name);
  await repaired(site, replica);
});
