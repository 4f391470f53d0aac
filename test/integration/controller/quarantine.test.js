import { once } from 'node:events';
import { afterEach, describe, expect, test } from '@jest/globals';
import { listAll } from '../../../src/kube/api.js';
import { CONFIG_MAPS, historyData, readHistory } from '../../../src/admission/stored-history.js';
import { EVENTS, NODES } from '../../../src/kube/resources.js';
import { SLICES } from '../../../src/slice/slice.js';
import { setCondition } from '../../support/workloads.js';
import { slicegate } from '../../support/operator.js';
import { freePort } from '../../support/controller.js';
import { hostsOf, useScene } from '../../support/scene.js';
import { eventually, until } from '../../support/until.js';

const scene = useScene(['--quarantine-after=2']);
const KEY = 'slicegate.dev/quarantined';
const UNTIL = 'slicegate.dev/quarantined-until';
const HISTORY = { namespace: 'default', name: 'slicegate-failure-history' };
const NO_CLUE = { message: 'an internal error' };
const TPU_TAINT = { key: 'google.com/tpu', value: 'present', effect: 'NoSchedule' };

// The limit depends on the fleet's size, so each test has the whole fleet to itself.
afterEach(() => scene.cluster.kubectl(['delete', 'nodes', '--all', '--wait=false']));

const storedHistory = async () => readHistory(await scene.api.get(CONFIG_MAPS, HISTORY));
const nodeOf = ({ nodes }) => scene.api.get(NODES, { name: nodes[0] });
const tainted = async () =>
  (await listAll(scene.api, NODES))
    .filter(({ spec }) => spec.taints.some(({ key }) => key === KEY))
    .map(({ metadata }) => metadata.name);

