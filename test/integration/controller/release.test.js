import { describe, expect, test } from '@jest/globals';
import { CUSTOM } from '../../../src/sandbox/kinds.js';
import { googleMarks, hostsOf, useScene } from '../../support/scene.js';
import { until } from '../../support/until.js';
import { CONTROLLER } from '../../support/workloads.js';

const scene = useScene();

const mentions = (request, text) => JSON.stringify(request.body).includes(text);
const untilDraining = (name) =>
  until(
    `${name} waits for pods`,
    async () => (await scene.slice(name)).metadata.annotations['slicegate.dev/draining-since'],
  );

describe('the order of writes', () => {
  test('is the finalizer, then all creates at once, then Ready', async () => {
    const cubes = await scene.cubes(3);
    const job = await scene.job({ count: 3 });
    const since = scene.tap.requests.length;
    const creates = () =>
      scene.tap.requests
        .slice(since)
        .filter(({ method, kind }) => method === 'POST' && kind === 'slices');
    scene.during(
      scene.tap.intercept(
        async (request) =>
          void (
            creates().includes(request) &&
            (await until('three creates are in flight', () => creates().length === 3))
          ),
      ),
    );
    await job.run(hostsOf(cubes));
    const finalizer = (await scene.tap.writes(since)).find(
      (write) => write.name === job.name && mentions(write, CONTROLLER),
    );
    expect(finalizer.answeredAt).toBeLessThan(creates()[0].sentAt);
    expect(mentions(finalizer, 'update-revision')).toBe(true);
  });

  test('is Retry, then a delete that names the UID, at once though pods remain', async () => {
    const { job, cubes, slices, name } = await scene.running(2);
    for (const { nodes } of cubes) await job.startPod(nodes[0]);
    const since = scene.tap.requests.length;
    await scene.gke.failSlice(name);
    await scene.untilGone(name);
    const retry = (await scene.tap.writes(since)).find((write) => mentions(write, '"Retry"'));
    const deletes = (await scene.tap.writes(since)).filter(({ method }) => method === 'DELETE');
    expect(deletes).toMatchObject([
      { name, body: { preconditions: { uid: slices[0].metadata.uid } } },
    ]);
    expect(retry.answeredAt).toBeLessThan(deletes[0].sentAt);
  });

  test("ends with our finalizer once the Slices are terminating, and never touches GKE's", async () => {
    const { job, cube, name } = await scene.running();
    scene.during(scene.gke.holdDraining(cube.id));
    await job.remove();
    await until('the Workload is gone', async () => !(await job.get()));
    expect((await scene.slice(name)).metadata).toMatchObject({
      deletionTimestamp: expect.any(String),
      finalizers: ['accelerator.gke.io/slice-finalizer'],
    });
  });

  test('keeps the finalizer for a Slice that only the server knows of', async () => {
    const { job, name } = await scene.running();
    const [other] = await scene.cubes();
    const { labels, annotations } = (await scene.slice(name)).metadata;
    scene.during(scene.tap.lag('slices'));
    await scene.formSlice('unseen', '4x4x4', [other.id], { labels, annotations });
    const since = scene.tap.requests.length;
    await job.finish().then(() => job.untilReleased());
    const writes = await scene.tap.writes(since);
    expect(writes.find((write) => write.name === 'unseen').answeredAt).toBeLessThan(
      writes.find((write) => mentions(write, '/metadata/finalizers')).sentAt,
    );
  });
});

