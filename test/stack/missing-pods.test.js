import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { conditionOf, holds } from '../../src/sandbox/conditions.js';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import {
  ACCELERATOR,
  HOSTNAME,
  PARTITION_NODES,
  partitionLabel,
} from '../../src/sandbox/labels.js';
import { example } from '../e2e/site.js';
import { job, jobSet, templatesOf, withGrace } from './harness/jobs.js';
import { RECOMMENDED_GATES } from './harness/settings.js';
import { useStack } from './harness/stack.js';

const GRACE_MS = 4000;
// With its default gates, Kueue evicts for a cordon before any grace of ours is over.
const test = useStack({
  kueueGates: RECOMMENDED_GATES,
  flags: [`--pod-start-grace=${GRACE_MS}ms`, `--unknown-health-grace=${GRACE_MS}ms`],
});

describe('a job that holds Slices and lacks pods', () => {
  /** Waits until the job's Workload has given a cause that matches. */
  function isToldOf(site, lacking, cause) {
    const tells = (workload) =>
      holds(workload, 'TPUSlicePodsMissing') &&
      cause.test(conditionOf(workload, 'TPUSlicePodsMissing').message);
    return site.until(`it is told of ${cause}`, () => site.versions(lacking).some(tells));
  }

  const isNotEvicted = (site, lacking) =>
    site.stays('its evictions', () => site.evictions(lacking), { ms: GRACE_MS * 2 });

  for (const [what, hard, cause] of [
    ['its pods', { pods: '1' }, /quota/i],
    ['a child Job', { 'count/jobs.batch': '1' }, /workers/],
  ]) {
    test(`is told when a ResourceQuota refuses ${what}, and not evicted`, async ({ site }) => {
      const quota = await site.submit({
        apiVersion: 'v1',
        kind: 'ResourceQuota',
        metadata: { name: 'tight' },
        spec: { hard },
      });
      await site.until('the quota counts', async () => (await site.get(quota)).status.used);
      const set = await site.submit(jobSet());
      await isToldOf(site, set, cause);
      await isNotEvicted(site, set);
      await site.remove(quota);
      await site.runs(set);
    });
  }

  test('is told of a pod affinity that cannot be met, and not evicted', async ({ site }) => {
    const manifest = job();
    const term = {
      topologyKey: 'kubernetes.io/hostname',
      labelSelector: { matchLabels: { no: 'such' } },
    };
    templatesOf(manifest)[0].spec.affinity = {
      podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] },
    };
    const lacking = await site.submit(manifest);
    await isToldOf(site, lacking, /affinity/);
    await isNotEvicted(site, lacking);
  });

  test('is told of pods that their kubelet does not start, and not evicted', async (stack) => {
    const { site, kubelet } = stack;
    const thaw = site.during(kubelet.freeze(({ metadata }) => metadata.namespace === site.name));
    const lacking = await site.submit(job());
    await isToldOf(site, lacking, /has its node and has not started/);
    await isNotEvicted(site, lacking);
    thaw();
    await site.runs(lacking);
    await site.until(
      'it is told so no more',
      () => !holds(site.workloads(lacking)[0], 'TPUSlicePodsMissing'),
    );
  });

  test('is told of a predecessor that is stuck on a Ready node', async ({ site, kubelet }) => {
    const set = await site.submit(jobSet());
    const pods = await site.runs(set);
    const letGo = site.hang([pods[0]]);
    await kubelet.crash([pods[1]]);
    await isToldOf(site, set, new RegExp(pods[0].metadata.name));
    letGo();
    await site.runs(set, { atMost: 1, replacing: pods });
  });

  test('moves off a Ready node that offers too few chips', async ({ site, nodes, kubelet }) => {
    const set = await site.submit(jobSet());
    const pods = await site.runs(set);
    const host = pods[0].spec.nodeName;
    await nodes.setChips([host], 3);
    await kubelet.crash([pods[0]]);
    expect(await site.gets(set, 'Retry')).toContain(host);
    await site.runs(set, { evictions: ['AdmissionCheck'], replacing: pods });
  });
});