async function failToForm(job, cubes, times = 1, fault = undefined) {
  const undo = scene.gke.failForming(cubes[0].id, fault);
  for (let time = 0; time < times; time++) {
    await job.reserve(hostsOf(cubes));
    await job.until('Retry', /FAILED/);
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
  const writes = await scene.tap.writes(since);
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

test('a Slice that fails to form while idle counts too', async () => {
  await scene.restart(['--reuse-slices', '--quarantine-after=1']);
  const [cube] = await scene.cubes(4);
  const job = await scene.job();
  scene.during(scene.gke.holdForming(cube.id));
  await job.reserve(cube.nodes);
  const [{ metadata }] = await until('it has a Slice', async () => {
    const slices = await job.slices();
    return slices.length > 0 && slices;
  });
  await job.finish().then(() => job.untilReleased());
  await scene.gke.failSlice(metadata.name);
  await eventually(async () => expect(await tainted()).toEqual(cube.nodes));
  await scene.untilGone(metadata.name);
  await scene.restart();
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
      await failToForm(job, cubes.slice(at * sliceCubes, (at + 1) * sliceCubes), 2, NO_CLUE);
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
  await eventually(() =>
    expect(scene.controller.logs).toContainEqual(
      expect.objectContaining({ level: 'error', cause: 'not yours' }),
    ),
  );
});

test.each([
  ['keeps failing with 500', () => ({ code: 500, message: 'etcd is unwell' })],
  ['is never answered', (mended) => mended],
])('a Node patch that %s holds up no Retry, and lands later', async (_, answer) => {
  const [cube] = await scene.cubes(4);
  const mending = new AbortController();
  const mended = once(mending.signal, 'abort').then(() => undefined);
  scene.during(
    scene.tap.intercept(
      ({ method, kind }) =>
        method === 'PATCH' && kind === 'nodes' && !mending.signal.aborted && answer(mended),
    ),
  );
  await failToForm(await scene.job(), [cube], 2);
  expect(await tainted()).toEqual([]);
  mending.abort();
  await eventually(async () => expect(await tainted()).toEqual(cube.nodes));
});

test('the count survives a restart, and the history says what failed', async () => {
  const [cube] = await scene.cubes(4);
  const job = await scene.job();
  await failToForm(job, [cube], 1, { message: `\u001b[2J${'x'.repeat(30_000)}` });
  const failure = await until('the failure is stored', async () =>
    (await storedHistory()).failures.find(({ workload }) => workload === job.key),
  );
  expect(failure).toMatchObject({ when: 'forming', partitions: [`4x4x4/${cube.id}`] });
  expect(failure.message).toMatch(/^FAILED \(\\u001b\[2Jx{1,500}\.\.\.\)?$/);
  await scene.restart();
  await failToForm(job, [cube]);
  expect(await tainted()).toEqual(cube.nodes);
});

test('an entry that is deleted from the history stays deleted, and a future date is brought back', async () => {
  const [forgiven, misdated] = await scene.cubes(8);
  const job = await scene.job();
  const entries = async () =>
    (await storedHistory()).failures.filter(({ workload }) => workload === job.key);
  await failToForm(job, [forgiven]);
  await failToForm(job, [misdated]);
  await eventually(async () => {
    const [, second] = await entries();
    expect(second.pending).toBeUndefined();
    const configMap = await scene.api.get(CONFIG_MAPS, HISTORY);
    const data = historyData({ failures: [{ ...second, at: Date.parse('2099-01-01') }] });
    await scene.api.update(CONFIG_MAPS, { ...configMap, data });
  });

  await failToForm(job, [forgiven]);
  expect(await tainted()).toEqual([]);
  // No verdict waits for the history to be stored.
  await eventually(async () => {
    const { data } = await scene.api.get(CONFIG_MAPS, HISTORY);
    const { failures } = JSON.parse(data['history.json']);
    expect(failures.map(({ partitions }) => partitions[0]).sort()).toEqual(
      [forgiven, misdated].map(({ id }) => `4x4x4/${id}`),
    );
    expect(Math.max(...failures.map(({ at }) => at))).toBeLessThanOrEqual(Date.now());
  });
});

test('a history that cannot be read or written holds up nothing', async () => {
  const [cube] = await scene.cubes(4);
  scene.during(
    scene.tap.intercept(({ kind }) => kind === 'configmaps' && { code: 500, message: 'no' }),
  );
  await scene.restart();
  await failToForm(await scene.job(), [cube], 2);
  expect(await tainted()).toEqual(cube.nodes);
});

test('taints are removed when the option is off', async () => {
  const [cube] = await scene.cubes(4);
  await failToForm(await scene.job(), [cube], 2);
  await eventually(async () => expect(await tainted()).toEqual(cube.nodes));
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
  const end = await until('it is tainted', async () =>
    Date.parse((await nodeOf(cube)).metadata.annotations[UNTIL]),
  );
  await scene.restart(['--quarantine-duration=24h']);
  await expectNoTrace(cube);
  expect(Date.now()).toBeGreaterThanOrEqual(end);
});

test('a failure expires from the stored history, and no option means no request for it', async () => {
  await scene.restart(['--quarantine-after=0', '--record-failures', '--failure-window=3s']);
  const [cube] = await scene.cubes(4);
  const job = await scene.job();
  await failToForm(job, [cube]);
  await until('it is stored', async () =>
    (await scene.tap.writes()).some(({ body }) => body.data?.['history.json'].includes(cube.id)),
  );
  await eventually(async () => expect((await storedHistory()).failures).toEqual([]));
  expect(await tainted()).toEqual([]);

  await scene.restart(['--quarantine-after=0']);
  const since = scene.tap.requests.length;
  await failToForm(job, [cube]);
  expect(scene.tap.requests.slice(since).filter(({ kind }) => kind === 'configmaps')).toEqual([]);
});

describe('failures under jobs', () => {
  const use = (count) =>
    scene.use('--quarantine-after=0', `--quarantine-after-run-failures=${count}`, '--max-probes=4');

  async function stopWhileRunning(job, cubes, stop = (name) => scene.gke.failSlice(name)) {
    await job.run(hostsOf(cubes));
    await stop((await job.slices())[0].metadata.name);
    await job.until('Retry');
    await job.requeue().then(() => job.untilReleased());
  }

  test('count though the cube forms each time, and a deletion by hand does not', async () => {
    await use(2);
    const [cube] = await scene.cubes(4);
    const job = await scene.job();
    await stopWhileRunning(job, [cube]);
    await stopWhileRunning(job, [cube], (name) => scene.api.remove(SLICES, { name }));
    expect(await tainted()).toEqual([]);
    await stopWhileRunning(job, [cube]);
    expect(await tainted()).toEqual(cube.nodes);
  });

  test('single out the one cube that the failed Slices have in common', async () => {
    await use(2);
    const [bad, a, b] = await scene.cubes(8);
    const job = await scene.job({ shape: '4x4x8', count: 2 });
    await stopWhileRunning(job, [a, bad]);
    await stopWhileRunning(job, [bad, b]);
    expect(await tainted()).toEqual(bad.nodes);
  });

  test('count when GKE marks the Slice only after the job has died, and explain names that', async () => {
    await scene.use('--quarantine-after-run-failures=1', '--reuse-slices');
    const [cube] = await scene.cubes(4);
    const job = await (await scene.job()).run(cube.nodes);
    const [{ metadata }] = await job.slices();
    await job.editStatus((workload) => setCondition(workload, 'Finished', 'True', 'Failed'));
    await job.untilReleased();
    await scene.gke.failSlice(metadata.name, 'a link was lost');
    await eventually(async () => expect(await tainted()).toEqual(cube.nodes));
    await until('the Workload has the cause', () => job.condition());
    expect((await slicegate(scene.cluster, ['explain', job.name])).flat).toContain(
      `Slice ${metadata.name} failed as the job ended: FAILED (a link was lost)`,
    );
  });

  test('leave no quarantine when the whole fleet fails at once', async () => {
    await use(1);
    await scene.cluster.kubectl(['delete', 'workloads', '--all']);
    await until('no Slice is left', async () => (await listAll(scene.api, SLICES)).length === 0);
    await scene.cubes(40);
    const running = await Promise.all([1, 2, 3, 4].map(() => scene.running()));
    for (const { job, name } of running)
      await scene.gke.failSlice(name).then(() => job.until('Retry'));
    await eventually(async () => expect(await tainted()).toEqual([]));
    await eventually(async () =>
      expect((await storedHistory()).failures.slice(-4).map((one) => one.fleetWide)).toEqual(
        Array(4).fill(true),
      ),
    );
  });

  test('leave none either when no Slice forms for a while after that', async () => {
    await scene.use('--quarantine-after-run-failures=3', '--max-probes=16');
    await scene.cubes(40);
    const running = await Promise.all([1, 2, 3].map(() => scene.running()));
    for (const { name } of running) await scene.gke.failSlice(name);
    for (const { job } of running) await job.until('Retry');
    for (const { job, cube } of running) {
      await job.requeue().then(() => job.untilReleased());
      await failToForm(job, [cube], 2, NO_CLUE);
    }
    expect(await tainted()).toEqual([]);
  });
});

describe('probes', () => {
  const PROBING = ['--quarantine-after=1', '--max-probes=2'];
  const probes = () => listAll(scene.api, SLICES, { labelSelector: 'slicegate.dev/probe' });
  const probed = async (since) =>
    (await scene.tap.writes(since))
      .filter(
        ({ method, body }) => method === 'POST' && body.metadata.labels?.['slicegate.dev/probe'],
      )
      .flatMap(({ body }) => body.spec.partitionIds);

  /** A job fails on three of eight cubes, of which the last is bad. It keeps its reservation. */
  async function failOnThree(fault = NO_CLUE) {
    const cubes = (await scene.cubes(8)).slice(0, 3);
    scene.during(scene.gke.failForming(cubes[2].id, fault));
    const job = await scene.job({ shape: '4x4x12', count: 3 });
    const since = scene.tap.requests.length;
    await job.reserve(hostsOf(cubes)).then(() => job.until('Retry'));
    return { job, cubes, bad: cubes[2], since };
  }

  async function expectAloneInQuarantine(bad) {
    await eventually(async () => {
      expect((await nodeOf(bad)).metadata.labels[KEY]).toBe('true');
      expect([await tainted(), await probes()]).toEqual([bad.nodes, []]);
    });
  }

  test("are not needed when GKE's message names the cube", async () => {
    await scene.use(...PROBING);
    const { job, bad, since } = await failOnThree({});
    await job.requeue().then(() => job.untilReleased());
    await expectAloneInQuarantine(bad);
    expect(await probed(since)).toEqual([]);
  });

  test("are called off when GKE's label names the cube after the failure", async () => {
    await scene.use(...PROBING);
    const { job, cubes, bad, since } = await failOnThree();
    expect(await tainted()).toEqual(hostsOf(cubes.slice(0, 2)));
    await scene.setHealth(bad, 'UNHEALTHY');
    await expectAloneInQuarantine(bad);
    await job.requeue().then(() => job.untilReleased());
    expect(await probed(since)).toEqual([]);
  });

  test('wait for the job to leave, go two at a time, and leave only the bad cube tainted', async () => {
    await scene.use(...PROBING);
    const { job, cubes, bad, since } = await failOnThree();
    expect(await tainted()).toEqual(hostsOf(cubes.slice(0, 2)));
    await job.untilSlices(0);
    await scene.quiesce();
    expect(await probed(since)).toEqual([]);

    await job.requeue();
    await expectAloneInQuarantine(bad);
    expect((await probed(since)).sort()).toEqual(cubes.map(({ id }) => id));
    await eventually(async () =>
      expect(
        (await storedHistory()).failures.find(({ workload }) => workload === job.key).blame,
      ).toMatchObject({ partitions: [`4x4x4/${bad.id}`] }),
    );
  });

  test('are carried on after a crash, and swept once they are turned off', async () => {
    await scene.use('--quarantine-after=1', '--max-probes=3');
    const { job, cubes, bad } = await failOnThree();
    const finish = cubes.map(({ id }) => scene.during(scene.gke.holdForming(id)));
    await job.requeue();
    await until('all three are probed', async () => (await probes()).length === 3);
    await scene.restart(scene.args, () => [finish[1](), finish[2]()]);
    await eventually(async () => {
      expect((await nodeOf(bad)).metadata.labels[KEY]).toBe('true');
      expect(await tainted()).toEqual(hostsOf([cubes[0], bad]));
    });
    await scene.restart(['--quarantine-after=1']);
    await expectAloneInQuarantine(bad);
  });

  test('find the one bad cube of 144, with 16 held at a time', async () => {
    await scene.use('--quarantine-after=1', '--max-probes=16');
    const cubes = await scene.cubes(144);
    const bad = cubes.at(-1);
    scene.during(scene.gke.failForming(bad.id, NO_CLUE));
    const job = await scene.job({ shape: '16x24x24', count: 144 });
    await job.reserve(hostsOf(cubes)).then(() => job.until('Retry'));
    await job.requeue();
    await expectAloneInQuarantine(bad);
    const held = new Set();
    let most = 0;
    for (const { node, message } of scene.controller.logs) {
      if (message === 'held a node for a probe') most = Math.max(most, held.add(node).size);
      else held.delete(node);
    }
    expect(most).toBe(16);
  });

  test('let a 64-cube job past one bad cube in three failed attempts, across a restart', async () => {
    await scene.use('--max-probes=16');
    const cubes = await scene.cubes(144);
    const bad = cubes[63];
    scene.during(scene.gke.failForming(bad.id, NO_CLUE));
    const job = await scene.job({ shape: '16x16x16', count: 64 });
    // Like Kueue, it takes the first cubes that have no taint.
    const place = async () => {
      const out = await tainted();
      await job.reserve(
        hostsOf(cubes)
          .filter((host) => !out.includes(host))
          .slice(0, 64),
      );
    };
    await place().then(() => job.until('Retry', /FAILED/));
    await job.requeue().then(() => job.untilReleased());
    // No probe begins until the job has been placed again, as when GKE is slow.
    const dismantle = scene.during(scene.gke.holdDraining());
    await place().then(() => job.until('Retry', /FAILED/));
    await job.requeue().then(place);
    await job.until('Pending', /are being probed/);
    await until('48 suspects are stored as waiting', async () =>
      (await storedHistory()).failures.some(({ pending }) => pending?.length === 48),
    );
    await scene.restart(scene.args, dismantle);

    await job.until('Retry');
    await job.requeue();
    await expectAloneInQuarantine(bad);
    await place().then(() => job.until('Ready'));
  });

  test('count a cube that never forms as failed', async () => {
    await scene.use(...PROBING, '--probe-timeout=3s');
    const { job, bad } = await failOnThree();
    scene.during(scene.gke.holdForming(bad.id));
    await job.requeue();
    await expectAloneInQuarantine(bad);
  });
});
