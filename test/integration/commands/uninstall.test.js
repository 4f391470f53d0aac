import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { NAMESPACE } from '../../../src/config/installation.js';
import { listAll } from '../../../src/kube/api.js';
import { NODES } from '../../../src/kube/resources.js';
import { CUSTOM } from '../../../src/sandbox/kinds.js';
import { startCluster } from '../../support/cluster.js';
import { startController } from '../../support/controller.js';
import {
  clockAhead,
  createSlice,
  idle,
  ownedBy,
  setDeployment,
  setLease,
  setReadyReplicas,
  slicegate,
  terminal,
  userWho,
} from '../../support/operator.js';
import { until } from '../../support/until.js';
import { CHECK, createCheck, podSet, submit } from '../../support/workloads.js';

const QUARANTINED = 'slicegate.dev/quarantined';
const OTHERS = { finalizers: ['example.com/keep'], annotations: { 'example.com/note': 'keep' } };
let cluster, api, controller, cubes, running, draining, failed, before;

const uninstall = (args, options) => slicegate(cluster, ['uninstall', ...args], options);
const nodeOf = (cube) => api.get(NODES, { name: cube.nodes[0] });
const cubesWithSlices = async () =>
  (await listAll(api, CUSTOM.Slice))
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .map(({ spec }) => cubes.findIndex(({ id }) => id === spec.partitionIds[0]))
    .sort();
const versions = async () =>
  (
    await Promise.all(
      [CUSTOM.Workload, CUSTOM.AdmissionCheck, CUSTOM.Slice, NODES].map((kind) =>
        listAll(api, kind),
      ),
    )
  )
    .flat()
    .map(({ metadata }) => `${metadata.name}@${metadata.resourceVersion}`);

/**
 * The real controller leaves: on cube 0 a running job, on 1 an idle Slice, on 2 a finished job's
 * last pod, and on 3 a quarantine.
 */
beforeAll(async () => {
  cluster = await startCluster();
  ({ api } = cluster);
  await cluster.addNamespace(NAMESPACE);
  await createCheck(api);
  await createCheck(api, 'budget', 'example.com/budget');
  ({ cubes } = await cluster.addFleet({ cubes: 9, wholeCubeNodes: true }));
  const gke = await cluster.startGke({ labelNodes: false });
  controller = await startController(cluster, [
    '--leader-elect',
    '--reuse-slices',
    '--quarantine-after=1',
  ]);
  const job = (name, metadata) =>
    submit(api, { name, metadata, podSets: [podSet({ shape: '4x4x4', tpus: 64 })] });
  const marked = (mark) =>
    until(mark, async () => JSON.stringify(await listAll(api, CUSTOM.Slice)).includes(mark));

  running = await (await job('running', OTHERS)).run(cubes[0].nodes);
  await (await (await job('over')).run(cubes[1].nodes)).finish();
  await marked('KueueAcInUse');
  draining = await (await job('draining')).run(cubes[2].nodes);
  await draining.startPod(cubes[2].nodes[0]);
  await draining.finish();
  await marked('draining-since');
  gke.failForming(cubes[3].id);
  failed = await job('failed');
  await failed.reserve(cubes[3].nodes);
  await failed.until('Retry');
  await failed.untilSlices(0);
  await gke.stop();
});
afterAll(() => cluster?.stop());

describe('while a controller runs', () => {
  test.each([
    ['holds the Lease', {}],
    ["holds the Lease, which this machine's clock calls stale", clockAhead(600_000)],
  ])('it refuses: the controller %s', async (_, env) => {
    const { code, stdout, stderr } = await uninstall(['--yes'], { env });
    expect([code, stdout]).toEqual([1, '']);
    expect(stderr).toMatch(/^slicegate: nothing was changed: the controller \S+ holds the Lease/);
    expect(await running.hasFinalizer()).toBe(true);
  });

  test('--dry-run shows the plan, and the refusal', async () => {
    expect(await uninstall(['--dry-run'])).toMatchObject({
      code: 1,
      flat: expect.stringContaining('Set Active=False on 1 AdmissionCheck: slices'),
      stderr: expect.stringContaining('holds the Lease'),
    });
  });
});

