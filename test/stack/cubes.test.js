import { expect } from '@jest/globals';
import { repairsOf } from '../../src/admission/decide/replicas/record.js';
import { NODES } from '../../src/kube/resources.js';
import { holds } from '../../src/sandbox/conditions.js';
import { planFleet } from '../../src/sandbox/fleet.js';
import { CUSTOM, PODS } from '../../src/sandbox/kinds.js';
import { ON_SIGTERM } from '../../src/sandbox/kubelet.js';
import { eventually } from '../support/until.js';
import { annotated, job, repairable } from './harness/jobs.js';
import { hostsOf, repaired, running } from './harness/replicas.js';
import { RECOMMENDED_GATES } from './harness/settings.js';
import { useStack } from './harness/stack.js';

const test = useStack({
  kueueGates: RECOMMENDED_GATES,
  flags: [
    '--quarantine-after=1',
    '--feature-gates=MoveFailedSlices=true',
    '--drain-on-maintenance',
    '--avoid-hand-made-slices',
  ],
});

const hostsUnder = (pods) => pods.map(({ spec }) => spec.nodeName);

test.alone(
  'a three-cube job that meets a bad cube runs elsewhere, and that cube alone is quarantined',
  async ({ site, gke, slicegate, cluster }) => {
    const proceed = site.during(gke.holdForming(site.name));
    const big = await site.submit(job('4x4x12'));
    const first = await site.until('its Slice is forming', () => site.slices(big)[0]);
    const bad = site.cubes.find(({ id }) => id === first.spec.partitionIds[1]);
    site.during(gke.failForming(bad.id, { message: 'an internal error' }));
    proceed();

    const pods = await site.runs(big, { evictions: ['AdmissionCheck'] });
    expect(hostsUnder(pods).filter((host) => bad.nodes.includes(host))).toEqual([]);
    await eventually(async () => {
      const marked = ['get', 'nodes', '-l', 'slicegate.dev/quarantined', '-o=name'];
      expect((await cluster.kubectl(marked)).trim().split('\n')).toEqual(
        bad.nodes.map((name) => `node/${name}`),
      );
      expect(site.slices()).toEqual(site.slices(big));
    });

    await slicegate.restart();
    const { stdout } = await slicegate.command('cubes');
    expect(stdout.match(/^\S+-c\d+ +\S+/gm)).toEqual([`${bad.id}  quarantined`]);
    expect(stdout.replace(/\s+/g, ' ')).toContain(
      'failed to form as a probe of this cube alone: FAILED (an internal error)',
    );
    await site.keepsRunning(big);
  },
  { cubes: 6 },
);

test.alone(
  'a spell in which every Slice fails and none forms evicts no repair job, and leaves no taint',
  async ({ site, gke, cluster }) => {
    const set = await site.submit(repairable(3, '4x4x4'));
    const pods = await site.runs(set);
    const end = site.during(gke.failForming(site.name));
    await Promise.all(site.slices(set).map(({ metadata }) => gke.failSlice(metadata.name)));
    await site.until('each replica has failed again', () => {
      const repairs = repairsOf(site.workloads(set)[0]);
      return repairs.length === 3 && repairs.every(({ failures }) => failures > 1);
    });
    end();
    await site.runs(set, { replacing: pods });
    const marked = ['get', 'nodes', '-l', 'slicegate.dev/quarantined', '-o=name'];
    await eventually(async () => expect(await cluster.kubectl(marked)).toBe(''));
  },
  { cubes: 3 },
);

test('a hold stops no running job, and keeps the next one off the cube until its release', async ({
  site,
  slicegate,
}) => {
  const [{ id }] = site.cubes;
  const first = await site.submit(job(), { name: 'first' });
  await site.runs(first);
  expect((await slicegate.command('cubes', 'hold', id)).code).toBe(0);
  const second = await site.submit(job(), { name: 'second' });
  await site.until('Kueue finds no room', () =>
    site.workloads(second)[0]?.status?.conditions?.some(({ message }) => /taint/.test(message)),
  );
  await site.keepsRunning(first);
  expect((await slicegate.command('cubes', 'release', id)).code).toBe(0);
  await site.runs(second);
});

const isRefused = (site, one, why) =>
  site.until('Kueue finds no room', () =>
    site.workloads(one)[0]?.status?.conditions?.some(({ message }) => why.test(message)),
  );

test(
  'a cube under a running repair job is drained, re-created and released, with no eviction',
  async ({ site, slicegate, cluster, nodes }) => {
    const before = await running(site, repairable(2, '4x4x4'));
    const { id, nodes: hosts } = before.place;
    const drain = await slicegate.command('cubes', 'drain', id, '--timeout=80s');
    expect(drain).toMatchObject({ code: 0, stderr: expect.stringContaining(before.name) });
    expect(hostsOf(await repaired(site, before)).filter((host) => hosts.includes(host))).toEqual(
      [],
    );

    await nodes.remove(hosts);
    for (const node of planFleet({ prefix: site.name, cubes: 3 }).nodes)
      if (hosts.includes(node.metadata.name)) await cluster.api.create(NODES, node);
    await eventually(async () => {
      const { stdout } = await slicegate.command('cubes', id, '-o=json');
      expect(JSON.parse(stdout)).toMatchObject({
        state: 'held',
        reasons: ['16 nodes held'],
        failures: 0,
      });
    });
    const next = await site.submit(job('4x4x4'), { name: 'next' });
    await isRefused(site, next, /taint/);

    expect((await slicegate.command('cubes', 'release', id)).code).toBe(0);
    expect(hostsOf(await site.runs(next))).toEqual(hosts);
    await site.keepsRunning(before.set);
    expect(site.evictions(before.set)).toEqual([]);
  },
  { cubes: 3 },
);

