import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { NAMESPACE } from '../../../src/config/installation.js';
import { NODES } from '../../../src/kube/resources.js';
import { CUSTOM, PODS } from '../../../src/sandbox/kinds.js';
import { Daemon, run } from '../../../src/sandbox/process.js';
import { isolatedEnv } from '../../support/cli.js';
import { startCluster } from '../../support/cluster.js';
import {
  CONTROL_CHARACTER,
  createSlice,
  HOSTILE,
  idle,
  ownedBy,
  setLease,
  slicegate,
  terminal,
  userWho,
  widestLine,
} from '../../support/operator.js';
import { BUNDLE, ROOT } from '../../support/paths.js';
import { until } from '../../support/until.js';
import { CHECK, createCheck, podSet, setCondition, submit } from '../../support/workloads.js';

const MAP = '  # ~ o - X ! Q .\nBlock sub-b0  1 cube\n  +\n';
let cluster, cubes, training;
const status = (args = [], options = {}) => slicegate(cluster, ['status', ...args], options);
const setEntry = (workload, entry) =>
  workload.editStatus(({ status }) => Object.assign(status.admissionChecks[0], entry));

beforeAll(async () => {
  cluster = await startCluster();
  const { api } = cluster;
  await Promise.all([NAMESPACE, 'team'].map(cluster.addNamespace));
  await setLease(cluster);
  await createCheck(api);
  const active = { type: 'Active', status: 'True', reason: 'Active', message: 'forms Slices' };
  const conditions = [{ ...active, lastTransitionTime: '2026-01-01T00:00:00Z' }];
  await cluster.mergePatch(
    CUSTOM.AdmissionCheck,
    { name: CHECK },
    { status: { conditions } },
    'status',
  );
  await createCheck(api, 'budget', 'example.com/budget');

  ({ cubes } = await cluster.addFleet({ prefix: 'one', cubes: 8, wholeCubeNodes: true }));
  const [split] = (await cluster.addFleet({ prefix: 'sub' })).cubes;
  const podSets = [podSet({ shape: '4x4x4', tpus: 64 })];
  training = await submit(api, { name: 'training', podSets });
  await training.reserve(cubes[0].nodes);
  await setEntry(training, { state: 'Ready', message: '1 Slice ready: a' });
  await training.admit();
  const ready = { type: 'Ready', status: 'True' };
  const { metadata: pod } = await training.startPod(cubes[0].nodes[0]);
  await cluster.mergePatch(PODS, pod, { status: { conditions: [ready] } }, 'status');
  const forming = await submit(api, { name: 'forming', podSets });
  await forming.reserve(cubes[1].nodes);
  await setEntry(forming, { message: `0 of 1 Slice ready: ${HOSTILE}` });
  const queued = await submit(api, { name: 'queued', namespace: 'team', podSets });
  await queued.editStatus((workload) => setCondition(workload, 'QuotaReserved', 'False', 'Full'));
  await (await submit(api, { name: 'over', podSets })).finish();
  await submit(api, { name: 'cpus', podSets: [podSet({ tpus: 0 })], checks: ['budget'] });

  await createSlice(cluster, 'a', cubes[0], { annotations: ownedBy(training) });
  await createSlice(cluster, 'b', cubes[1], { annotations: ownedBy(forming), state: 'ACTIVATING' });
  await createSlice(cluster, 'c', cubes[2], { annotations: idle() });
  await createSlice(cluster, 'd', cubes[3], { finalizers: ['example.com/hold'] });
  await api.remove(CUSTOM.Slice, { name: 'd' });
  await createSlice(cluster, 'e', cubes[4], { state: 'FAILED', message: HOSTILE });
  await createSlice(cluster, 'f', split.partitions['2x2x4'][1], { shape: '2x2x4' });
  const mark = (cube, metadata) => cluster.mergePatch(NODES, { name: cube.nodes[0] }, { metadata });
  await mark(cubes[5], {
    labels: { 'cloud.google.com/gke-tpu-partition-4x4x4-state': 'UNHEALTHY' },
  });
  await mark(cubes[6], {
    labels: { 'slicegate.dev/quarantined': 'true' },
    annotations: { 'slicegate.dev/quarantined-until': '2099-01-01T00:00:00Z' },
  });
});
afterAll(() => cluster?.stop());