describe('once it has stopped', () => {
  /** Adds: on cube 4 a hand-made Slice, on 5 an orphan, and on 6 an idle one under a stranger's pod, and on 8 a hold. */
  beforeAll(async () => {
    await controller.stop();
    await createSlice(cluster, 'by-hand', cubes[4]);
    const gone = { namespace: 'default', name: 'gone', uid: 'u' };
    await createSlice(cluster, 'orphan', cubes[5], { annotations: ownedBy(gone) });
    await createSlice(cluster, 'borrowed', cubes[6], { annotations: idle() });
    await failed.startPod(cubes[6].nodes[0], { labels: {} });
    const taints = [{ key: QUARANTINED, effect: 'NoSchedule' }];
    await cluster.mergePatch(NODES, { name: cubes[7].nodes[0] }, { spec: { taints } });
    await slicegate(cluster, ['cubes', 'hold', cubes[8].id]);
    await failed.edit(({ metadata, spec }) => {
      spec.priority = 8;
      metadata.annotations = {
        'slicegate.dev/original-priority': '7',
        'slicegate.dev/replicas': '{}',
        'slicegate.dev/contested-at': '2026-01-01T00:00:00Z',
      };
    });
    before = await versions();
  });

  test('it refuses for a Lease in another namespace, and for a standby that would take over', async () => {
    await setLease(cluster, { namespace: 'default', holder: 'laptop_1' });
    expect((await uninstall(['--yes'])).stderr).toContain('the controller laptop holds the Lease');
    await setLease(cluster, { namespace: 'default', holder: '' });

    await setDeployment(cluster, ['--leader-elect']);
    await setReadyReplicas(cluster, 1);
    expect((await uninstall(['--yes'])).stderr).toMatch(
      /1 ready pod.*kubectl scale .* --replicas=0/,
    );
    await setReadyReplicas(cluster, 0);
    expect(await versions()).toEqual(before);
  });

  test.each([
    ['pods', ['leases'], 'cannot tell what is in use'],
    ['leases', ['pods'], 'cannot tell whether a controller runs'],
  ])('it refuses when it may not read %s', async (hidden, others, message) => {
    const kinds = ['workloads', 'admissionchecks', 'slices', 'nodes', ...others];
    const kubeconfig = await userWho(cluster, ['*'], kinds);
    const { code, stderr } = await uninstall(['--yes'], { kubeconfig });
    expect(code).toBe(1);
    expect(stderr).toMatch(new RegExp(`${message}.* ${hidden}`));
    expect(await versions()).toEqual(before);
  });

  test('--dry-run lists every step and every Slice that stays, and changes nothing', async () => {
    const { code, json } = await uninstall(['--dry-run', '--yes', '-o', 'json']);
    const step = (action, name) => ({ action, name, result: 'planned', error: null });
    const slice = expect.stringMatching(/^s-4x4x4-/);
    expect(code).toBe(0);
    expect(json).toEqual({
      dryRun: true,
      steps: [
        step('deactivate-check', CHECK),
        step('lift-quarantine', cubes[3].nodes[0]),
        step('lift-quarantine', cubes[7].nodes[0]),
        step('release-hold', cubes[8].nodes[0]),
        step('delete-slice', 'orphan'),
        step('delete-slice', slice),
        ...['draining', 'failed', 'over', 'running'].map((name) =>
          step('unmark-workload', `default/${name}`),
        ),
        step('delete-history', `${NAMESPACE}/slicegate-failure-history`),
      ],
      keptSlices: expect.arrayContaining([
        { name: 'borrowed', reason: 'its nodes run 1 TPU pod' },
        { name: slice, reason: 'its nodes run 1 TPU pod' },
        { name: slice, reason: 'Workload default/running uses it' },
      ]),
    });
    expect(await versions()).toEqual(before);
  });

  test('with no terminal it asks for --yes, and takes no answer from a pipe', async () => {
    expect(await uninstall([], { input: 'y\n' })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('Pass --yes'),
    });
    expect(await versions()).toEqual(before);
  });

  test.each(['n\n', '\n', ''])('on a terminal, the answer %j changes nothing', async (input) => {
    const { code, flat } = await uninstall([], { input, env: terminal() });
    expect(code).toBe(0);
    expect(flat).toMatch(/Delete 2 unused Slices:.* orphan .*\[y\/N\].*Nothing was changed/);
    expect(await versions()).toEqual(before);
  });

  test('a step that is refused stops no other, and gives exit code 1', async () => {
    const kinds = ['workloads', 'admissionchecks', 'slices', 'nodes', 'pods', 'leases'];
    const kubeconfig = await userWho(cluster, ['get', 'list', 'delete'], kinds);
    const { code, flat } = await uninstall(['--yes'], { kubeconfig });
    expect(code).toBe(1);
    expect(flat).toMatch(
      /^Deleted 2 unused Slices\..* 8 steps failed: Set Active=False on slices: .*forbidden/,
    );
    expect(await cubesWithSlices()).toEqual([0, 2, 4, 6]);
  });

  test("a yes takes our marks off past a dead leader's Lease, and keeps all else", async () => {
    await setLease(cluster, { renewedAt: Date.now() - 60_000, seconds: 15 });
    const { status } = await running.get();
    const slices = await listAll(api, CUSTOM.Slice);
    const { code, flat } = await uninstall([], {
      input: 'y\n',
      env: { ...terminal(), NO_COLOR: '1' },
    });
    await setLease(cluster, { holder: '' });
    expect(code).toBe(0);
    expect(flat).toContain(
      'Took the finalizer and annotations off 4 Workloads. Deleted the failure history in 1 ConfigMap. Kept 3 Slices in use',
    );

    const marks = (await listAll(api, CUSTOM.Workload)).flatMap(({ metadata }) => [
      ...(metadata.finalizers ?? []),
      ...Object.keys(metadata.annotations ?? {}),
    ]);
    expect(marks).toEqual(['example.com/keep', 'example.com/note']);
    expect((await failed.get()).spec.priority).toBe(7);
    expect((await running.get()).status).toEqual(status);
    expect(await listAll(api, CUSTOM.Slice)).toEqual(slices);

    for (const cube of [cubes[3], cubes[7], cubes[8]]) {
      const { metadata, spec } = await nodeOf(cube);
      expect(JSON.stringify([metadata.labels, metadata.annotations, spec])).not.toMatch(
        /slicegate.dev\/(quarantined|held)/,
      );
    }
    expect((await nodeOf(cubes[3])).spec.taints.map(({ key }) => key)).toContain('google.com/tpu');
    expect(await cluster.kubectl(['get', 'configmaps', '-n', NAMESPACE, '-o=name'])).toBe('');
    const statusOf = async (name) => (await api.get(CUSTOM.AdmissionCheck, { name })).status;
    expect((await statusOf(CHECK)).conditions).toMatchObject([
      { type: 'Active', status: 'False', reason: 'Uninstalled' },
    ]);
    expect(await statusOf('budget')).toBeUndefined();
  });

  test('a second run has nothing to ask or to write', async () => {
    const settled = await versions();
    expect(await uninstall([])).toMatchObject({
      code: 0,
      flat: expect.stringMatching(/^There is nothing to take back\. Keep 3 Slices/),
    });
    expect(await versions()).toEqual(settled);
  });

  test('after the jobs have ended, it deletes their Slices and a probe, and never a hand-made one', async () => {
    await Promise.all([running.finish(), draining.endPods(), failed.endPods()]);
    await createSlice(cluster, 'probe', cubes[8], { labels: { 'slicegate.dev/probe': 'true' } });
    expect((await uninstall(['-y'])).flat).toContain('Deleted 4 unused Slices.');
    expect(await cubesWithSlices()).toEqual([4]);
  });
});
