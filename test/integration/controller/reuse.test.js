import { describe, expect, test } from '@jest/globals';
import { CUSTOM, PODS } from '../../../src/sandbox/kinds.js';
import { hostsOf, useScene } from '../../support/scene.js';
import { eventually, until } from '../../support/until.js';
import { assignment, setCondition, stamp } from '../../support/workloads.js';

const scene = useScene(['--reuse-slices']);
const IDLE_SINCE = 'slicegate.dev/idle-since';

const inUse = (slice) =>
  slice.status.conditions.find(({ type }) => type === 'KueueAcInUse')?.status;
const formationsOn = ({ id }) =>
  scene.gke.formations.filter(({ spec }) => spec.partitionIds.includes(id)).length;
const uidsOf = async (job) => (await job.slices()).map(({ metadata }) => metadata.uid).sort();

function untilIdle(name) {
  return until(`${name} is idle`, async () => {
    const slice = await scene.slice(name);
    return slice.metadata.annotations?.[IDLE_SINCE] && inUse(slice) === 'False' && slice;
  });
}

async function idleSlice() {
  const { job, cube, name } = await scene.running();
  await job.finish();
  return { cube, name, slice: await untilIdle(name) };
}

describe('a released Slice', () => {
  test('goes idle in one patch once its pods are gone, and is handed over with no forming', async () => {
    const { job, cube, name, slice } = await scene.running();
    await job.startPod(cube.nodes[0]);
    await job.finish();
    const next = await scene.job();
    await next.reserve(cube.nodes);
    await next.until('Pending', new RegExp(`of Workload ${job.key}`));

    const since = scene.tap.requests.length;
    await job.endPods();
    await next.until('Ready');
    expect([await uidsOf(next), formationsOn(cube)]).toEqual([[slice.metadata.uid], 1]);
    const [toIdle] = (await scene.tap.writes(since)).filter((write) => write.name === name);
    expect(toIdle.body).toEqual(
      expect.arrayContaining([
        { op: 'remove', path: '/metadata/annotations/accelerator.gke.io~1owner-workload-name' },
        expect.objectContaining({
          op: 'add',
          path: '/metadata/annotations/slicegate.dev~1idle-since',
        }),
      ]),
    );
    await job.untilReleased();
  });

  test('has its use mirrored in KueueAcInUse', async () => {
    const { cube, name, slice } = await idleSlice();
    expect([Object.keys(slice.metadata.annotations), slice.metadata.labels]).toEqual([
      [IDLE_SINCE],
      undefined,
    ]);
    await (await scene.job()).run(cube.nodes);
    await eventually(async () => expect(inUse(await scene.slice(name))).toBe('True'));
    expect((await scene.slice(name)).metadata.annotations[IDLE_SINCE]).toBeUndefined();
  });

  test('is deleted if its Workload opts out', async () => {
    const { job, name } = await scene.running(1, {
      metadata: { labels: { 'kueue.gke.io/tpu-enforce-slice-deletion': 'true' } },
    });
    await job.finish().then(() => job.untilReleased());
    expect(await scene.slice(name)).toBeUndefined();
  });
});

describe('after a failure, only what failed or moved is formed again', () => {
  test('even when replicas and cubes come in another order', async () => {
    const [a, b, c, d, e, f, g, h] = await scene.cubes(8);
    const job = await scene.job({ shape: '4x4x8', count: 6, subGroupCount: 3 });
    await job.run(hostsOf([a, b, c, d, e, f]));
    const before = await job.slices();
    await scene.gke.failSlice(
      before.find(({ spec }) => spec.partitionIds.includes(c.id)).metadata.name,
    );
    await job.until('Retry');
    await job.requeue().then(() => job.untilReleased());

    await job.run(hostsOf([f, e, g, h, a, b]));
    expect([a, b, e, f, g, h].map(formationsOn)).toEqual([1, 1, 1, 1, 1, 1]);
    expect(
      (await uidsOf(job)).filter((uid) => before.some(({ metadata }) => metadata.uid === uid)),
    ).toHaveLength(2);
  });

  test('even when the kept Slice had not finished forming', async () => {
    const [slow, bad, spare] = await scene.cubes(3);
    const [proceed, fail] = [slow, bad].map(({ id }) => scene.during(scene.gke.holdForming(id)));
    scene.during(scene.gke.failForming(bad.id));
    const job = await scene.job({ count: 2 });
    await job.reserve(hostsOf([slow, bad]));
    await until('the slow one is forming', () => formationsOn(slow));
    fail();
    await job.until('Retry');
    await job.requeue().then(() => job.untilReleased());
    await job.reserve(hostsOf([spare, slow]));
    await job.until('Pending', /1 of 2/);
    proceed();
    await job.until('Ready');
    expect(formationsOn(slow)).toBe(1);
  });
});

