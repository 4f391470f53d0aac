import { beforeAll, expect, test } from '@jest/globals';
import { CONFIG_MAPS, readHistory } from '../../../src/admission/stored-history.js';
import { NODES } from '../../../src/kube/resources.js';
import {
  clockAhead,
  CONTROL_CHARACTER,
  HOSTILE,
  slicegate,
  userWho,
  widestLine,
} from '../../support/operator.js';
import { startCommand } from '../../support/running-command.js';
import { hostsOf, useScene } from '../../support/scene.js';
import { eventually, until } from '../../support/until.js';
import { describeCubeTest } from './cube-test.js';

const scene = useScene(['--record-failures']);
const cubesCommand = (args, options) => slicegate(scene.cluster, ['cubes', ...args], options);
const taintsOf = async (name) =>
  (await scene.api.get(NODES, { name })).spec.taints.map(({ key }) => key);
let cubes, failed, running;

async function fail(on, fault) {
  const undo = scene.gke.failForming(on[0].id, fault);
  const job = await scene.job({ shape: `4x4x${4 * on.length}`, count: on.length });
  await job.reserve(hostsOf(on)).then(() => job.until('Retry'));
  await job.requeue().then(() => job.untilReleased());
  undo();
  return job;
}

/** Cube 0 is quarantined and 1 was beside it, 2 and 3 failed together, and 4 has a NotReady node. */
beforeAll(async () => {
  await scene.restart(['--quarantine-after=2']);
  cubes = await scene.cubes(6);
  await fail([cubes[0], cubes[1]]);
  failed = await fail([cubes[0]], { message: HOSTILE + ' long'.repeat(6000) });
  await fail([cubes[2], cubes[3]], { message: 'an internal error' });
  const conditions = [{ type: 'Ready', status: 'False' }];
  await scene.cluster.mergePatch(
    NODES,
    { name: cubes[4].nodes[0] },
    { status: { conditions } },
    'status',
  );
  running = await scene.running();
});

test('lists the cubes that need attention, worst first', async () => {
  const { json, code } = await eventually(async () => {
    const result = await cubesCommand(['-o', 'json']);
    expect(result.json.cubes).toHaveLength(4);
    return result;
  });
  expect([code, json.windowSeconds, json.gaps]).toEqual([0, 86_400, []]);
  expect(json.cubes).toMatchObject([
    { id: cubes[0].id, state: 'quarantined', failures: 2, lastFailure: { workload: failed.key } },
    { id: cubes[4].id, state: 'unhealthy', reasons: ['1 node NotReady'], lastFailure: null },
    { id: cubes[2].id, state: 'in-service', failures: 0, sharedFailures: 1 },
    { id: cubes[3].id, state: 'in-service', lastFailure: { fault: 'unknown', partitions: 2 } },
  ]);
});

test("GKE's message stays short text in every output", async () => {
  for (const args of [[], [cubes[0].id]]) {
    const { stdout, flat } = await cubesCommand(args);
    expect(flat).toContain(`of ${failed.key} failed to form: FAILED (a\\u001b[31m`);
    expect(stdout).not.toMatch(CONTROL_CHARACTER);
    expect(stdout.length).toBeLessThan(2500);
    expect(widestLine(stdout)).toBeLessThanOrEqual(80);
  }
});

test('one cube has its history, its nodes and its jobs', async () => {
  const detail = async ({ id }) => (await cubesCommand([` ${id.toUpperCase()}`, '-o=json'])).json;
  expect(await detail(cubes[0])).toMatchObject({
    history: [
      { when: 'forming', fault: 'this-cube', evidence: null },
      { fault: 'this-cube', evidence: "GKE's message names it" },
    ],
    quarantines: [{ cause: expect.stringContaining('2 Slices in a row') }],
    nodes: [{ name: cubes[0].nodes[0], ready: true, health: 'HEALTHY' }],
    jobs: [],
  });
  expect(await detail(cubes[1])).toMatchObject({
    failures: 0,
    history: [{ fault: 'another-cube' }],
  });
  expect(await detail(running.cube)).toMatchObject({
    slices: [{ name: running.name, state: 'ACTIVE' }],
    jobs: [{ workload: running.job.key, job: `Job/${running.job.name}`, admitted: true }],
  });
});

