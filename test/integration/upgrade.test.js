import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import * as installed from '../../src/config/installation.js';
import { parseRunArguments } from '../../src/config/options.js';
import { permissionsFor } from '../../src/manager/permissions.js';
import { missingPermissions } from '../../src/kube/access.js';
import { listAll } from '../../src/kube/api.js';
import { NODES } from '../../src/kube/resources.js';
import { issue } from '../../src/runtime/certificates/issue.js';
import { SECRETS, WEBHOOK_CONFIGURATIONS } from '../../src/runtime/certificates/resources.js';
import { leaseHolder, LEASES, microTime } from '../../src/runtime/lease.js';
import { JOBS } from '../../src/sandbox/kinds.js';
import { scratchDirectory } from '../../src/sandbox/scratch-directory.js';
import { SLICES } from '../../src/slice/slice.js';
import { startCluster } from '../support/cluster.js';
import { freePort, startController } from '../support/controller.js';
import { GOOGLE_SELECTOR, googleInstall, GUIDE_ARGUMENTS } from '../support/google-install.js';
import {
  DEPLOY,
  deployedContainer,
  deployFile,
  objectsIn,
  SERVICE_ACCOUNT,
  serviceAccountKubeconfig,
} from '../support/installation.js';
import { job } from '../support/job-manifests.js';
import { samplesIn } from '../support/monitoring.js';
import { requestTls, secretData } from '../support/tls.js';
import { eventually, until } from '../support/until.js';
import { CONTROLLER, createCheck, podSet, submit } from '../support/workloads.js';

// One upgrade, in order: from what Google's controller leaves to a whole life cycle under ours.

const namespace = installed.NAMESPACE;
const SECRET = { namespace, name: installed.CERTIFICATE_SECRET_NAME };
const LEASE = { namespace, name: installed.LEASE_NAME };
const WEBHOOKS = { name: installed.WEBHOOK_CONFIGURATION_NAME };
const SERVICE_HOST = `${installed.WEBHOOK_SERVICE_NAME}.${namespace}.svc`;
const GOOGLE_POD = 'slice-controller-controller-manager-abcde_1234';

let audit;
let cluster;
let api;
let gke;
let cubes;
let theirs;
let running;
let forming;
let slicesBefore;
let controller;
let ports;

beforeAll(async () => {
  audit = await scratchDirectory();
  const rules = [{ level: 'Metadata', users: [SERVICE_ACCOUNT.user] }];
  const policy = join(audit.path, 'policy.json');
  writeFileSync(policy, JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules }));
  const apiServerArgs = [
    `--audit-policy-file=${policy}`,
    `--audit-log-path=${join(audit.path, 'log')}`,
  ];
  ({ api } = cluster = await startCluster({ apiServerArgs }));
  ({ cubes } = await cluster.addFleet({ cubes: 6, wholeCubeNodes: true }));
  await createCheck(api);
  gke = await cluster.startGke();
  ports = { webhooks: await freePort(), metrics: await freePort() };

  await cluster.kubectl(['apply', '-f', '-'], { input: googleInstall() });
  await certifyAsGoogle();
  const spec = { holderIdentity: GOOGLE_POD, leaseDurationSeconds: 3000 };
  await api.create(LEASES, {
    metadata: LEASE,
    spec: { ...spec, renewTime: microTime(Date.now()) },
  });
  running = await reserveAsGoogle('running', [cubes[0], cubes[1]]);
  await admitAsGoogle(running);
  forming = { finish: gke.holdForming(cubes[2].id) };
  forming.workload = await reserveAsGoogle('forming', [cubes[2]]);
  slicesBefore = await sliceUids();
});
afterAll(async () => {
  await cluster?.stop();
  await audit?.remove();
});

const newWorkload = (name, count = 1, metadata = {}) =>
  submit(api, { name, metadata, podSets: [podSet({ shape: '4x4x4', count, tpus: 64 })] });

async function certifyAsGoogle() {
  theirs = await issue([SERVICE_HOST], Date.now());
  await cluster.mergePatch(SECRETS, SECRET, { data: secretData(theirs) });
  const value = btoa(theirs.authority.cert);
  const trust = (at) => ({ op: 'add', path: `/webhooks/${at}/clientConfig/caBundle`, value });
  await api.patch(WEBHOOK_CONFIGURATIONS, WEBHOOKS, [trust(0), trust(1)]);
}

/** Its Slices have its own names, and neither labels nor the owner's UID. */
async function reserveAsGoogle(name, placement) {
  const workload = await newWorkload(name, placement.length, { finalizers: [CONTROLLER] });
  await workload.reserve(placement.flatMap(({ nodes }) => nodes));
  const annotations = {
    'accelerator.gke.io/owner-workload-namespace': 'default',
    'accelerator.gke.io/owner-workload-name': name,
    'accelerator.gke.io/owner-podset-name': 'main',
  };
  for (const [index, { id }] of placement.entries()) {
    await api.create(SLICES, {
      metadata: { name: `default-${name}-main-${index}`, annotations },
      spec: { type: 'tpu7x', topology: '4x4x4', partitionIds: [id] },
    });
  }
  return workload;
}

