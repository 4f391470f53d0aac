import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { listAll } from '../../src/kube/api.js';
import { NODES } from '../../src/kube/resources.js';
import { issue } from '../../src/runtime/certificates/issue.js';
import { SECRETS } from '../../src/runtime/certificates/resources.js';
import { SLICES } from '../../src/slice/slice.js';
import { startCluster } from '../support/cluster.js';
import { freePort, startController } from '../support/controller.js';
import { deployedContainer, serviceAccountKubeconfig } from '../support/installation.js';
import { ROOT } from '../support/paths.js';
import { requestTls, secretData } from '../support/tls.js';
import { eventually, until } from '../support/until.js';
import { createCheck, podSet, stamp, submit } from '../support/workloads.js';

// A new image starts from what the first release stored, under that release's roles. Every key,
// name and hash is written out, so that a change of a stored format fails here.

const SECRET = {
  namespace: 'slice-controller-system',
  name: 'slice-controller-webhook-server-cert',
};
const SERVICE_HOST = 'slice-controller-webhook-service.slice-controller-system.svc';
const [OWNED, DRAINING, IDLE] = ['fd121dde61e35dc2', 'db2a6253f4f7e652', '40f7f751cc8c17d8'].map(
  (hash) => `s-4x4x4-${hash}`,
);
const ANNOTATIONS = {
  'slicegate.dev/slices': OWNED,
  'slicegate.dev/update-revision': 'b681ca83d65431b1',
  'slicegate.dev/current-revision': 'b681ca83d65431b1',
};
const TPU_TAINT = { key: 'google.com/tpu', value: 'present', effect: 'NoSchedule' };
const QUARANTINE_TAINT = { key: 'slicegate.dev/quarantined', effect: 'NoSchedule' };

let cluster, api, gke, cubes, running, finished, certificate, controller, webhooks, stored;

const newWorkload = (name, metadata) =>
  submit(api, { name, metadata, podSets: [podSet({ shape: '4x4x4', tpus: 64 })] });
const taintsOf = async (cube) => (await api.get(NODES, { name: cube.nodes[0] })).spec.taints;
const slice = (name) => api.get(SLICES, { name });

const ownerMarks = ({ name, uid }, hosts, more) => ({
  labels: {
    'kueue.gke.io/tpu-slice-used-by-namespace': 'default',
    'kueue.gke.io/tpu-slice-used-by-workload': name,
  },
  annotations: {
    'accelerator.gke.io/owner-workload-namespace': 'default',
    'accelerator.gke.io/owner-workload-name': name,
    'accelerator.gke.io/owner-podset-name': 'main',
    'slicegate.dev/owner-workload-uid': uid,
    'slicegate.dev/owner-hosts': hosts,
    ...more,
  },
});

async function admitted(name, cube, annotations) {
  const workload = await newWorkload(name, {
    annotations,
    finalizers: ['accelerator.gke.io/slice'],
  });
  await workload.reserve(cube.nodes);
  const nodeSelector = { 'cloud.google.com/gke-tpu-topology': '4x4x4' };
  const entry = { state: 'Ready', podSetUpdates: [{ name: 'main', nodeSelector }] };
  await workload.editStatus(({ status }) => Object.assign(status.admissionChecks[0], entry));
  await workload.admit();
  await workload.startPod(cube.nodes[0]);
  return workload;
}

function quarantine(cube, end) {
  return cluster.mergePatch(
    NODES,
    { name: cube.nodes[0] },
    {
      metadata: {
        labels: { 'slicegate.dev/quarantined': 'true' },
        annotations: { 'slicegate.dev/quarantined-until': end },
      },
      spec: { taints: [TPU_TAINT, QUARANTINE_TAINT] },
    },
  );
}