test('a failure that has expired is left out, whether or not a controller has pruned it', async () => {
  const env = clockAhead(25 * 3_600_000);
  expect((await cubesCommand([cubes[2].id, '-o=json'], { env })).json.history).toEqual([]);
});

test('an unknown id exits with 1 and names near ones, and a wrong command line with 2', async () => {
  for (const verb of [[], ['hold']]) {
    const { code, stdout, stderr } = await cubesCommand([...verb, `${cubes[3].id}x`]);
    expect([code, stdout]).toEqual([1, '']);
    expect(stderr).toContain(`The nearest ids are: ${cubes[3].id}, `);
  }
  expect((await cubesCommand(cubes[3].nodes)).stderr).toContain(`part of the cube ${cubes[3].id}.`);
  for (const args of [
    ['hold'],
    ['a', 'b'],
    ['--reason=x'],
    ['drain'],
    ['hold', 'a', '--dry-run'],
    ['drain', 'a', '--timeout=soon'],
  ])
    expect((await cubesCommand(args)).code).toBe(2);
});

test('a user who may only read Nodes is told what is hidden, and that a hold failed', async () => {
  const kubeconfig = await userWho(scene.cluster, ['get', 'list'], ['nodes']);
  const { code, flat } = await cubesCommand([], { kubeconfig });
  expect(code).toBe(0);
  expect(flat).toMatch(/quarantined .* You may not get configmaps/);
  expect(await cubesCommand(['hold', cubes[5].id], { kubeconfig })).toMatchObject({
    code: 1,
    flat: expect.stringMatching(/^Could not change 1 of .* forbidden/),
  });
});

test('release ends a quarantine', async () => {
  expect((await cubesCommand(['release', cubes[0].id])).code).toBe(0);
  expect(await taintsOf(cubes[0].nodes[0])).toEqual(['google.com/tpu']);
});

test('a hold stops no job, outlasts the controller with quarantine off, and is released', async () => {
  const { cube, job } = running;
  const hold = async (...args) => (await cubesCommand(['hold', cube.id, '-o=json', ...args])).json;
  expect(await hold('--reason=new optics')).toMatchObject({
    nodes: [{ result: 'changed' }],
    jobs: [{ workload: job.key }],
  });
  expect((await hold()).nodes).toMatchObject([{ result: 'unchanged' }]);
  await scene.restart();
  await scene.rests(job, 'running');
  await scene.quiesce();
  expect(await taintsOf(cube.nodes[0])).toEqual(['google.com/tpu', 'slicegate.dev/held']);
  expect((await cubesCommand([])).flat).toMatch(
    new RegExp(`${cube.id} held 0 \\S+ 1 node held: new optics.`),
  );

  await cubesCommand(['release', cube.id]);
  expect(JSON.stringify(await scene.api.get(NODES, { name: cube.nodes[0] }))).not.toContain(
    '/held',
  );
});

test.each([
  ['hold', '1 node held'],
  ['drain', '1 node drained'],
])('a %s that is asked for during a test outlasts it, without its reason', async (verb, reason) => {
  const [cube] = await scene.cubes();
  scene.during(scene.gke.holdForming(cube.id));
  const trial = startCommand(scene.cluster, ['cubes', 'test', cube.id]);
  await trial.says(/is ACTIVATING/);
  await cubesCommand([verb, cube.id]);
  await trial.interrupt();
  await eventually(async () =>
    expect((await cubesCommand([cube.id, '-o=json'])).json.reasons).toEqual([reason]),
  );
  await cubesCommand(['release', cube.id]);
});

const storedHolds = async () =>
  readHistory(
    await scene.api.get(CONFIG_MAPS, { namespace: 'default', name: 'slicegate-failure-history' }),
  ).holds;