async function admitAsGoogle(workload) {
  await until('its Slices are active', async () =>
    (await workload.slices()).every(({ status }) => status.conditions[0].reason === 'ACTIVE'),
  );
  const nodeSelector = { 'cloud.google.com/gke-tpu-topology': '4x4x4' };
  await workload.editStatus(({ status }) =>
    Object.assign(status.admissionChecks[0], {
      state: 'Ready',
      message: 'Slices are in states: 2 ACTIVE',
      podSetUpdates: [{ name: 'main', nodeSelector }],
    }),
  );
  await workload.admit();
  await workload.startPod(cubes[0].nodes[0]);
}

async function sliceUids() {
  const live = (await listAll(api, SLICES)).filter(({ metadata }) => !metadata.deletionTimestamp);
  return Object.fromEntries(live.map(({ metadata }) => [metadata.name, metadata.uid]));
}

/** What the ServiceAccount has asked of the API server, by the server's own record. */
function requests() {
  const lines = readFileSync(join(audit.path, 'log'), 'utf8').split('\n').slice(0, -1);
  return lines
    .map((line) => JSON.parse(line))
    .filter(({ responseStatus }) => responseStatus)
    .map(({ verb, objectRef = {}, responseStatus: { code } }) => ({
      what: `${verb} ${[objectRef.resource, objectRef.subresource].filter(Boolean).join('/')}`,
      code,
    }));
}

const deployments = async () =>
  JSON.parse(await cluster.kubectl(['get', 'deployments', '-n', namespace, '-o=json'])).items;

const bundles = async () =>
  (await api.get(WEBHOOK_CONFIGURATIONS, WEBHOOKS)).webhooks.map(({ clientConfig }) =>
    atob(clientConfig.caBundle ?? ''),
  );

test("Google's roles are enough to start with its arguments, so the image alone can be swapped", () =>
  eventually(async () => {
    const { required } = permissionsFor(parseRunArguments(GUIDE_ARGUMENTS), namespace);
    expect(await missingPermissions(api, required, SERVICE_ACCOUNT)).toEqual([]);
  }));

test("deploy/ applies over Google's objects, and keeps their certificate", async () => {
  const [before] = await deployments();
  await cluster.kubectl(['apply', '-k', DEPLOY]);

  const [after, ...others] = await deployments();
  expect(others).toEqual([]);
  expect(after.metadata.uid).toBe(before.metadata.uid);
  expect(after.spec.selector.matchLabels).toEqual(GOOGLE_SELECTOR);
  const { containers, volumes } = after.spec.template.spec;
  const { command, args, resources } = deployedContainer();
  expect(containers).toEqual([expect.objectContaining({ command, args, resources })]);
  expect([volumes, containers[0].volumeMounts]).toEqual([undefined, undefined]);

  expect((await api.get(SECRETS, SECRET)).data).toEqual(secretData(theirs));
  expect((await bundles()).filter((bundle) => bundle === theirs.authority.cert)).toHaveLength(2);
  const { webhooks } = await api.get(WEBHOOK_CONFIGURATIONS, WEBHOOKS);
  expect(webhooks.filter(({ matchConditions }) => !matchConditions)).toEqual([]);
  await eventually(() =>
    expect(
      cluster.kubectl(['auth', 'can-i', 'patch', 'jobs', `--as=${SERVICE_ACCOUNT.user}`]),
    ).rejects.toThrow(),
  );
});

test("an upgrade can be called off by applying Google's manifest again", async () => {
  await cluster.kubectl(['apply', '-f', '-'], { input: googleInstall() });
  const [{ spec }] = await deployments();
  const [container] = spec.template.spec.containers;
  expect([spec.replicas, container.args]).toEqual([1, GUIDE_ARGUMENTS]);
  expect(container.volumeMounts).toHaveLength(1);
  expect([container.securityContext, container.startupProbe]).toEqual([undefined, undefined]);
  expect(await bundles()).toEqual([theirs.authority.cert, theirs.authority.cert]);
  await cluster.kubectl(['apply', '-k', DEPLOY]);
});

