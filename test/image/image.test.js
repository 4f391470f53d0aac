import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import {
  CERTIFICATE_SECRET_NAME,
  NAMESPACE,
  SERVICE_ACCOUNT_NAME,
} from '../../src/config/installation.js';
import { resource } from '../../src/kube/resources.js';
import { LEASES } from '../../src/runtime/lease.js';
import { freePort, LOOPBACK } from '../../src/sandbox/ports.js';
import { scratchDirectory } from '../../src/sandbox/scratch-directory.js';
import { answersOk, waitUntilUp } from '../../src/sandbox/wait.js';
import { isRegistration } from '../stack/harness/webhooks.js';
import { startCluster } from '../support/cluster.js';
import { DEPLOY, deployedContainer, objectsIn } from '../support/installation.js';
import { LEASE } from '../support/operator.js';
import { ROOT } from '../support/paths.js';
import { eventually, showOnTimeout, until } from '../support/until.js';
import { createCheck, podSet, submit } from '../support/workloads.js';
import { buildImage } from './build.js';
import { ServiceAccountVolume, startContainer } from './pod.js';

const BUILD_CEILING_MS = 900_000;
const SECRETS = resource('v1', 'Secret', 'secrets');

let scratch, image, cluster, gke, volume, manager;

beforeAll(async () => {
  if (process.getuid() !== 0)
    throw new Error('The image test needs root: see docs/development/releasing.md.');
  scratch = await scratchDirectory();
  image = await buildImage(scratch.path);
  cluster = await startCluster();
  gke = await cluster.startGke();
  await createCheck(cluster.api);
  await installWithoutServices();
  volume = new ServiceAccountVolume(join(scratch.path, 'account'), {
    'ca.crt': readFileSync(cluster.certificateFile),
    namespace: NAMESPACE,
    token: await tokenBoundTo('first'),
  });

  // The container shares this machine's network, so its servers are moved to loopback.
  const { command, args } = deployedContainer();
  const probes = `${LOOPBACK}:${await freePort()}`;
  manager = inContainer([
    ...command,
    ...args,
    `--health-probe-bind-address=${probes}`,
    `--metrics-bind-address=${LOOPBACK}:${await freePort()}`,
    `--webhook-bind-address=${LOOPBACK}:${await freePort()}`,
  ]);
  showOnTimeout(() => manager.lastLines());
  await waitUntilUp('the container', () => answersOk(`http://${probes}/readyz`), manager);
}, BUILD_CEILING_MS);

afterAll(async () => {
  await cluster?.stop();
  await scratch?.remove();
});

/** No Service leads anywhere here, so the webhooks are registered with no rule that could call one. */
async function installWithoutServices() {
  const items = objectsIn(await cluster.kubectl(['kustomize', DEPLOY]));
  for (const { webhooks } of items.filter(isRegistration))
    for (const webhook of webhooks) webhook.rules = [];
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  await cluster.kubectl(['create', '--validate=false', '-f', '-'], { input });
}

/** A token that is refused once the Secret of this name is gone. */
async function tokenBoundTo(name) {
  await cluster.api.create(SECRETS, { metadata: { namespace: NAMESPACE, name } });
  const binding = ['--bound-object-kind=Secret', `--bound-object-name=${name}`];
  return cluster.kubectl(['create', 'token', '-n', NAMESPACE, SERVICE_ACCOUNT_NAME, ...binding]);
}

function inContainer(command) {
  const container = startContainer(image, command, { server: cluster.server, volume });
  cluster.onStop(() => container.end());
  return container;
}

async function admit(name) {
  const { cubes } = await cluster.addFleet({ prefix: name, wholeCubeNodes: true });
  const podSets = [podSet({ shape: '4x4x4', tpus: 64 })];
  return (await submit(cluster.api, { name, podSets })).run(cubes[0].nodes);
}

test("the image starts the Deployment's command, and adds no program but its own", () => {
  expect(image.config.Entrypoint).toEqual(deployedContainer().command);
  const programs = readdirSync(image.root, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && !/\.so\b/.test(entry.name))
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((path) => statSync(path).mode & 0o111);
  expect(programs.map((path) => path.slice(image.root.length)).sort()).toEqual([
    '/app/dist/manager.js',
    '/app/dist/slicegate.js',
    '/nodejs/bin/node',
  ]);
});

test('it runs as process 1, unprivileged, on a read-only root', () => {
  const proc = `/proc/${manager.hostPid()}`;
  const status = readFileSync(`${proc}/status`, 'utf8');
  for (const line of [/^Uid:(\t65532){4}$/m, /^CapEff:\t0+$/m, /^NoNewPrivs:\t1$/m])
    expect(status).toMatch(line);
  expect(() => writeFileSync(`${proc}/root/file`, '')).toThrow(/EROFS/);
  expect(readFileSync(`${proc}/maps`, 'utf8')).toContain('/nodejs/bin/node');
});

test('it leads and makes its certificate in the namespace of its ServiceAccount', async () => {
  await until('it leads', async () => (await cluster.api.get(LEASES, LEASE)).spec.holderIdentity);
  const id = { namespace: NAMESPACE, name: CERTIFICATE_SECRET_NAME };
  expect(Object.keys((await cluster.api.get(SECRETS, id)).data)).toContain('tls.crt');
});

test('it takes a job through its start, a failure and its release', async () => {
  const job = await admit('cycle');
  const [slice] = await job.slices();
  await gke.failSlice(slice.metadata.name);
  await job.until('Retry');
  await job.requeue();
  await job.untilReleased();
  expect(await job.slices()).toEqual([]);
});

test('it goes on with a rotated token, once the old one is refused', async () => {
  const kubeconfig = cluster.writeKubeconfig({
    token: readFileSync(`${volume.path}/token`, 'utf8'),
  });
  volume.write('token', await tokenBoundTo('second'));
  await cluster.api.remove(SECRETS, { namespace: NAMESPACE, name: 'first' });
  await eventually(() =>
    expect(cluster.kubectl(['get', 'slices'], { kubeconfig })).rejects.toThrow(/logged in/),
  );
  expect(await (await admit('rotated')).slices()).toHaveLength(1);
});

test('`slicegate` is on its PATH, and the commands use the ServiceAccount too', async () => {
  const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  for (const [command, output] of [
    [['slicegate', '--version'], version],
    [['/manager', 'status', '-A'], 'rotated'],
    [['/nodejs/bin/node', '--version'], 'v24.'],
  ]) {
    const container = inContainer(command);
    expect([await container.exited, container.lastLines()]).toEqual([
      { code: 0, signal: null },
      expect.stringContaining(output),
    ]);
  }
});

// The kernel drops a signal to process 1 unless that has a handler for it.
test('SIGTERM ends it with 0, and it gives up the Lease', async () => {
  process.kill(manager.hostPid(), 'SIGTERM');
  expect(await manager.exited).toEqual({ code: 0, signal: null });
  expect((await cluster.api.get(LEASES, LEASE)).spec.holderIdentity ?? '').toBe('');
  expect(manager.logs.filter(({ level }) => level === 'error')).toEqual([]);
});