/** Deletes the cube's one Node, does `meanwhile`, and creates it as GKE would, with no mark. */
async function recreate({ nodes: [name] }, meanwhile) {
  const { labels } = (await scene.api.get(NODES, { name })).metadata;
  await scene.api.remove(NODES, { name });
  await meanwhile();
  const taints = [{ key: 'google.com/tpu', value: 'present', effect: 'NoSchedule' }];
  await scene.api.create(NODES, {
    metadata: { name, labels: { ...labels, 'slicegate.dev/quarantined': undefined } },
    spec: { taints },
  });
}

test('a hold outlasts the Nodes and a restart, and can be released while they are gone', async () => {
  const [cube] = await scene.cubes();
  const detail = async () => (await cubesCommand([cube.id, '-o=json'])).json;
  await cubesCommand(['hold', cube.id, '--reason=new pool']);
  await until('the hold is stored', async () =>
    (await storedHolds()).some((one) => one.cube === cube.id),
  );
  await recreate(cube, async () => {
    await scene.restart();
    expect(await detail()).toMatchObject({ state: 'held', nodes: [] });
  });
  await eventually(async () =>
    expect(await taintsOf(cube.nodes[0])).toContain('slicegate.dev/quarantined'),
  );
  const held = await detail();
  expect(held).toMatchObject({ state: 'held', reasons: ['1 node held: new pool'], until: null });
  await eventually(async () => expect((await detail()).outOfServiceSeconds).toBeGreaterThan(0));

  await recreate(cube, async () => expect((await cubesCommand(['release', cube.id])).code).toBe(0));
  await scene.quiesce();
  expect(await taintsOf(cube.nodes[0])).not.toContain('slicegate.dev/quarantined');
  expect(await storedHolds()).toEqual([]);
});

test('a drain deletes an idle Slice, shows its progress, and can be rehearsed or time out', async () => {
  await scene.use('--reuse-slices');
  const { job, cube, name } = await scene.running();
  const drain = (...args) => cubesCommand(['drain', cube.id, '-o=json', ...args]);
  expect(await drain('--dry-run')).toMatchObject({
    code: 0,
    json: { result: 'planned', slices: [{ name, fate: 'retry' }], jobs: [{ workload: job.key }] },
  });
  expect(await taintsOf(cube.nodes[0])).toEqual(['google.com/tpu']);

  await job.finish().then(() => job.untilReleased());
  const dismantle = scene.during(scene.gke.holdDraining(cube.id));
  expect(await drain('--timeout=1s')).toMatchObject({
    code: 1,
    json: { result: 'timed-out', nodes: [{ result: 'changed' }] },
    stderr: expect.stringContaining(`1 Slice left: ${name}`),
  });
  const finished = cubesCommand(['drain', cube.id]);
  dismantle();
  expect(await finished).toMatchObject({
    code: 0,
    flat: expect.stringContaining('held and empty'),
  });
  expect(await scene.slice(name)).toBeUndefined();
});

test('a hand-made Slice gets a label and no taint, and a drain does not wait for it', async () => {
  await scene.use('--avoid-hand-made-slices');
  const [cube] = await scene.cubes();
  const mark = async () =>
    (await scene.api.get(NODES, { name: cube.nodes[0] })).metadata.labels[
      'slicegate.dev/quarantined'
    ];
  await scene.formSlice('mine', '4x4x4', [cube.id]);
  await eventually(async () => expect(await mark()).toBe('hand-made-slice'));
  expect(await taintsOf(cube.nodes[0])).toEqual(['google.com/tpu']);
  expect(await cubesCommand(['drain', cube.id, '-o=json'])).toMatchObject({
    code: 1,
    json: { result: 'blocked', slices: [{ name: 'mine', fate: 'stays' }] },
  });
  await scene.cluster.kubectl(['delete', 'slices', 'mine']);
  await eventually(async () => expect(await mark()).toBeUndefined());
});

test("GKE's notice of maintenance is listed", async () => {
  const [cube] = await scene.cubes();
  const labels = { 'cloud.google.com/scheduled-maintenance-time': '4102444800' };
  await scene.patchNode(cube, { metadata: { labels } });
  expect((await cubesCommand([])).flat).toMatch(
    new RegExp(`${cube.id} in-service 0 - GKE has scheduled maintenance for 2100-01-01T00:00:00Z`),
  );
});

describeCubeTest(scene);