test("while Google's pod leads, ours is ready, serves its certificate and writes no verdict", async () => {
  const flags = [
    ...deployedContainer().args.filter((arg) => !arg.includes('-bind-address')),
    `--webhook-bind-address=127.0.0.1:${ports.webhooks}`,
    `--metrics-bind-address=127.0.0.1:${ports.metrics}`,
    '--quarantine-after=1',
  ];
  const kubeconfig = await serviceAccountKubeconfig(cluster);
  controller = await startController(cluster, flags, { kubeconfig });

  const trusting = { ca: theirs.authority.cert, servername: SERVICE_HOST };
  const hook = await requestTls(
    `https://127.0.0.1:${ports.webhooks}/mutate-batch-v1-job`,
    trusting,
  );
  expect(hook.code).toBe(405);
  const [{ webhooks }] = objectsIn(deployFile('webhooks.yaml'));
  expect(await bundles()).toEqual(webhooks.map(() => theirs.authority.cert));
  expect((await api.get(SECRETS, SECRET)).data).toEqual(secretData(theirs));

  const { body } = await requestTls(`https://127.0.0.1:${ports.metrics}/metrics`, {
    ...trusting,
    token: cluster.adminToken,
  });
  expect(samplesIn(body)).toMatchObject({ slicegate_leader: 0, slicegate_waiting_chips: 0 });
  expect((await api.get(LEASES, LEASE)).spec.holderIdentity).toBe(GOOGLE_POD);
  const writes = requests().filter(({ what }) => !/^(get|list|watch) |reviews$/.test(what));
  expect(writes).toEqual([{ what: 'update mutatingwebhookconfigurations', code: 200 }]);
});

test('once its Lease runs out, its Workloads and Slices are adopted as they are', async () => {
  const checkBefore = await running.check();
  // Google's controller does not release the Lease when it stops.
  await cluster.mergePatch(LEASES, LEASE, { spec: { leaseDurationSeconds: 1 } });
  await until('both Workloads are reported on', async () => {
    const [ran, formed] = [await running.annotations(), await forming.workload.annotations()];
    return ran['slicegate.dev/current-revision'] && formed['slicegate.dev/update-revision'];
  });
  expect(leaseHolder(await api.get(LEASES, LEASE), Date.now()).identity).toMatch(/_slicegate-/);
  forming.finish();
  await forming.workload.until('Ready');

  expect(await sliceUids()).toEqual(slicesBefore);
  const { state, lastTransitionTime, podSetUpdates } = checkBefore;
  expect(await running.check()).toMatchObject({ state, lastTransitionTime, podSetUpdates });
  expect(await running.condition()).toBeUndefined();
  expect((await running.annotations())['slicegate.dev/slices']).toBe(
    'default-running-main-0,default-running-main-1',
  );
});

test("a whole life cycle needs nothing but the ServiceAccount's token", async () => {
  // There are no pods behind the Service, so the webhooks are called on loopback.
  const { webhooks } = await api.get(WEBHOOK_CONFIGURATIONS, WEBHOOKS);
  for (const { clientConfig } of webhooks) {
    clientConfig.url = `https://127.0.0.1:${ports.webhooks}${clientConfig.service.path}`;
    delete clientConfig.service;
  }
  await cluster.mergePatch(WEBHOOK_CONFIGURATIONS, WEBHOOKS, { webhooks });
  await until('the certificate covers loopback', async () =>
    requestTls(`https://127.0.0.1:${ports.webhooks}/`, { ca: (await bundles())[0] }),
  );
  const manifest = job();
  manifest.metadata = { ...manifest.metadata, namespace: 'default', name: 'train' };
  const created = await until('a Job is created', () => api.create(JOBS, manifest));
  expect(created.spec.template.metadata.annotations['kueue.x-k8s.io/podset-slice-size']).toBe('16');

  await running.finish();
  await running.endPods();
  await running.untilReleased();
  const next = await newWorkload('next');
  gke.failForming(cubes[3].id);
  await next.reserve(cubes[3].nodes);
  await next.until('Retry');
  const badNode = () => api.get(NODES, { name: cubes[3].nodes[0] });
  expect((await badNode()).spec.taints.map(({ key }) => key)).toContain(
    'slicegate.dev/quarantined',
  );

  await next.requeue();
  await next.run(cubes[0].nodes);
  expect(Object.values(await sliceUids())).toContain(slicesBefore['default-running-main-0']);
  await cluster.kubectl(['taint', 'node', cubes[3].nodes[0], 'slicegate.dev/quarantined-']);
  await eventually(async () =>
    expect((await badNode()).metadata.labels['slicegate.dev/quarantined']).toBeUndefined(),
  );
  await next.remove();
  await until('the Workload is gone', async () => !(await next.get()));
  expect(await controller.stop()).toEqual({ code: 0, signal: null });

  expect(requests().filter(({ code }) => code === 401 || code === 403)).toEqual([]);
  expect(requests().map(({ what }) => what)).toEqual(
    expect.arrayContaining([
      ...['patch admissionchecks/status', 'patch workloads', 'patch workloads/status'],
      ...['create slices', 'patch slices', 'patch slices/status', 'delete slices'],
      ...['patch nodes', 'create events', 'update leases', 'update secrets', 'create tokenreviews'],
    ]),
  );
});
