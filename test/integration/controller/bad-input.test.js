import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { NODES } from '../../../src/kube/resources.js';
import { CUSTOM } from '../../../src/sandbox/kinds.js';
import { startCluster } from '../../support/cluster.js';
import { startController } from '../../support/controller.js';
import { eventually } from '../../support/until.js';
import { googleMarks } from '../../support/scene.js';
import {
  CHECK,
  CONTROLLER,
  createCheck,
  pendingEntry,
  podSet,
  submit,
} from '../../support/workloads.js';

let cluster, controller;

// The sandbox's own CRDs let through what the published ones would refuse.
beforeAll(async () => {
  cluster = await startCluster({ crds: ['Workload', 'AdmissionCheck'], crdDir: '' });
  await createCheck(cluster.api);
  controller = await startController(cluster);
});
afterAll(() => cluster?.stop());

const active = async () =>
  (await cluster.api.get(CUSTOM.AdmissionCheck, { name: CHECK })).status.conditions[0];
const cubePods = podSet({ shape: '4x4x4', tpus: 64 });

test('the check is inactive, with the cause, exactly while the Slice API is not served', async () => {
  const inactive = {
    type: 'Active',
    status: 'False',
    message: expect.stringMatching(/does not serve Slices.*--enable-slice-controller/),
  };
  await eventually(async () => expect(await active()).toMatchObject(inactive));
  await cluster.installCrds(['Slice']);
  await eventually(async () => expect(await active()).toMatchObject({ status: 'True' }));
  await cluster.deleteCrd('Slice');
  await eventually(async () => expect(await active()).toMatchObject(inactive));
  await cluster.installCrds(['Slice']);
  await eventually(async () => expect(await active()).toMatchObject({ status: 'True' }));
});

test('with no Slice API, an ended Workload is let go and a running one is not evicted', async () => {
  const metadata = { finalizers: [CONTROLLER] };
  const [early, late, running] = await Promise.all(
    ['early', 'late', 'running'].map((name) =>
      submit(cluster.api, { name, podSets: [cubePods], metadata, checks: [] }),
    ),
  );
  await controller.kill();
  await cluster.deleteCrd('Slice');
  await running.reserve(['node']);
  const ready = await running.editStatus(
    ({ status }) => (status.admissionChecks = [{ ...pendingEntry(CHECK), state: 'Ready' }]),
  );
  await early
    .edit((workload) => Object.assign(workload.metadata, metadata))
    .then(() => early.remove());
  await late
    .reserve(['node'])
    .then(() => late.edit((workload) => Object.assign(workload.metadata, metadata)));
  controller = await startController(cluster);
  await eventually(async () => expect(await early.get()).toBeUndefined());
  await late.remove();
  await eventually(async () => expect(await late.get()).toBeUndefined());
  expect((await running.get()).status).toEqual(ready.status);
  await cluster.installCrds(['Slice']);
});

test('each malformed object yields a message on its Workload, and disturbs no other', async () => {
  const { api } = cluster;
  await cluster.startGke({
    labelNodes: false,
    enforceRules: false,
    manages: ({ metadata }) => metadata.name.startsWith('s-'),
  });
  const { cubes } = await cluster.addFleet({ cubes: 4, wholeCubeNodes: true });
  const reserved = async (name, set, hosts) => {
    const job = await submit(api, { name, podSets: [set] });
    await job.reserve(hosts);
    return job;
  };

  const containers = await reserved(
    'containers',
    { ...cubePods, template: { spec: { containers: 'none' } } },
    cubes[0].nodes,
  );
  await containers.until(
    'Pending',
    /malformed: spec\.podSets\[0\]\.template\.spec\.containers is not of type array/,
  );
  const quantity = await reserved(
    'quantity',
    podSet({ shape: '4x4x4', tpus: 'many' }),
    cubes[0].nodes,
  );
  await quantity.until('Rejected', /google.com\/tpu must be a whole number/);
  const chunk = await reserved('chunk', cubePods, {
    main: {
      topologyAssignment: { levels: ['kubernetes.io/hostname'], slices: [{ domainCount: 2e9 }] },
    },
  });
  await chunk.until('Pending', /lists more than 650000 hosts/);
  const hostname = await reserved('hostname', cubePods, ['a),b in (c']);
  await hostname.until('Retry', /Node a\),b in \(c is gone/);

  await cluster.mergePatch(
    NODES,
    { name: cubes[1].nodes[0] },
    { metadata: { labels: { 'cloud.google.com/gke-tpu-partition-4x4x4-id': '' } } },
  );
  await (await reserved('node', cubePods, cubes[1].nodes)).until('Retry', /lacks the label/);

  const spec = { type: 'v6e', topology: 'nonsense', partitionIds: [cubes[2].id] };
  await api.create(CUSTOM.Slice, {
    metadata: { name: 'odd', ...googleMarks({ namespace: '../x', name: '?' }) },
    spec,
  });
  await api.create(CUSTOM.Slice, { metadata: { name: 'bare' } });
  await (
    await reserved('blocked', cubePods, cubes[2].nodes)
  ).until('Pending', /Slice odd \(not made by a slice controller/);
  await api.create(CUSTOM.Workload, { metadata: { name: 'empty', namespace: 'default' } });

  await (await reserved('sound', cubePods, cubes[3].nodes)).until('Ready');
  expect(controller.logs.filter(({ level }) => level === 'error')).toEqual([]);
});