describe('slicegate status', () => {
  test('shows the map, the totals, the check, the leader and the Workloads within 80 columns', async () => {
    const { code, stdout, stderr, flat } = await status();
    expect([code, stderr]).toEqual([0, '']);
    expect(stdout).toContain(`Block one-b0  8 cubes\n${MAP}`);
    expect(flat).toContain('# in use + partly used ~ forming o idle - releasing . free X failed');
    expect(flat).toContain(
      'Chips 576: 80 in use, 64 forming, 64 idle, 64 releasing, 112 free, 64 failed, 64 unhealthy, 64 quarantined',
    );
    expect(flat).toContain('Q one-b0-c6: quarantined until 2099-01-01T00:00:00Z');
    expect(flat).toContain(
      'Check slices is Active Leader pod-a WORKLOAD OWNER SHAPE SLICES CHECK WAITED',
    );
    expect(flat).toMatch(
      /forming job\/forming 4x4x4 0\/1 Pending \w+ - 0 of 1 .* training job\/training 4x4x4 1\/1 Ready \w+ 1\/1 1 Slice ready: a $/,
    );
    expect(flat).not.toMatch(/budget|cpus|over|queued/);
    expect(widestLine(stdout)).toBeLessThanOrEqual(80);
    expect(stdout).toContain('a\\u001b[31m');
    expect(stdout).not.toMatch(CONTROL_CHARACTER);
  });

  test('-o json has the documented fields, and keeps hostile text as data', async () => {
    const { json, stdout } = await status(['-A', '-o=json']);
    expect(json).toEqual({
      time: expect.stringMatching(/^\d{4}-.*Z$/),
      namespace: null,
      fleet: {
        blocks: [
          { id: 'one-b0', cubes: expect.any(Array), largestFit: { shape: '4x4x8', chips: 128 } },
          {
            id: 'sub-b0',
            cubes: [{ id: 'sub-b0-c0', state: 'partly-used', slices: ['f'], detail: null }],
            largestFit: { shape: '2x4x4', chips: 32 },
          },
        ],
        chips: {
          total: 576,
          'in-use': 80,
          forming: 64,
          idle: 64,
          releasing: 64,
          failed: 64,
          unhealthy: 64,
          quarantined: 64,
          held: 0,
          unknown: 0,
          free: 112,
        },
        strandedChips: 48,
      },
      admissionChecks: [{ name: CHECK, active: true, message: 'forms Slices' }],
      leader: { state: 'held', instance: 'pod-a', renewedAt: expect.any(String) },
      workloads: [
        expect.objectContaining({ state: 'pending', message: `0 of 1 Slice ready: ${HOSTILE}` }),
        {
          namespace: 'team',
          name: 'queued',
          owner: { kind: 'Job', name: 'queued' },
          state: 'queued',
          shapes: ['4x4x4'],
          slices: { ready: 0, wanted: 1 },
          pods: null,
          repairs: [],
          replicas: [],
          lastEviction: null,
          check: 'Pending',
          waitedSeconds: expect.any(Number),
          message: 'Queued: Full',
        },
        expect.objectContaining({ name: 'training', state: 'running' }),
      ],
      unreadable: [],
    });
    expect(stdout).not.toMatch(CONTROL_CHARACTER);
  });

  test("takes the namespace from -n, or else from the context, and the map is the whole fleet's", async () => {
    const kubeconfig = cluster.writeKubeconfig({ namespace: 'team' });
    const fromContext = await status([`--kubeconfig=${kubeconfig}`, '--context', 'sandbox']);
    expect(fromContext.flat).toMatch(/WAITED queued job\/queued [^/]*\/1 [^/]*$/);
    expect(fromContext.stdout).toContain(MAP);
    expect((await status(['-n', 'empty'], { kubeconfig })).flat).toContain(
      'No Workload in empty waits for Slices or holds any. -A shows all namespaces.',
    );
  });

  test('has colour on a terminal only, and none under NO_COLOR', async () => {
    expect((await status([], { env: terminal() })).stdout).toContain('\x1b[31mX\x1b[0m');
    const plain = await status([], { env: { ...terminal(), NO_COLOR: '1' } });
    expect(plain.stdout).toContain(MAP);
    expect(plain.stdout).not.toMatch(CONTROL_CHARACTER);
  });

  test('works as a kubectl plugin', async () => {
    const { bin } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
    const folder = join(cluster.directory, 'plugins');
    mkdirSync(folder);
    symlinkSync(join(ROOT, bin['kubectl-slicegate']), join(folder, 'kubectl-slicegate'));
    const env = isolatedEnv({
      PATH: `${folder}:${dirname(process.execPath)}`,
      KUBECONFIG: cluster.kubeconfig,
    });
    const kubectl = (...args) => run(join(cluster.programs, 'kubectl'), args, { env });
    expect((await kubectl('slicegate', 'status', '-A')).stdout).toContain('team/queued');
    expect((await kubectl('slicegate', 'explain', 'nothing')).code).toBe(1);
  });

  test.each(['-o yaml', '-n a/b', '--wide', 'extra'])('exits with 2 on %s', async (words) => {
    expect(await status(words.split(' '))).toMatchObject({ code: 2, stdout: '' });
  });

  test.each([[[]], [['--watch']]])(
    '%j with refused credentials fails in one line',
    async (args) => {
      const kubeconfig = cluster.writeKubeconfig({ token: 'expired' });
      const { code, stdout, stderr } = await status(args, { kubeconfig });
      expect([code, stdout]).toEqual([1, '']);
      expect(stderr).toMatch(/^slicegate: the API server refused the credentials.*\n$/);
    },
  );
});