beforeAll(async () => {
  ({ api } = cluster = await startCluster());
  await cluster.kubectl(['apply', '-f', join(ROOT, 'test/support/released/roles.yaml')]);
  ({ cubes } = await cluster.addFleet({ cubes: 10, wholeCubeNodes: true }));
  await cluster.addFleet({ prefix: 'spare', cubes: 30, wholeCubeNodes: true });
  await createCheck(api);
  gke = await cluster.startGke();
  // A certificate expires, so it alone cannot be written out.
  certificate = await issue([SERVICE_HOST], Date.now());
  await api.create(SECRETS, { metadata: SECRET, data: secretData(certificate) });

  running = await admitted('running', cubes[0], ANNOTATIONS);
  finished = await admitted('finished', cubes[1], {});
  await finished.finish();
  const now = new Date().toISOString();
  const marks = [
    { name: OWNED, ...ownerMarks(running, '8f5b3ce572cbebb1') },
    {
      name: DRAINING,
      ...ownerMarks(finished, 'a44b51dfec80549f', { 'slicegate.dev/draining-since': now }),
    },
    { name: IDLE, annotations: { 'slicegate.dev/idle-since': now } },
  ];
  for (const [at, metadata] of marks.entries()) {
    const spec = { type: 'tpu7x', topology: '4x4x4', partitionIds: [`tpu-b0-c${at}`] };
    await api.create(SLICES, { metadata, spec });
  }
  stored = await until('GKE has formed them', async () => {
    const slices = await Promise.all([OWNED, DRAINING, IDLE].map(slice));
    return slices.every(({ status }) => status.conditions.length === 2) && slices;
  });
  await quarantine(cubes[3], stamp(Date.now() + 3_600_000));
  await quarantine(cubes[4], '2020-01-01T00:00:00Z');

  webhooks = `127.0.0.1:${await freePort()}`;
  const flags = deployedContainer().args.filter((arg) => !arg.includes('-bind-address'));
  controller = await startController(
    cluster,
    [...flags, `--webhook-bind-address=${webhooks}`, '--quarantine-after=2'],
    { kubeconfig: await serviceAccountKubeconfig(cluster) },
  );
});
afterAll(() => cluster?.stop());

test("it serves the Secret's certificate, and says which permissions it lacks", async () => {
  const trusting = { ca: certificate.authority.cert, servername: SERVICE_HOST };
  expect((await requestTls(`https://${webhooks}/mutate-batch-v1-job`, trusting)).code).toBe(405);
  expect((await api.get(SECRETS, SECRET)).data).toEqual(secretData(certificate));
  expect(controller.logs.flatMap(({ missing = [] }) => missing)).toContain(
    'update configmaps slicegate-failure-history in slice-controller-system',
  );
});

test('a quarantine goes on until its stored end', async () => {
  await eventually(async () => expect(await taintsOf(cubes[4])).toEqual([TPU_TAINT]));
  expect(await taintsOf(cubes[3])).toEqual([TPU_TAINT, QUARANTINE_TAINT]);
});

test('an idle Slice is claimed, and a draining one waits for its pod', async () => {
  const next = await (await newWorkload('next')).run(cubes[2].nodes);
  expect((await next.slices()).map(({ metadata }) => metadata.uid)).toEqual([
    stored[2].metadata.uid,
  ]);
  expect(await slice(DRAINING)).toEqual(stored[1]);
  await finished.endPods();
  await finished.untilReleased();
});

test('with no right to store a history, it still counts, probes and quarantines', async () => {
  const [good, bad] = cubes.slice(5, 7);
  gke.failForming(bad.id, { message: 'an internal error' });
  const podSets = [podSet({ shape: '4x4x8', count: 2, tpus: 64 })];
  const unlucky = await submit(api, { name: 'unlucky', podSets });
  for (let time = 0; time < 2; time++) {
    await unlucky.reserve([...good.nodes, ...bad.nodes]).then(() => unlucky.until('Retry'));
    await unlucky.requeue().then(() => unlucky.untilReleased());
  }
  await eventually(async () => {
    const nodes = await listAll(api, NODES, { labelSelector: 'slicegate.dev/quarantined' });
    expect(
      nodes.map(({ metadata }) => [metadata.name, metadata.labels['slicegate.dev/quarantined']]),
    ).toEqual([
      [cubes[3].nodes[0], 'true'],
      [bad.nodes[0], 'true'],
    ]);
  });
  expect(
    controller.logs.filter(({ message }) => /cannot store the failure history/.test(message)),
  ).toHaveLength(1);
});

test('the running job keeps its Slice and its marks throughout, and is released at its end', async () => {
  expect(await slice(OWNED)).toEqual(stored[0]);
  expect(await running.annotations()).toEqual(ANNOTATIONS);
  expect((await running.check()).state).toBe('Ready');
  await running.finish();
  await running.endPods();
  await running.untilReleased();
});