test('a job on a fixed v6e pool is not evicted when its node is cordoned', async (stack) => {
  const { site, nodes, cluster } = stack;
  const hosts = site.cubes[0].nodes;
  const partitionLabels = Object.keys(PARTITION_NODES).flatMap((shape) =>
    ['id', 'state'].map((suffix) => [partitionLabel(shape, suffix), null]),
  );
  const pool = { [ACCELERATOR]: 'tpu-v6e-slice' };
  await nodes.label(hosts, { ...Object.fromEntries(partitionLabels), ...pool });
  const [topology, flavor] = example('kueue-setup');
  const name = (topology.metadata.name = flavor.metadata.name = flavor.spec.topologyName = 'v6e');
  topology.spec.levels = [{ nodeLabel: HOSTNAME }];
  flavor.spec.nodeLabels = pool;
  for (const one of [topology, flavor]) await cluster.api.create(CUSTOM[one.kind], one);
  await site.update(
    { ...CUSTOM.ClusterQueue, metadata: { name: site.name } },
    ({ spec }) => (spec.resourceGroups[0].flavors[1].name = name),
  );

  const manifest = job();
  const [template] = templatesOf(manifest);
  template.metadata.annotations = { 'kueue.x-k8s.io/podset-unconstrained-topology': 'true' };
  Object.assign(template.spec, {
    nodeSelector: pool,
    schedulingGates: [{ name: 'example.com/data-is-staged' }],
  });
  const fixed = await site.submit(manifest);
  const hostOf = ({ spec }) => spec.nodeSelector[HOSTNAME];
  await site.until('its pods are placed', () => site.pods(fixed).filter(hostOf).length === 2);
  await nodes.cordon([hostOf(site.pods(fixed)[0])]);
  for (const pod of site.pods(fixed))
    await site.update(
      { ...pod, apiVersion: 'v1', kind: 'Pod' },
      ({ spec }) => (spec.schedulingGates = []),
    );
  await site.stays('its evictions', () => site.evictions(fixed), { ms: GRACE_MS * 2 });
  expect(site.verdicts(fixed).at(-1)).toEqual({
    state: 'Ready',
    message: 'No pod set needs a Slice from slicegate',
  });
  expect(site.pods(fixed).filter(({ spec }) => !spec.nodeName)).toHaveLength(1);
});

describe('the grace runs from the cause', () => {
  test("when an old pod's node is cordoned", async ({ site, nodes }) => {
    const manifest = job();
    templatesOf(manifest)[0].spec.schedulingGates = [{ name: 'example.com/data-is-staged' }];
    const gated = await site.submit(manifest);
    const isPlaced = ({ spec }) => spec.nodeSelector['kubernetes.io/hostname'];
    await site.until('its pods are placed', () => site.pods(gated).filter(isPlaced).length === 2);
    await sleep(GRACE_MS * 1.5);
    const host = isPlaced(site.pods(gated)[0]);
    await nodes.cordon([host]);
    await sleep(GRACE_MS / 4);
    await nodes.cordon([host], false);
    for (const pod of site.pods(gated))
      await site.update(
        { ...pod, apiVersion: 'v1', kind: 'Pod' },
        ({ spec }) => (spec.schedulingGates = []),
      );
    await site.runs(gated);
  });

  test('when a pod crashes during a probe glitch', async ({ site, gke, kubelet }) => {
    const set = await site.submit(withGrace(jobSet(1), 1000));
    const pods = await site.runs(set);
    await gke.setState(site.slices(set)[0].metadata.name, 'ACTIVE', '', 'Unknown');
    await site.keepsRunning(set, { ms: GRACE_MS * 1.5, sliceStatus: 'Unknown' });
    await kubelet.crash([pods[0]]);
    await site.runs(set, { replacing: pods, sliceStatus: 'Unknown' });
  });
});
