import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { holds } from '../../src/sandbox/conditions.js';
import { BAD_IMAGE } from '../../src/sandbox/kubelet.js';
import { partitionLabel, SLICE_TOPOLOGY } from '../../src/sandbox/labels.js';
import { job, jobSet, rayCluster } from './harness/jobs.js';
import { uidsOf } from './harness/site.js';
import { useStack } from './harness/stack.js';

const GRACE_MS = 4000;
const test = useStack({
  flags: [`--pod-start-grace=${GRACE_MS}ms`, `--unknown-health-grace=${GRACE_MS}ms`],
});

const statesOf = (site, running) => site.verdicts(running).map(({ state }) => state);

describe('a finished replica', () => {
  test('gives up its Slice, whose failure then evicts nothing', async ({ site, kubelet, gke }) => {
    const set = await site.submit(jobSet());
    const [pod] = await site.runs(set);
    const slice = site.sliceUnder(pod);
    await kubelet.finish(site.pods(set, 0));
    await site.runs(set, { replicas: 1 });
    await gke.failSlice(slice.metadata.name);
    await site.keepsRunning(set, { replicas: 1 });
  });

  test('that is a whole pod set gives up its Slice too', async ({ site, kubelet }) => {
    const manifest = jobSet(1);
    const [workers] = manifest.spec.replicatedJobs;
    manifest.spec.replicatedJobs.push({ ...workers, name: 'evaluators' });
    const set = await site.submit(manifest);
    const pods = await site.runs(set);
    await kubelet.finish(pods.filter(({ metadata }) => metadata.name.includes('evaluators')));
    await site.runs(set, { replicas: 1 });
    await site.keepsRunning(set, { replicas: 1 });
  });

  test('keeps its Slice while one of its pods still runs', async ({ site, kubelet }) => {
    const set = await site.submit(jobSet());
    const [pod] = await site.runs(set);
    const slices = uidsOf(site.slices(set));
    await kubelet.finish([pod]);
    await sleep(GRACE_MS);
    expect([uidsOf(site.slices(set)), site.evictions(set)]).toEqual([slices, []]);
  });

  test('finds a Slice again when its JobSet restarts', async ({ site, kubelet }) => {
    const set = await site.submit(jobSet());
    const pods = await site.runs(set);
    await kubelet.finish(site.pods(set, 0));
    await site.runs(set, { replicas: 1 });
    await kubelet.crash(site.pods(set, 1));
    await site.runs(set, { atMost: 1, replacing: pods });
  });
});

describe('with reclaimed pods', () => {
  async function partlyFinished({ site, kubelet }) {
    const set = await site.submit(jobSet());
    await site.runs(set);
    await kubelet.finish(site.pods(set, 0));
    await site.until('Kueue has seen it', () => site.workloads(set)[0].status.reclaimablePods);
    return { set, pods: await site.runs(set, { replicas: 1 }) };
  }

  // Kueue cannot lower its count of reclaimed pods, and acts on no eviction until it has.
  test('a restarted JobSet that Kueue fails to stop runs again once its Workload is deleted', async (stack) => {
    const { site, kubelet, gke } = stack;
    const { set, pods } = await partlyFinished(stack);
    await kubelet.crash(pods);
    const restarted = await site.runs(set, { replacing: pods });
    await gke.failSlice(site.sliceUnder(restarted[0]).metadata.name);
    await site.until('it is evicted', () => site.evictions(set).length > 0);
    await site.remove(site.workloads(set)[0]);
    await site.runs(set, { evictions: ['AdmissionCheck'], replacing: restarted });
  });

  test('a JobSet that restarts with too few nodes for its pods is not left Ready', async (stack) => {
    const { site, kubelet, gke } = stack;
    const { set, pods } = await partlyFinished(stack);
    await gke.failSlice(site.sliceUnder(pods[0]).metadata.name);
    const moved = await site.runs(set, {
      replicas: 1,
      evictions: ['AdmissionCheck'],
      replacing: pods,
    });
    await kubelet.crash(moved);
    await site.until(
      'it has a new verdict',
      () => statesOf(site, set).at(-1) !== 'Ready' || site.evictions(set).length > 1,
    );
  });
});

