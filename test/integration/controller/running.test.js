import { describe, expect, test } from '@jest/globals';
import { NODES } from '../../../src/kube/resources.js';
import { CUSTOM } from '../../../src/sandbox/kinds.js';
import { googleMarks, hostsOf, useScene } from '../../support/scene.js';
import { eventually, until } from '../../support/until.js';
import {
  assignment,
  CHECK,
  CONTROLLER,
  createCheck,
  pendingEntry,
} from '../../support/workloads.js';

const scene = useScene();

async function expectEviction(job, reason, message) {
  expect(await job.until('Retry')).toMatchObject({
    message: expect.stringMatching(message),
    requeueAfterSeconds: 0,
  });
  expect(await job.condition()).toMatchObject({ status: 'True', reason });
}

async function expectLeftRunning(job) {
  await scene.quiesce();
  expect([(await job.check()).state, await job.condition()]).toEqual(['Ready', undefined]);
}

describe('a running Workload gets Retry', () => {
  test('as soon as one of its Slices is being deleted', async () => {
    const { job, slices, cubes } = await scene.running(2);
    scene.during(scene.gke.holdDraining(cubes[1].id));
    await scene.api.remove(CUSTOM.Slice, slices[1].metadata);
    await expectEviction(job, 'Deletion', `${slices[1].metadata.name} was deleted`);
  });

  test('when a Slice vanished while the controller was down', async () => {
    const { job, name } = await scene.running(2);
    await scene.restart([], () =>
      scene.api.remove(CUSTOM.Slice, { name }).then(() => scene.untilGone(name)),
    );
    await expectEviction(job, 'Deletion', /a 4x4x4 Slice was deleted/);
  });

  test.each(['FAILED', 'DEACTIVATING', 'INCOMPLETE', 'SliceCreationFailed', 'A_NEW_REASON'])(
    'when a Slice turns %s',
    async (reason) => {
      const { job, name } = await scene.running();
      await scene.gke.setState(name, reason, 'host 3 is lost');
      await expectEviction(job, 'RuntimeFailure', `is ${reason} \\(host 3 is lost\\)`);
    },
  );

  test('when its assignment gains a node outside its Slices', async () => {
    const [cube] = await scene.cubes(1, { real: true });
    const job = await scene.job({ shape: '2x2x2', tpus: 4, count: 2 });
    await job.run(cube.nodes.slice(0, 2));
    await job.editStatus(
      ({ status }) =>
        (status.admission.podSetAssignments = [assignment('main', [cube.nodes[0], cube.nodes[5]])]),
    );
    await expectEviction(job, 'RuntimeFailure', `node ${cube.nodes[5]}, which is in none`);
  });

  test('and no other verdict, nor a new Slice, until Kueue has reset the check', async () => {
    const { job, name, cube } = await scene.running();
    await scene.gke.failSlice(name);
    const retry = await job.until('Retry');
    await scene.untilGone(name);
    await scene.quiesce();
    expect([await job.check(), await job.slices()]).toEqual([retry, []]);

    await job.evict();
    await scene.rests(job, 'evicted');
    expect(await job.slices()).toEqual([]);
    await job.unreserve();
    await job.run(cube.nodes);
  });
});

describe('a running Workload is left alone', () => {
  test('when its Slice is degraded, or its Nodes are unhealthy, relabelled or gone', async () => {
    const { job, name, cubes } = await scene.running(3);
    const relabel = ({ nodes }, labels) =>
      scene.cluster.mergePatch(NODES, { name: nodes[0] }, { metadata: { labels } });
    await scene.gke.setState(name, 'ACTIVE_DEGRADED');
    await relabel(cubes[0], { 'cloud.google.com/gke-tpu-partition-4x4x4-state': 'UNHEALTHY' });
    await relabel(cubes[1], { 'cloud.google.com/gke-tpu-partition-4x4x4-id': 'other' });
    await scene.api.remove(NODES, { name: cubes[2].nodes[0] });
    await expectLeftRunning(job);
    expect(await job.slices()).toHaveLength(3);
  });

  test('when our check was added after it started', async () => {
    const [cube] = await scene.cubes();
    const job = await scene.job({}, { checks: [] });
    await job.reserve(cube.nodes).then(() => job.admit());
    await job.editStatus(({ status }) => (status.admissionChecks = [pendingEntry(CHECK)]));
    expect((await job.until('Ready')).podSetUpdates).toBeUndefined();
    await expectLeftRunning(job);
    expect(await job.slices()).toEqual([]);
  });

  test('when the cache has not seen its Slice, or the API server fails', async () => {
    const [cube] = await scene.cubes();
    const job = await scene.job({}, { checks: [] });
    await job.reserve(cube.nodes);
    const catchUp = scene.during(scene.tap.lag('slices'));
    const labels = {
      'kueue.gke.io/tpu-slice-used-by-namespace': 'default',
      'kueue.gke.io/tpu-slice-used-by-workload': job.name,
    };
    await scene.formSlice('unseen', '4x4x4', [cube.id], { ...googleMarks(job), labels });
    let failures = 0;
    scene.during(
      scene.tap.intercept(
        ({ method, kind }) =>
          method === 'GET' && kind === 'slices' && failures++ < 3 && { code: 500 },
      ),
    );
    await job.edit(({ metadata }) => (metadata.finalizers = [CONTROLLER]));
    await job.editStatus(
      ({ status }) => (status.admissionChecks = [{ ...pendingEntry(CHECK), state: 'Ready' }]),
    );
    await job.until('Ready', /1 Slice ready: unseen/);
    expect(failures).toBeGreaterThan(3);
    catchUp();
    await expectLeftRunning(job);
  });

  test("on Slices that Google's controller made, whatever their names", async () => {
    const cubes = await scene.cubes(2);
    const job = await scene.job(
      { count: 2, subGroupCount: 2 },
      { metadata: { finalizers: [CONTROLLER] } },
    );
    const podSetUpdates = [
      { name: 'main', nodeSelector: { 'cloud.google.com/gke-tpu-topology': '4x4x4' } },
    ];
    const slices = [];
    await scene.restart([], async () => {
      for (const [at, { id }] of cubes.entries())
        slices.push(await scene.formSlice(`default-main-${at}`, '4x4x4', [id], googleMarks(job)));
      await job.reserve(hostsOf(cubes)).then(() => job.admit());
      await job.editStatus(({ status }) =>
        Object.assign(status.admissionChecks[0], { state: 'Ready', retryCount: 2, podSetUpdates }),
      );
    });
    await expectLeftRunning(job);
    expect(await job.slices()).toEqual(slices);
    await eventually(async () =>
      expect(await job.check()).toEqual(expect.not.objectContaining({ retryCount: 2 })),
    );
    await job.finish().then(() => job.untilReleased());
  });
});