describe('a claim', () => {
  test('goes to one of two Workloads that want the same Slice', async () => {
    const { cube, slice } = await idleSlice();
    const jobs = [await scene.job(), await scene.job()];
    const claims = new Set();
    scene.during(
      scene.tap.intercept(async (request) => {
        if (request.method === 'PATCH' && request.kind === 'slices')
          await until('both claims are in flight', () => claims.add(request).size >= 2);
      }),
    );
    await Promise.all(jobs.map((job) => job.reserve(cube.nodes)));
    await eventually(async () => {
      const entries = await Promise.all(jobs.map((job) => job.check()));
      expect(entries.map(({ state, message }) => `${state}: ${message}`).sort()).toEqual([
        expect.stringMatching(/^Pending.*waits for Slice/),
        expect.stringMatching(/^Ready/),
      ]);
    });
    expect((await Promise.all(jobs.map(uidsOf))).flat()).toEqual([slice.metadata.uid]);
    expect([...claims].filter(({ code }) => code === 200)).toHaveLength(1);
  });

  test('that loses to a deletion notices, and forms a new Slice', async () => {
    const { cube, name, slice } = await idleSlice();
    const undo = scene.during(
      scene.tap.intercept(async ({ method, kind }) => {
        if (method !== 'PATCH' || kind !== 'slices') return;
        undo();
        await scene.api.remove(CUSTOM.Slice, { name });
      }),
    );
    const job = await scene.job();
    await job.run(cube.nodes);
    expect(await uidsOf(job)).not.toContain(slice.metadata.uid);
    expect([formationsOn(cube), await job.condition()]).toEqual([2, undefined]);
  });

  test('that beats an expiry keeps its Slice', async () => {
    const { cube, name, slice } = await idleSlice();
    const job = await scene.job();
    const deletes = [];
    scene.during(
      scene.tap.intercept(async (request) => {
        if (request.method !== 'DELETE' || request.name !== name) return;
        deletes.push(request);
        await job.run(cube.nodes);
      }),
    );
    await scene.cluster.mergePatch(
      CUSTOM.Slice,
      { name },
      { metadata: { annotations: { [IDLE_SINCE]: stamp(Date.now() - 31 * 60_000) } } },
    );
    await eventually(() => expect(deletes).toMatchObject([{ code: 409 }]));
    await scene.quiesce();
    expect([await uidsOf(job), (await job.check()).state]).toEqual([[slice.metadata.uid], 'Ready']);
  });
});