describe('replicas across Slices', () => {
  /** Kueue may place unranked pods rightly by chance. Resolves to the rejection, if there is one. */
  async function rejectionUnlessWhole(site, running, { after = 0, replicas }) {
    const rejection = () => site.verdicts(running).find(({ state }) => state === 'Rejected');
    const faults = () => site.faults(running, { replicas });
    const isWhole = () => site.evictions(running).length >= after && faults().length === 0;
    await site.until('it runs whole, or is Rejected', () => rejection() ?? isWhole(), faults);
    return rejection()?.message;
  }

  test(
    'are not left to an evicted JobSet with a finished replica',
    async ({ site, kubelet, gke }) => {
      const set = await site.submit(jobSet(3, '2x2x4'));
      await site.runs(set);
      await kubelet.finish(site.pods(set, 0));
      await site.until('Kueue has seen it', () => site.workloads(set)[0].status.reclaimablePods);
      await gke.failSlice(site.sliceUnder(site.pods(set, 2)[0]).metadata.name);
      const rejection = await rejectionUnlessWhole(site, set, { after: 1, replicas: 2 });
      if (rejection) expect(rejection).toContain('ReclaimablePods');
      else await site.keepsRunning(set, { replicas: 2 });

      // Submitting it again mends it, at the price of running the finished replica again.
      await site.remove(set);
      await site.runs(await site.submit(jobSet(3, '2x2x4'), { name: 'again' }));
    },
    { maySplit: true },
  );

  test(
    'are not left to a Ray worker group of several replicas',
    async ({ site }) => {
      const ray = await site.submit(rayCluster([3], '2x2x4'));
      const rejection = await rejectionUnlessWhole(site, ray, { replicas: 3 });
      if (rejection) expect(rejection).toContain('worker group');
      else await site.keepsRunning(ray);
    },
    { maySplit: true },
  );

  test('do not arise with one Ray worker group for each replica', async ({ site, gke }) => {
    const ray = await site.submit(rayCluster([1, 1, 1], '2x2x4'));
    const pods = await site.runs(ray);
    await gke.failSlice(site.sliceUnder(pods[0]).metadata.name);
    await site.runs(ray, { evictions: ['AdmissionCheck'], replacing: pods });
  });
});

describe('a pod that cannot start', () => {
  for (const [why, spoil] of Object.entries({
    'its partition is UNHEALTHY': (nodes, partition) => nodes.setHealth(partition, 'UNHEALTHY'),
    'its node is cordoned': (nodes, partition) => nodes.cordon(partition.nodes.slice(0, 1)),
  })) {
    test(`because ${why} moves its job`, async ({ site, nodes, kubelet }) => {
      const set = await site.submit(jobSet());
      const pods = await site.runs(set);
      await spoil(nodes, site.partitionOf(site.sliceUnder(pods[0])));
      await site.keepsRunning(set, { ms: GRACE_MS * 1.5 });
      await kubelet.crash([pods[0]]);
      // Kueue also notices a cordon, and may be the first to evict.
      await site.runs(set, { atMost: 1, replacing: pods });
    });
  }

  test('because of a bad image is reported, and evicts nothing', async ({ site, slicegate }) => {
    const manifest = job();
    manifest.spec.template.spec.containers[0].image = BAD_IMAGE;
    const stuck = await site.submit(manifest);
    await site.until('its pods try to pull', () => site.pods(stuck)[1]?.status.containerStatuses);
    await sleep(GRACE_MS * 2);
    expect([site.evictions(stuck), statesOf(site, stuck).at(-1)]).toEqual([[], 'Ready']);
    const { stdout } = await slicegate.command('explain', '-n', site.name, 'job/finetune');
    expect(stdout).toContain('ImagePullBackOff');
  });
});