describe('a Slice of unknown health', () => {
  test.each([
    ['UNKNOWN', 'Unknown'],
    ['SliceHealthProbeFailed', 'False'],
  ])('keeps its job Ready through the grace period: %s', async (reason, status) => {
    const { job, name } = await scene.running();
    const { podSetUpdates, lastTransitionTime } = await job.check();
    await scene.gke.setState(name, reason, '', status);
    expect(await job.until('Ready', /restarted unless its health is known by/)).toMatchObject({
      podSetUpdates,
      lastTransitionTime,
    });
    await scene.gke.setState(name, 'ACTIVE');
    await job.until('Ready', /^1 Slice ready/);
    expect(await job.condition()).toBeUndefined();
  });

  test('ends in Retry after it', async () => {
    await scene.use('--unknown-health-grace=2s');
    const { job, name } = await scene.running();
    const { status } = await scene.gke.setState(name, 'UNKNOWN');
    await expectEviction(job, 'RuntimeFailure', /for longer than --unknown-health-grace=2s/);
    expect(
      Date.parse((await job.check()).lastTransitionTime) -
        Date.parse(status.conditions[0].lastTransitionTime),
    ).toBeGreaterThanOrEqual(2000);
  });
});

describe('without a live reservation', () => {
  test('a Ready goes back to Pending, so that it cannot admit the next placement', async () => {
    const [cube] = await scene.cubes();
    const job = await scene.job();
    await job.reserve(cube.nodes).then(() => job.until('Ready'));
    await job.unreserve();
    expect(
      (await job.until('Pending', /Waiting for Kueue to reserve quota/)).podSetUpdates,
    ).toBeUndefined();
    await job.untilReleased();
  });

  test.each([
    ['queued', (job) => job.unreserve()],
    ['evicted', (job) => job.evict()],
    ['finished', (job) => job.finish()],
    ['deactivated', (job) => job.edit(({ spec }) => (spec.active = false))],
    ['deleted', (job) => job.remove()],
  ])('a Workload that is %s gets no verdict and no Slice', async (rule, change) => {
    const [cube] = await scene.cubes();
    const job = await scene.job({}, { checks: [], metadata: { finalizers: ['example.com/keep'] } });
    await job.reserve(cube.nodes);
    await change(job);
    const { metadata } = await job.editStatus(
      ({ status }) => (status.admissionChecks = [pendingEntry(CHECK)]),
    );
    await scene.quiesce();
    await scene.rests(job, rule);
    expect([(await job.get()).metadata.resourceVersion, await job.slices()]).toEqual([
      metadata.resourceVersion,
      [],
    ]);
  });
});

describe('the AdmissionCheck', () => {
  const activeOf = async (name) =>
    (await scene.api.get(CUSTOM.AdmissionCheck, { name })).status?.conditions?.find(
      ({ type }) => type === 'Active',
    );

  test('turns Active at each generation, if it names us', async () => {
    await createCheck(scene.api, 'theirs', 'example.com/other');
    await createCheck(scene.api, 'ours');
    await eventually(async () =>
      expect(await activeOf('ours')).toMatchObject({ status: 'True', observedGeneration: 1 }),
    );
    const parameters = { apiGroup: 'example.com', kind: 'Config', name: 'any' };
    await scene.cluster.mergePatch(
      CUSTOM.AdmissionCheck,
      { name: 'ours' },
      { spec: { parameters } },
    );
    await eventually(async () =>
      expect(await activeOf('ours')).toMatchObject({ status: 'True', observedGeneration: 2 }),
    );
    expect(await activeOf('theirs')).toBeUndefined();
  });

  test('when there are two of ours, they share the Slices and the verdict, with a Warning', async () => {
    const job = await scene.job({}, { checks: [CHECK, 'second'] });
    await createCheck(scene.api, 'second');
    await until('the second check is Active', () => activeOf('second'));
    await job.run(hostsOf(await scene.cubes()));
    expect(await job.check('second')).toEqual({ ...(await job.check()), name: 'second' });
    expect(await job.slices()).toHaveLength(1);
    await eventually(async () =>
      expect(await job.events()).toContainEqual(
        expect.objectContaining({ type: 'Warning', reason: 'DuplicateAdmissionChecks' }),
      ),
    );
  });

  test('stays Active through a normal stop', async () => {
    expect(await scene.controller.stop()).toMatchObject({ code: 0 });
    expect(await activeOf(CHECK)).toMatchObject({ status: 'True' });
  });
});