describe('Slices are released when the Workload', () => {
  test.each([
    ['finishes', (job) => job.finish()],
    ['is evicted', (job) => job.evict('Preempted')],
    ['is deactivated', (job) => job.edit(({ spec }) => (spec.active = false))],
    ['is deleted', (job) => job.remove()],
    ['loses its quota', (job) => job.unreserve()],
  ])('%s', async (_, end) => {
    const { job } = await scene.running(2);
    await end(job);
    await job.untilReleased();
    expect(await job.slices()).toEqual([]);
  });

  test('is placed elsewhere with no eviction in sight, except those that it still wants', async () => {
    const { job, cubes, slices } = await scene.running(2);
    const [spare] = await scene.cubes();
    await scene.restart([], async () => {
      await job.requeue('Preempted');
      await job.reserve(hostsOf([cubes[1], spare]));
    });
    await job.until('Ready');
    await scene.untilGone(slices[0].metadata.name);
    const kept = await job.slices();
    expect(kept.map(({ spec }) => spec.partitionIds[0]).sort()).toEqual(
      [cubes[1].id, spare.id].sort(),
    );
    expect(kept.map(({ metadata }) => metadata.uid)).toContain(slices[1].metadata.uid);
  });

  test('ends, and not before, if our check was taken off it', async () => {
    const { job, slice } = await scene.running();
    await job.editStatus(({ status }) => (status.admissionChecks = []));
    await scene.rests(job, 'not-our-check');
    expect(await job.slices()).toEqual([slice]);
    await job.finish().then(() => job.untilReleased());
  });

  test('no longer exists, or was recreated under its name', async () => {
    const [orphaned, recreated] = [await scene.running(), await scene.running()];
    let successor;
    await scene.restart([], async () => {
      for (const { job } of [orphaned, recreated])
        await job.edit(({ metadata }) => (metadata.finalizers = [])).then(() => job.remove());
      successor = await scene.job({}, { name: recreated.job.name });
      await successor.reserve(recreated.cube.nodes);
    });
    await scene.untilGone(orphaned.name);
    await successor.until('Ready');
    expect((await scene.slice(recreated.name)).metadata.uid).not.toBe(recreated.slice.metadata.uid);
  });
});

describe('a Slice is kept', () => {
  test('when only the cache lacks its Workload', async () => {
    const [cube] = await scene.cubes();
    const catchUp = scene.during(scene.tap.lag('workloads'));
    const job = await scene.job();
    await job.reserve(cube.nodes);
    const { metadata } = await scene.formSlice('early', '4x4x4', [cube.id], googleMarks(job));
    await job.until('Ready');
    catchUp();
    expect((await job.slices()).map((slice) => slice.metadata.uid)).toEqual([metadata.uid]);
  });

  test('while a TPU pod is on its nodes, and goes when that ends, with no polling', async () => {
    const { job, cube, name } = await scene.running();
    const bystander = await scene.job();
    await bystander.startPod(cube.nodes[0], { tpus: 0 });
    await bystander.startPod(cube.nodes[0], { labels: {} });
    await job.startPod(cube.nodes[0]);
    await job.finish();
    await untilDraining(name);
    const since = scene.tap.requests.length;
    await scene.quiesce();
    expect([
      (await scene.slice(name)).metadata.deletionTimestamp,
      await job.hasFinalizer(),
    ]).toEqual([undefined, true]);

    await job.endPods().then(() => job.untilReleased());
    const podLists = scene.tap.requests
      .slice(since)
      .filter(({ method, kind }) => method === 'GET' && kind === 'pods');
    expect(podLists.map(({ path }) => decodeURIComponent(path))).toEqual([
      expect.stringContaining(`job-name=${job.name}`),
    ]);
  });

  test('for a pod that only the server knows of', async () => {
    const { job, cube, name } = await scene.running();
    const catchUp = scene.during(scene.tap.lag('pods'));
    await job.startPod(cube.nodes[0]);
    await job.finish();
    await untilDraining(name);
    catchUp();
    await job.endPods().then(() => job.untilReleased());
    expect(await scene.slice(name)).toBeUndefined();
  });

  test('for the drain timeout at most, which a restart does not extend', async () => {
    const { job, cube, name } = await scene.running();
    await job.startPod(cube.nodes[0]);
    await job.finish();
    const since = await untilDraining(name);
    scene.during(scene.gke.holdDraining(cube.id));
    await scene.restart(['--drain-timeout=4s']);
    const { metadata } = await until('it is deleted', async () => {
      const slice = await scene.slice(name);
      return slice.metadata.deletionTimestamp && slice;
    });
    expect(metadata.annotations['slicegate.dev/draining-since']).toBe(since);
    // The server cuts its timestamp to whole seconds.
    expect(Date.parse(metadata.deletionTimestamp) + 1000).toBeGreaterThan(Date.parse(since) + 4000);
  });

  test('as it is, even when failed, if no slice controller made it', async () => {
    const [cube] = await scene.cubes();
    await scene.formSlice('by-hand', '4x4x4', [cube.id]);
    const failed = await scene.gke.failSlice('by-hand');
    const job = await scene.job();
    await job.reserve(cube.nodes);
    await job.until('Pending', /by-hand \(not made by a slice controller/);
    await job.finish().then(() => job.untilReleased());
    expect((await scene.api.get(CUSTOM.Slice, { name: 'by-hand' })).metadata).toEqual(
      failed.metadata,
    );
  });
});