describe('an idle Slice', () => {
  test("that Google's v0.10 image left is taken into the pool", async () => {
    const [cube] = await scene.cubes();
    const name = 's-4x4x4-74d3fb0b';
    const { metadata, status } = await scene.formSlice(name, '4x4x4', [cube.id]);
    const unused = {
      type: 'KueueAcInUse',
      status: 'False',
      reason: 'Idle',
      message: '',
      lastTransitionTime: '2020-01-01T00:00:00Z',
    };
    await scene.cluster.mergePatch(
      CUSTOM.Slice,
      { name },
      { status: { conditions: [...status.conditions, unused] } },
      'status',
    );
    await untilIdle(name);
    const job = await scene.job();
    await job.run(cube.nodes);
    expect(await uidsOf(job)).toEqual([metadata.uid]);
  });

  test('is deleted when it is in the way', async () => {
    const { cube, name } = await idleSlice();
    const [other] = await scene.cubes(1, {
      labels: { 'cloud.google.com/gce-topology-block': cube.block },
    });
    const job = await scene.job({ shape: '4x4x8', count: 2 });
    await job.run(hostsOf([cube, other]));
    expect([await scene.slice(name), scene.gke.collisions]).toEqual([undefined, []]);
  });

  const SELECTS_TOPOLOGY = {
    shape: undefined,
    nodeSelector: { 'cloud.google.com/gke-tpu-topology': '4x4x4' },
  };

  test('is claimed by a job that selects its topology, which gets Retry when it fails', async () => {
    const { cube, name } = await idleSlice();
    const borrower = await scene.job(SELECTS_TOPOLOGY);
    await borrower.run(cube.nodes);
    expect((await borrower.slices()).map(({ metadata }) => metadata.name)).toEqual([name]);
    await scene.gke.failSlice(name);
    await borrower.until('Retry', /FAILED/);
  });

  test('is not deleted under a pod that only a live read shows', async () => {
    const { cube, name } = await idleSlice();
    const earlier = await scene.job(SELECTS_TOPOLOGY);
    scene.during(scene.tap.lag('pods'));
    await earlier.startPod(cube.nodes[0]);
    const annotations = { [IDLE_SINCE]: stamp(Date.now() - 3_600_000) };
    await scene.cluster.mergePatch(CUSTOM.Slice, { name }, { metadata: { annotations } });
    await scene.quiesce();
    expect((await scene.slice(name)).metadata.deletionTimestamp).toBeUndefined();
  });

  /** Earlier releases admitted such a job with no claim, so its Slice stayed idle. */
  async function expiredUnderBorrower() {
    const { cube, name } = await idleSlice();
    const borrower = await scene.job(SELECTS_TOPOLOGY);
    await borrower.editStatus((workload) => {
      const podSetAssignments = [assignment('main', cube.nodes)];
      workload.status.admission = { clusterQueue: 'queue', podSetAssignments };
      workload.status.admissionChecks[0].state = 'Ready';
      for (const type of ['QuotaReserved', 'Admitted']) setCondition(workload, type, 'True');
    });
    const pod = await borrower.startPod(cube.nodes[0]);
    await scene.quiesce();
    const longAgo = stamp(Date.now() - 3_600_000);
    const annotations = { [IDLE_SINCE]: longAgo, 'slicegate.dev/draining-since': longAgo };
    const expired = await scene.cluster.mergePatch(
      CUSTOM.Slice,
      { name },
      { metadata: { annotations } },
    );
    await scene.quiesce();
    return { name, expired, borrower, pod };
  }

  test('outlives its time for as long as a job that selected its topology runs on it', async () => {
    const { name, expired, borrower } = await expiredUnderBorrower();
    expect(await scene.slice(name)).toEqual(expired);
    await borrower.endPods();
    await scene.untilGone(name);
  });

  test("goes after the drain timeout when that job's pod is stuck terminating", async () => {
    const { name, borrower, pod } = await expiredUnderBorrower();
    await borrower.api.remove(PODS, pod.metadata);
    await scene.untilGone(name);
    expect((await borrower.api.get(PODS, pod.metadata)).metadata.deletionTimestamp).toBeDefined();
  });

  test('is deleted when it fails', async () => {
    const { name } = await idleSlice();
    await scene.gke.failSlice(name);
    await eventually(async () => expect(await scene.slice(name)).toBeUndefined());
  });

  test('is deleted when reuse is turned off, while one in use stays', async () => {
    const [idle, used] = [await idleSlice(), await scene.running()];
    await scene.restart(['--reuse-slices=false']);
    await scene.untilGone(idle.name);
    expect(await uidsOf(used.job)).toEqual([used.slice.metadata.uid]);
  });

  test('is deleted when it outlives --idle-slice-ttl, and not before', async () => {
    await scene.restart(['--idle-slice-ttl=3s']);
    const { job, cube, name } = await scene.running();
    scene.during(scene.gke.holdDraining(cube.id));
    await job.finish();
    const { deletionTimestamp, annotations } = await until('it is deleted', async () => {
      const { metadata } = await scene.slice(name);
      return metadata.deletionTimestamp && metadata;
    });
    // The server cuts its timestamp to whole seconds.
    expect(Date.parse(deletionTimestamp) + 1000).toBeGreaterThan(
      Date.parse(annotations[IDLE_SINCE]) + 3000,
    );
  });
});
