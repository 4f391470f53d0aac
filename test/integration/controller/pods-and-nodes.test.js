import { beforeAll, describe, expect, test } from '@jest/globals';
import { CUSTOM, PODS } from '../../../src/sandbox/kinds.js';
import { hostsOf, useScene } from '../../support/scene.js';
import { until } from '../../support/until.js';
import { assignment, stamp } from '../../support/workloads.js';

const scene = useScene([
  '--pod-start-grace=2s',
  '--unknown-health-grace=0s',
  '--creation-failure-timeout=2s',
  '--feature-gates=UseRetryMechanismForSliceCreation=true',
]);
beforeAll(() => scene.cluster.installCrds(['ResourceFlavor']));

const HEALTHY_ONLY = {
  nodeSelector: { 'cloud.google.com/gke-tpu-partition-4x4x4-state': 'HEALTHY' },
};
const readyCondition = (status, agoMs = 0) => ({
  type: 'Ready',
  status,
  lastTransitionTime: stamp(Date.now() - agoMs),
});
const notReady = (agoMs) => ({ status: { conditions: [readyCondition('False', agoMs)] } });
const tainted = (key) => ({ spec: { taints: [{ key, effect: 'NoSchedule' }] } });
const report = (pod, status) => scene.cluster.mergePatch(PODS, pod.metadata, { status }, 'status');

describe('a finished replica', () => {
  async function halfFinished() {
    const cubes = await scene.cubes(2);
    const { job, pods, name } = await scene.training(cubes);
    await report(pods[0], { phase: 'Succeeded', conditions: [readyCondition('False', -2000)] });
    await scene.untilGone(name);
    await job.until('Ready', /1 finished/);
    return { job, cubes, pods };
  }

  test('gives its cube to the next job, while the other replica runs on', async () => {
    const { job, cubes } = await halfFinished();
    await (await scene.job()).run(cubes[0].nodes);
    await job.until('Ready', /^1 Slice ready.*1 finished/);
    expect(await job.condition()).toBeUndefined();
  });

  test('gets a Slice again when it is restarted', async () => {
    const { job, cubes } = await halfFinished();
    await job.startPod(cubes[0].nodes[0], { tpus: 64, replica: 0, isBound: false });
    await job.until('Ready', /^2 Slices ready/);
    expect(await job.slices()).toHaveLength(2);
  });

  test('brings Retry when it is restarted and another job has its cube', async () => {
    const { job, cubes } = await halfFinished();
    const next = await (await scene.job()).run(cubes[0].nodes);
    await job.startPod(cubes[0].nodes[0], { tpus: 64, replica: 0, isBound: false });
    await job.until('Retry', /has taken its nodes/);
    expect((await next.check()).state).toBe('Ready');
  });
});

test('a replica across two Slices gets Retry, and is Rejected if it comes back so', async () => {
  const hosts = hostsOf(await scene.cubes(2));
  const job = await scene.job({ count: 4, subGroupCount: 2, tpus: 32 });
  const runSplit = async () => {
    await job.run(hosts.flatMap((host) => [host, host]));
    for (const host of hosts) await job.startPod(host, { tpus: 32, replica: 0 });
  };
  await runSplit();
  await job.until('Retry', /replica 0 lie across 2 Slices/);
  await job.requeue();
  for (const pod of job.pods.splice(0)) await report(pod, { phase: 'Failed' });
  await job.untilReleased();
  await runSplit();
  await job.until('Rejected', /came back split/);
});

describe('a running job', () => {
  test('gets Retry after the grace when a pod cannot have its node', async () => {
    const [cube] = await scene.cubes();
    const job = await (await scene.job(HEALTHY_ONLY)).run(cube.nodes);
    await scene.setHealth(cube, 'UNHEALTHY');
    const pod = await job.startPod(cube.nodes[0], { tpus: 64, isBound: false });
    const { lastTransitionTime } = await job.until('Retry', /cannot start: .*UNHEALTHY/);
    expect(
      Date.parse(lastTransitionTime) - Date.parse(pod.metadata.creationTimestamp),
    ).toBeGreaterThanOrEqual(2000);
  });

  test('is told of a bad image, and stays', async () => {
    const { job, pods } = await scene.training(await scene.cubes());
    const state = { waiting: { reason: 'ImagePullBackOff' } };
    const container = {
      name: 'main',
      image: 'trainer',
      imageID: '',
      ready: false,
      restartCount: 0,
    };
    await report(pods[0], { containerStatuses: [{ ...container, state }] });
    await job.until('Ready', /cannot pull its image/);
  });

  test('outlasts a Slice that is ACTIVE but Unknown, for as long as its pods are ready', async () => {
    const { job, pods, name } = await scene.training(await scene.cubes());
    await report(pods[0], { phase: 'Running', conditions: [readyCondition('True')] });
    await scene.quiesce();
    await scene.gke.setState(name, 'ACTIVE', '', 'Unknown');
    await scene.quiesce();
    await scene.rests(job, 'running');
    await report(pods[0], { conditions: [readyCondition('False')] });
    await job.until('Retry', /--unknown-health-grace/);
  });

  test("is not woken by its Node's heartbeat", async () => {
    const { job, cube } = await scene.running();
    // The grace for its pods would wake it too.
    await job.until('Ready', /lacks 1 pod/);
    await scene.quiesce();
    await scene.quiesce();
    const passes = () =>
      scene.controller.logs.filter(({ workload }) => workload === job.key).length;
    const before = passes();
    const heartbeat = { ...readyCondition('True'), lastHeartbeatTime: stamp() };
    await scene.patchNode(cube, { status: { conditions: [heartbeat] } });
    await scene.quiesce();
    expect(passes()).toBe(before);

    await scene.patchNode(cube, notReady(0));
    await until('a real change wakes it', () => passes() > before);
  });
});