describe('with few rights', () => {
  test('read-only rights show everything', async () => {
    const kubeconfig = await userWho(cluster, ['get', 'list'], ['*']);
    const { code, stdout } = await status([], { kubeconfig });
    expect(code).toBe(0);
    expect(stdout).toContain(MAP);
    expect(stdout).not.toContain('Not read');
  });

  test('without Slices, no cube is called free and no Slice is counted', async () => {
    const kubeconfig = await userWho(cluster, ['list'], ['nodes', 'workloads']);
    const { code, flat } = await status([], { kubeconfig });
    expect(code).toBe(0);
    expect(flat).toContain('You may not list slices.accelerator.gke.io.');
    expect(flat).toContain('8 cubes ? ? ? ? ? ! Q ? Block');
    expect(flat).not.toContain('Fits now');
    expect(flat).toContain('You may not list pods in default.');
    expect(flat).toContain('Leader unknown');
    expect(flat).toContain('training job/training 4x4x4 ?/1 Ready');
  });

  test('without Nodes and Workloads, those parts are null and the rest is shown', async () => {
    const kubeconfig = await userWho(cluster, ['list'], ['admissionchecks', 'slices', 'leases']);
    const { json } = await status(['-o', 'json'], { kubeconfig });
    expect(json).toMatchObject({
      fleet: null,
      workloads: null,
      admissionChecks: [{ name: CHECK }],
      leader: { state: 'held' },
      unreadable: [
        { resource: 'nodes', cause: 'forbidden', message: 'You may not list nodes' },
        { message: 'You may not list workloads.kueue.x-k8s.io in default' },
      ],
    });
  });
});

describe('--watch', () => {
  function watch(args, env) {
    const lines = [];
    const daemon = new Daemon(process.execPath, [BUNDLE, 'status', '--watch', ...args], {
      env: isolatedEnv({ KUBECONFIG: cluster.kubeconfig, ...env }),
      onLine: (line) => lines.push(line),
    });
    cluster.onStop(() => daemon.end());
    const text = () => lines.join('\n');
    const shows = (part) => until(part, () => text().includes(part), { show: text });
    return { daemon, text, shows };
  }

  test('in a pipe, prints a new report for each change, and ends with 0 when interrupted', async () => {
    const { daemon, text, shows } = watch([]);
    await shows(MAP);
    await createSlice(cluster, 'late', cubes[7], { annotations: idle() });
    await shows('# ~ o - X ! Q o');
    await cluster.api.remove(CUSTOM.Slice, { name: 'late' });
    await until('the cube is free again', () => text().split(MAP).length === 3, { show: text });
    expect(await daemon.end('SIGINT')).toEqual({ code: 0, signal: null });
    expect(text().match(/^--- /gm)).toHaveLength(3);
    expect(text()).not.toMatch(CONTROL_CHARACTER);
  });

  test('on a terminal, redraws within the screen and gives the screen back', async () => {
    const { daemon, text, shows } = watch([], terminal({ columns: 80, rows: 10 }));
    await shows('more lines do not fit');
    await daemon.end('SIGINT');
    const [opening, frame] = text().split('\x1b[H');
    expect(opening).toContain('\x1b[?1049h');
    expect(frame.split('\n').length).toBeLessThanOrEqual(10);
    expect(text().endsWith('\x1b[?25h\x1b[?1049l')).toBe(true);
  });

  test('follows by listing for a user who may not watch', async () => {
    const KUBECONFIG = await userWho(cluster, ['get', 'list'], ['*']);
    const { daemon, shows } = watch(['-o', 'json'], { KUBECONFIG });
    await shows('You may not watch nodes, so they are listed every few seconds');
    await setEntry(training, { message: 'a later message' });
    await shows('"message": "a later message"');
    await cluster.kubectl(['delete', 'clusterrolebindings', '-l', 'test=user']);
    await shows('"fleet": null');
    await daemon.end('SIGINT');
  });

  test('says that it is out of date when the server goes away', async () => {
    const { daemon, shows } = watch(['-o', 'json']);
    await shows('"unreadable": []');
    await cluster.killApiServer();
    await shows('What is shown may be out of date');
    expect(await daemon.end('SIGTERM')).toEqual({ code: 0, signal: null });
  });
});
