import { afterEach, expect, test } from '@jest/globals';
import { listAll } from '../../../src/kube/api.js';
import { EVENTS, NODES } from '../../../src/kube/resources.js';
import { freePort } from '../../support/controller.js';
import { hostsOf, useScene } from '../../support/scene.js';
import { eventually } from '../../support/until.js';

const scene = useScene(['--quarantine-after=2']);
const KEY = 'slicegate.dev/quarantined';
const UNTIL = 'slicegate.dev/quarantined-until';
const TPU_TAINT = { key: 'google.com/tpu', value: 'present', effect: 'NoSchedule' };

// The limit depends on the fleet's size, so each test has the whole fleet to itself.
afterEach(() => scene.cluster.kubectl(['delete', 'nodes', '--all', '--wait=false']));

const nodeOf = ({ nodes }) => scene.api.get(NODES, { name: nodes[0] });
const tainted = async () =>
  (await listAll(scene.api, NODES))
    .filter(({ spec }) => spec.taints.some(({ key }) => key === KEY))
    .map(({ metadata }) => metadata.name);

async function failToForm(job, cubes, times = 1) {
  const undo = scene.gke.failForming(cubes[0].id);
  for (let time = 0; time < times; time++) {
    await job.reserve(hostsOf(cubes));
    await job.until('Retry');
    await job.requeue().then(() => job.untilReleased());
  }
  undo();
}

async function expectNoTrace(cube) {
  await eventually(async () => {
    const { metadata, spec } = await nodeOf(cube);
    expect([spec.taints, metadata.labels[KEY], metadata.annotations?.[UNTIL]]).toEqual([
      [TPU_TAINT],
      undefined,
      undefined,
    ]);
  });
}

test('the second failure in a row taints the nodes before the Retry, and tells the operator until when', async () => {
  const port = await freePort();
  await scene.restart([`--metrics-bind-address=127.0.0.1:${port}`, '--metrics-secure=false']);
  const [bad] = await scene.cubes(2, { real: true });
  const job = await scene.job({ tpus: 4, count: 16 });
  await failToForm(job, [bad]);
  expect(await tainted()).toEqual([]);

  const since = scene.tap.requests.length;
  await failToForm(job, [bad]);
  expect(await tainted()).toEqual(bad.nodes);
  const writes = scene.tap.writes(since);
  expect(
    Math.max(...writes.filter(({ kind }) => kind === 'nodes').map(({ answeredAt }) => answeredAt)),
  ).toBeLessThan(writes.find(({ body }) => JSON.stringify(body).includes('"Retry"')).sentAt);
  const { spec, metadata } = await nodeOf(bad);
  expect(spec.taints).toEqual([TPU_TAINT, { key: KEY, effect: 'NoSchedule' }]);
  await eventually(async () => {
    const event = (await listAll(scene.api, EVENTS)).find(
      ({ regarding }) => regarding.uid === metadata.uid,
    );
    expect(event).toMatchObject({
      type: 'Warning',
      reason: 'Quarantined',
      note: expect.stringContaining(`until ${metadata.annotations[UNTIL]}`),
    });
  });
  expect(await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).toMatch(
    /^\w*quarantined_nodes\S* 16$/m,
  );
});

test('a Slice that forms ends the row, and one that fails afterwards does not count', async () => {
  const [cube] = await scene.cubes(4);
  const job = await scene.job();
  await failToForm(job, [cube]);
  await job.run(cube.nodes);
  await scene.gke.failSlice((await job.slices())[0].metadata.name);
  await job.until('Retry');
  await job.requeue().then(() => job.untilReleased());
  await failToForm(job, [cube]);
  expect(await tainted()).toEqual([]);
});

test('a taint that was removed by hand comes back only when the partition fails again', async () => {
  const [cube] = await scene.cubes(4);
  const job = await scene.job();
  await failToForm(job, [cube], 2);
  await scene.cluster.kubectl(['taint', 'node', cube.nodes[0], `${KEY}-`]);
  await expectNoTrace(cube);
  await scene.quiesce();
  expect(await tainted()).toEqual([]);
  await failToForm(job, [cube]);
  expect(await tainted()).toEqual(cube.nodes);
});

test.each([
  ['a tenth of the fleet', 20, 1, 2],
  ["one Slice's nodes, if that is more", 8, 2, 2],
  ['half of the fleet', 3, 2, 1],
  ['none of a fleet of one cube', 1, 1, 0],
])('the quarantine takes at most %s', async (_, fleetCubes, sliceCubes, limit) => {
  const cubes = await scene.cubes(fleetCubes);
  const slices = Math.min(3, Math.floor(fleetCubes / sliceCubes));
  await Promise.all(
    Array.from({ length: slices }, async (_, at) => {
      const job = await scene.job({ shape: `4x4x${4 * sliceCubes}`, count: sliceCubes });
      await failToForm(job, cubes.slice(at * sliceCubes, (at + 1) * sliceCubes), 2);
    }),
  );
  expect(await tainted()).toHaveLength(limit);
});

test('a Retry does not wait for a taint that is forbidden', async () => {
  const [cube] = await scene.cubes(4);
  scene.during(
    scene.tap.intercept(
      ({ method, kind }) =>
        method === 'PATCH' && kind === 'nodes' && { code: 403, message: 'not yours' },
    ),
  );
  await failToForm(await scene.job(), [cube], 2);
  expect(scene.controller.logs).toContainEqual(
    expect.objectContaining({ level: 'error', cause: 'not yours' }),
  );
});

test('taints are removed when the option is off', async () => {
  const [cube] = await scene.cubes(4);
  await failToForm(await scene.job(), [cube], 2);
  expect(await tainted()).toEqual(cube.nodes);
  await scene.restart(['--quarantine-after=0']);
  await expectNoTrace(cube);
});

test('a formation that times out counts, and its taint expires on time across a restart', async () => {
  await scene.restart([
    '--quarantine-after=1',
    '--quarantine-duration=10s',
    '--activation-timeout=1s',
  ]);
  const [cube] = await scene.cubes(4);
  scene.during(scene.gke.holdForming(cube.id));
  const job = await scene.job();
  await job.reserve(cube.nodes).then(() => job.until('Retry', /Timed out/));
  const until = Date.parse((await nodeOf(cube)).metadata.annotations[UNTIL]);
  await scene.restart(['--quarantine-duration=24h']);
  await expectNoTrace(cube);
  expect(Date.now()).toBeGreaterThanOrEqual(until);
});