test(
  'a drained cube leaves a Slice of two, which is formed again with the other and a spare',
  async ({ site, slicegate }) => {
    const before = await running(site, repairable(1, '4x4x8'));
    const [kept, drained] = before.slice.spec.partitionIds;
    expect((await slicegate.command('cubes', 'drain', drained, '--timeout=80s')).code).toBe(0);
    await repaired(site, before);
    const spare = site.cubes.find(({ id }) => id !== kept && id !== drained);
    expect(site.slices(before.set)[0].spec.partitionIds).toEqual([kept, spare.id]);
  },
  { cubes: 3 },
);

test("GKE's maintenance has any other job placed again, and counts no failure", async ({
  site,
  slicegate,
  nodes,
}) => {
  const one = await site.submit(job());
  const [host] = hostsOf(await site.runs(one));
  await nodes.label([host], { 'cloud.google.com/active-node-maintenance': 'ONGOING' });
  await nodes.taint([host], {
    key: 'cloud.google.com/impending-node-termination',
    effect: 'NoSchedule',
  });
  expect(await site.gets(one, 'Retry')).toContain("is under GKE's maintenance");
  expect(hostsOf(await site.runs(one, { evictions: ['AdmissionCheck'] }))).not.toContain(host);
  const { stdout } = await slicegate.command('cubes', site.cubes[0].id, '-o=json');
  expect(JSON.parse(stdout)).toMatchObject({ state: 'held', failures: 0, sharedFailures: 0 });
});

test('a job with min-replicas saves, and its replica moves away from maintenance', async (stack) => {
  const { site, nodes } = stack;
  const annotations = { 'slicegate.dev/min-replicas': '1', [ON_SIGTERM]: 'save' };
  const before = await running(site, annotated(repairable(), annotations));
  await nodes.taint([before.host], {
    key: 'cloud.google.com/impending-node-termination',
    effect: 'NoSchedule',
  });
  const hosts = hostsOf(await repaired(site, before));
  expect(hosts.filter((host) => before.place.nodes.includes(host))).toEqual([]);
  await site.keepsRunning(before.set);
});

test('a pod that GKE stops for maintenance, and that exits with 0, is not done', async (stack) => {
  const { site, nodes, cluster } = stack;
  const manifest = annotated(job(), { [ON_SIGTERM]: 'save' });
  manifest.spec.podReplacementPolicy = 'Failed';
  const one = await site.submit(manifest);
  const pods = await site.runs(one);
  await cluster.api.remove(PODS, pods[0].metadata);
  await nodes.taint(hostsUnder([pods[0]]), {
    key: 'cloud.google.com/impending-node-termination',
    effect: 'NoSchedule',
  });
  await site.runs(one, { evictions: ['AdmissionCheck'], replacing: pods });
});

test(
  'queued jobs pass over a hand-made Slice, whose own pod still starts',
  async ({ site, cluster }) => {
    const [taken, free] = site.cubes;
    const name = `${site.name}-by-hand`;
    const spec = { type: 'tpu7x', topology: '4x4x4', partitionIds: [taken.id] };
    await cluster.api.create(CUSTOM.Slice, { metadata: { name }, spec });
    await eventually(async () => {
      const marked = ['get', 'nodes', '-l=slicegate.dev/quarantined=hand-made-slice', '-o=name'];
      expect((await cluster.kubectl(marked)).trim().split('\n')).toHaveLength(16);
    });
    const first = await site.submit(job('4x4x4'), { name: 'first' });
    expect(hostsOf(await site.runs(first))).toEqual(free.nodes);
    const second = await site.submit(job('4x4x4'), { name: 'second' });
    await isRefused(site, second, /affinity/);

    const { metadata } = await cluster.api.create(PODS, {
      metadata: { namespace: site.name, name: 'own' },
      spec: {
        nodeSelector: { 'cloud.google.com/gke-tpu-slice': name },
        tolerations: [{ key: 'google.com/tpu', operator: 'Exists' }],
        containers: [{ name: 'main', image: 'example.com/trainer' }],
      },
    });
    await eventually(async () =>
      expect(taken.nodes).toContain((await cluster.api.get(PODS, metadata)).spec.nodeName),
    );
    await cluster.api.remove(PODS, metadata);
    await cluster.api.remove(CUSTOM.Slice, { name });
    expect(hostsOf(await site.runs(second))).toEqual(taken.nodes);
  },
  { cubes: 2 },
);

test('a job that dies before GKE marks its Slice counts against the cube', async (stack) => {
  const { site, kubelet, outages, slicegate } = stack;
  const fragile = job();
  fragile.spec.backoffLimit = 0;
  const one = await site.submit(fragile);
  const pods = await site.runs(one);
  await kubelet.crash(pods);
  await site.until('the job has ended', () =>
    site.workloads(one).some((it) => holds(it, 'Finished')),
  );
  await outages.breakLink(pods[0].spec.nodeName);
  await site.until('it has the cause', () => holds(site.workloads(one)[0], 'TPUSliceFailure'));
  const explained = await slicegate.command('explain', `job/${one.metadata.name}`, '-n', site.name);
  expect(explained.stdout.replace(/\s+/g, ' ')).toContain('failed as the job ended');
  await eventually(async () => {
    const { stdout } = await slicegate.command('cubes', site.cubes[0].id, '-o=json');
    expect(JSON.parse(stdout).history).toMatchObject([{ when: 'running', fault: 'this-cube' }]);
  });
});