describe('before Ready', () => {
  /** Submits a job, and holds its Slice in forming. */
  async function forming({ site, gke }, manifest = job()) {
    const form = site.during(gke.holdForming(`${site.name}-`));
    const waiting = await site.submit(manifest);
    const slice = await site.until('its Slice exists', () => site.slices(waiting)[0]);
    return { waiting, form, partition: site.partitionOf(slice) };
  }

  async function expectMove(site, { waiting, form, partition }) {
    expect(await site.gets(waiting, 'Retry')).toContain(partition.nodes[0]);
    expect(statesOf(site, waiting)).not.toContain('Ready');
    form();
    const pods = await site.runs(waiting, { evictions: ['AdmissionCheck'] });
    expect(pods.map(({ spec }) => spec.nodeName)).not.toContain(partition.nodes[0]);
  }

  for (const [what, spoil] of Object.entries({
    'has been NotReady for a minute': (nodes, names) =>
      nodes.setReady(names, false, { agoMs: 60_000 }),
    'is cordoned': (nodes, names) => nodes.cordon(names),
    'is tainted': (nodes, names) => nodes.taint(names, { key: 'repair', effect: 'NoSchedule' }),
    'is in an INCOMPLETE partition': (nodes, _, partition) =>
      nodes.setHealth(partition, 'INCOMPLETE'),
    'no longer matches the selector': (nodes, names) =>
      nodes.label(names, { 'cloud.google.com/gke-tpu-accelerator': 'other' }),
  })) {
    test(`a node that ${what} gives a Retry that names it`, async (stack) => {
      const held = await forming(stack);
      await spoil(stack.nodes, held.partition.nodes.slice(0, 1), held.partition);
      await expectMove(stack.site, held);
    });
  }

  test(
    'a job that wants a HEALTHY cube leaves one that turns DEGRADED',
    async (stack) => {
      const manifest = job('4x4x4');
      manifest.spec.template.spec.nodeSelector[partitionLabel('4x4x4', 'state')] = 'HEALTHY';
      const held = await forming(stack, manifest);
      await stack.nodes.setHealth(held.partition, 'DEGRADED');
      expect(await stack.site.gets(held.waiting, 'Retry')).toContain(`${held.partition.id}-n`);
      held.form();
      await stack.site.runs(held.waiting, { evictions: ['AdmissionCheck'] });
    },
    { cubes: 2 },
  );

  test('a node that is NotReady for a moment only delays Ready', async (stack) => {
    const { site, nodes } = stack;
    const { waiting, form, partition } = await forming(stack);
    await nodes.setReady([partition.nodes[0]], false);
    // Nodes are not read live before Ready, and the Slice's watch could overtake theirs.
    await site.until('slicegate has seen it', () =>
      site.verdicts(waiting).at(-1)?.message.includes('NotReady'),
    );
    form();
    await site.until('its Slice is active', () => holds(site.slices(waiting)[0], 'NodeLabeled'));
    await sleep(2000);
    expect(statesOf(site, waiting).at(-1)).toBe('Pending');
    await nodes.setReady([partition.nodes[0]], true);
    await site.runs(waiting);
  });
});

test('a job that selects an idle Slice claims it, and is told of its failure', async ({
  site,
  kubelet,
  gke,
}) => {
  const first = await site.submit(job(), { name: 'first' });
  const pods = await site.runs(first);
  const idle = site.sliceUnder(pods[0]);
  await kubelet.finish(pods);
  await site.until('its Slice is idle', () => site.slices(first).length === 0);

  const manifest = job();
  const { metadata, spec } = manifest.spec.template;
  metadata.annotations = {
    'kueue.x-k8s.io/podset-required-topology': partitionLabel('2x2x2', 'id'),
  };
  spec.nodeSelector[SLICE_TOPOLOGY] = '2x2x2';
  const borrower = await site.submit(manifest, { name: 'borrower' });
  await site.runs(borrower);
  expect(uidsOf(site.slices(borrower))).toEqual(uidsOf([idle]));
  await gke.failSlice(idle.metadata.name);
  await site.gets(borrower, 'Retry');
});

test('Ready=Unknown with the reason ACTIVE leaves a job with ready pods running', async ({
  site,
  gke,
}) => {
  const running = await site.submit(job());
  await site.runs(running);
  await gke.setState(site.slices(running)[0].metadata.name, 'ACTIVE', '', 'Unknown');
  await site.keepsRunning(running, { ms: GRACE_MS * 2, sliceStatus: 'Unknown' });
});