describe('a waiting job', () => {
  test('has Kueue count the nodes of a job that runs on its own, and then backs off', async () => {
    const cubes = await scene.cubes();
    const { job: rival } = await scene.training(cubes);
    await scene.quiesce();
    const job = await scene.job();
    const collide = async (at) => {
      await job.reserve(hostsOf(cubes), { at });
      const { requeueAfterSeconds } = await job.until('Retry', /is running on some of the/);
      await job.requeue();
      return [requeueAfterSeconds, (await rival.annotations())['slicegate.dev/contested-at']];
    };
    const [first, second, third] = [3000, 2000, 1000].map((agoMs) => Date.now() - agoMs);
    expect(await collide(first)).toEqual([0, stamp(first)]);
    expect(await collide(second)).toEqual([10, stamp(second)]);

    // An earlier reservation needs no write, so two waiting jobs cannot wake each other for ever.
    expect(await collide(first)).toEqual([10, stamp(second)]);
    scene.forbid(({ method, name }) => method === 'PATCH' && name === rival.name);
    expect(await collide(third)).toEqual([10, stamp(second)]);
    expect((await rival.check()).state).toBe('Ready');
  });

  test.each([
    ['is cordoned', (cube) => scene.patchNode(cube, { spec: { unschedulable: true } })],
    ['is NotReady', (cube) => scene.patchNode(cube, notReady(28_000))],
    ['has the taint repair', (cube) => scene.patchNode(cube, tainted('repair'))],
    ['is in an INCOMPLETE', (cube) => scene.setHealth(cube, 'INCOMPLETE')],
    ['has .*=DEGRADED', (cube) => scene.setHealth(cube, 'DEGRADED')],
  ])('gets Retry when, during forming, its node %s', async (finding, spoil) => {
    const [cube] = await scene.cubes();
    scene.during(scene.gke.holdForming(cube.id));
    const job = await scene.job(HEALTHY_ONLY);
    await job.reserve(cube.nodes);
    await job.untilSlices(1);
    await spoil(cube);
    await job.until('Retry', new RegExp(`Node ${cube.nodes[0]} ${finding}`));
  });

  test('is held back by a NotReady node, and gets Ready if that returns in time', async () => {
    const [cube] = await scene.cubes();
    await scene.patchNode(cube, notReady(0));
    const job = await scene.job();
    await scene.quiesce();
    await job.reserve(cube.nodes);
    await job.until('Pending', /^1 of 1 Slice ready: .*NotReady/);
    await scene.patchNode(cube, { status: { conditions: [readyCondition('True')] } });
    await job.until('Ready');
  });

  test.each([
    ['Ready', 'tolerates it', 'spot', false],
    ['Retry', 'tolerates another', 'other', false],
    ['Ready', 'may not be read', 'other', true],
  ])('gets %s on a tainted node when its flavor %s', async (state, _, key, isForbidden) => {
    const [cube] = await scene.cubes();
    await scene.patchNode(cube, tainted('spot'));
    const spec = { tolerations: [{ key, operator: 'Exists' }] };
    await scene.api.create(CUSTOM.ResourceFlavor, { metadata: { name: cube.id }, spec });
    scene.forbid(({ kind }) => isForbidden && kind === 'resourceflavors');
    const job = await scene.job();
    await scene.quiesce();
    const flavors = { 'google.com/tpu': cube.id };
    await job.reserve({ main: { ...assignment('main', cube.nodes), flavors } });
    await job.until(state);
  });

  test('is Rejected when its TPUs come by a resource claim', async () => {
    const [cube] = await scene.cubes();
    const job = await scene.job({ tpus: 0 });
    await job.edit(({ spec }) => {
      spec.podSets[0].template.spec.resourceClaims = [
        { name: 'tpus', resourceClaimTemplateName: 'tpus' },
      ];
    });
    await job.reserve(cube.nodes);
    await job.until('Rejected', /resource claim/);
  });

  test('leaves a Slice in SliceCreationFailed after --creation-failure-timeout', async () => {
    const [cube] = await scene.cubes();
    scene.during(scene.gke.failForming(cube.id, { reason: 'SliceCreationFailed' }));
    const job = await scene.job();
    await job.reserve(cube.nodes);
    await job.until('Retry', /--creation-failure-timeout=2s.*SliceCreationFailed/);
    await job.untilSlices(0);
  });

  test('does so though GKE tries again more often than that', async () => {
    const [cube] = await scene.cubes();
    const { retryMs, formMs } = scene.gke.options;
    Object.assign(scene.gke.options, { retryMs: 500, formMs: 100 });
    scene.during(() => Object.assign(scene.gke.options, { retryMs, formMs }));
    scene.during(scene.gke.failForming(cube.id, { reason: 'SliceCreationFailed' }));
    const job = await scene.job();
    await job.reserve(cube.nodes);
    await job.until('Retry', /--creation-failure-timeout=2s/);
  });
});
