import { once } from 'node:events';
import { appendFileSync, cpSync, readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { findCondition } from '../../src/conditions/conditions.js';
import { NAMESPACE } from '../../src/config/installation.js';
import { run } from '../../src/sandbox/process.js';
import { ADMISSION_CHECKS, CONTROLLER_NAME } from '../../src/workload/workload.js';
import { runCli } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { freePort, startController } from '../support/controller.js';
import {
  DEPLOY,
  objectsIn,
  SERVICE_ACCOUNT,
  serviceAccountKubeconfig,
} from '../support/installation.js';
import { job } from '../support/job-manifests.js';
import { ROOT } from '../support/paths.js';
import { startTap } from '../support/tap.js';
import { eventually, until } from '../support/until.js';

// The tests build on each other: the cluster starts bare, and gains its CRDs on the way.
let cluster;

beforeAll(async () => (cluster = await startCluster({ crds: [] })));
afterAll(() => cluster?.stop());

/** What `run` says when it cannot start: exit code 1, and one line on standard error. */
async function complaintOf(kubeconfig, ...args) {
  const choice = kubeconfig ? [`--kubeconfig=${kubeconfig}`] : [];
  const { code, stderr } = await runCli([
    'run',
    '--health-probe-bind-address=0',
    ...choice,
    ...args,
  ]);
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/^slicegate: .*\n$/) });
  return stderr;
}

/** A server on loopback that takes connections and never answers. */
async function silentServer() {
  const sockets = [];
  const server = createServer((socket) => sockets.push(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cluster.onStop(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return { port: server.address().port, sockets };
}

test('a missing kubeconfig is named', async () => {
  expect(await complaintOf('/nonexistent/config')).toMatch(
    /no kubeconfig at \/nonexistent\/config\. Pass --kubeconfig/,
  );
  expect(await complaintOf(undefined)).toMatch(/no kubeconfig at \/nonexistent\/\.kube\/config/);
});

test('an unreachable server is named', async () => {
  const server = `https://127.0.0.1:${await freePort()}`;
  expect(await complaintOf(cluster.writeKubeconfig({ server }))).toContain(
    `cannot reach the API server at ${server}`,
  );
});

test('refused credentials are told from a missing permission', async () => {
  expect(await complaintOf(cluster.writeKubeconfig({ token: 'wrong' }))).toMatch(
    /refused the credentials/,
  );
  await cluster.kubectl(['create', 'serviceaccount', 'powerless']);
  const token = await cluster.serviceAccountToken('default', 'powerless');
  expect(await complaintOf(cluster.writeKubeconfig({ token }))).toMatch(
    /no permission to get workloads\.kueue\.x-k8s\.io, .* and \d+ more\. Grant/,
  );
});

describe('installed for a MultiKueue manager as the docs say, with no CRD', () => {
  let controller;
  let address;

  beforeAll(async () => {
    const copy = join(cluster.directory, 'deploy');
    cpSync(DEPLOY, copy, { recursive: true });
    const page = readFileSync(join(ROOT, 'docs/tasks/multikueue.md'), 'utf8');
    const [, patches] = /```yaml\n([^]*?)```/.exec(page);
    appendFileSync(join(copy, 'kustomization.yaml'), patches);
    const objects = objectsIn(await cluster.kubectl(['kustomize', copy]));
    // Registered webhooks would send the API server to a Service that does not exist here.
    const items = objects.filter(({ kind }) =>
      /^(Namespace|ServiceAccount|Secret)$|Role/.test(kind),
    );
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
    await cluster.kubectl(['apply', '-f', '-'], { input });
    const { args } = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec
      .containers[0];
    address = `127.0.0.1:${await freePort()}`;
    const flags = [
      ...args.filter((arg) => !arg.includes('-bind-address')),
      `--webhook-bind-address=${address}`,
      '--metrics-bind-address=127.0.0.1:0',
    ];
    const kubeconfig = await serviceAccountKubeconfig(cluster);
    controller = await startController(cluster, flags, { kubeconfig });
  });
  afterAll(() => controller?.stop());

  const post = (headers) =>
    https.request(`https://${address}/mutate-batch-v1-job`, {
      method: 'POST',
      headers,
      agent: false,
      rejectUnauthorized: false,
    });

  async function review(object) {
    const kind = { group: 'batch', version: 'v1', kind: 'Job' };
    const request = { uid: '1', kind, operation: 'CREATE', object };
    const body = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request };
    const [answer] = await once(post().end(JSON.stringify(body)), 'response');
    return (await json(answer)).response;
  }

  test('it is ready, and completes a job', async () => {
    expect(await review(job())).toMatchObject({ allowed: true, patch: expect.any(String) });
    expect(controller.logs.filter(({ level }) => level === 'warn')).toEqual([
      expect.objectContaining({ message: expect.stringMatching(/not registered/) }),
    ]);
  });

  test.each(['list nodes', 'delete pods', 'create leases', 'create configmaps'])(
    'it may not %s',
    async (action) => {
      const asked = ['auth', 'can-i', ...action.split(' '), '-n', NAMESPACE];
      const answer = await run(
        join(cluster.programs, 'kubectl'),
        [...asked, `--as=${SERVICE_ACCOUNT.user}`],
        {
          env: { HOME: cluster.directory, KUBECONFIG: cluster.kubeconfig },
        },
      );
      expect(answer.stdout).toBe('no\n');
    },
  );

  test('stalled senders are refused past a budget or timed out, and a job is still answered', async () => {
    const size = 3 * 2 ** 20;
    const codes = [];
    const stall = () => {
      const request = post({ 'content-length': size });
      request.on('response', (answer) => codes.push(answer.resume().statusCode));
      request.on('error', () => {}).write('{');
      return new Promise((resolve) => request.on('close', resolve));
    };
    const closed = Promise.all(Array.from({ length: 40 }, stall));
    await until('the budget is spent', () => codes.length > 0);
    expect(await review(job())).toMatchObject({ allowed: true });
    await closed;
    expect(codes.toSorted()).toEqual([...Array(16).fill(408), ...Array(24).fill(429)]);

    const large = job();
    large.metadata.annotations = { bulk: 'x'.repeat(size) };
    expect(await review(large)).toMatchObject({ allowed: true });
  });
});

test('each missing Kueue CRD is named', async () => {
  expect(await complaintOf(cluster.kubeconfig)).toMatch(
    /not serve workloads\.kueue.*Install Kueue/,
  );
  await cluster.installCrds(['Workload']);
  expect(await complaintOf(cluster.kubeconfig)).toMatch(/not serve admissionchecks\.kueue/);
  await cluster.installCrds(['AdmissionCheck']);
});

test('with no Slice CRD it is ready, and the check is inactive until the CRD comes', async () => {
  const check = { metadata: { name: 'slices' }, spec: { controllerName: CONTROLLER_NAME } };
  await cluster.api.create(ADMISSION_CHECKS, check);
  const active = async () => {
    const { status } = await cluster.api.get(ADMISSION_CHECKS, check.metadata);
    return findCondition(status?.conditions, 'Active')?.status;
  };
  const controller = await startController(cluster);
  await eventually(async () => expect(await active()).toBe('False'));
  await cluster.installCrds(['Slice']);
  await eventually(async () => expect(await active()).toBe('True'));

  expect(await controller.stop()).toEqual({ code: 0, signal: null });
  expect(await active()).toBe('True');
  expect(controller.stderr).toBe('');
  expect(controller.logs).toHaveLength(controller.output.length);
  expect(controller.logs.at(-1)).toMatchObject({ severity: 'INFO', message: 'stopped' });
});

test('a port in use, a missing namespace and missing certificate files are each named', async () => {
  const { port } = await silentServer();
  expect(await complaintOf(cluster.kubeconfig, `--metrics-bind-address=127.0.0.1:${port}`)).toMatch(
    /cannot listen on 127\.0\.0\.1:\d+: .*in use.* Pass another --metrics-bind-address/,
  );
  expect(
    await complaintOf(cluster.kubeconfig, '--leader-elect', '--leader-election-namespace=absent'),
  ).toMatch(/no namespace absent for the Lease/);
  expect(
    await complaintOf(
      cluster.kubeconfig,
      '--webhook-bind-address=127.0.0.1:0',
      '--webhook-cert-path=/nonexistent',
    ),
  ).toMatch(/cannot use the certificate \/nonexistent\/tls\.crt/);
});

test("Google's flags with no effect are logged, and the probes answer", async () => {
  const controller = await startController(cluster, ['--enable-http2', '--zap-encoder=console']);
  await eventually(() =>
    expect(controller.logs).toContainEqual(
      expect.objectContaining({ flags: ['--enable-http2', '--zap-encoder'] }),
    ),
  );
  const codeOf = async (path) => (await fetch(controller.probeUrl + path)).status;
  expect(await codeOf('/healthz')).toBe(200);
  expect(await codeOf('/readyz?verbose')).toBe(200);
  expect(await codeOf('/metrics')).toBe(404);
  controller.signal('SIGINT');
  expect(await controller.exited).toEqual({ code: 0, signal: null });
});

test('it is alive but not ready while a cache is unfilled, and says which', async () => {
  // At this rate the first list is sent at once, and the others are not sent during the test.
  const slow = ['--kube-api-qps=0.001', '--kube-api-burst=1'];
  const controller = await startController(cluster, slow, { ready: false });
  await eventually(async () => {
    const response = await fetch(`${controller.probeUrl}/readyz`);
    expect([response.status, await response.text()]).toEqual([
      503,
      expect.stringMatching(/^not ready: listing admissionchecks.*listing pods\n$/),
    ]);
  });
  expect((await fetch(`${controller.probeUrl}/healthz`)).status).toBe(200);
  expect(await controller.stop()).toEqual({ code: 0, signal: null });
  expect(controller.logs.at(-1).message).toBe('stopped');
});

test.each([
  ['the API server', () => true],
  ['Kueue', ({ kind }) => kind === 'workloads'],
  ['the Lease', ({ kind }) => kind === 'leases'],
])('while %s answers 5xx it waits, alive and unready, and says why', async (_, isUnwell) => {
  const tap = await startTap(cluster);
  const status = { code: 503, message: 'come back later' };
  const recover = tap.intercept((request) => (isUnwell(request) ? status : undefined));
  const { kubeconfig } = tap;
  const controller = await startController(cluster, ['--leader-elect'], {
    kubeconfig,
    ready: false,
  });
  // The eighth failure comes after more than the 3 s for which a silent server is tried.
  await until('it has kept trying', () =>
    controller.logs.some(({ message, failures }) => /^waiting for/.test(message) && failures === 8),
  );
  expect(await (await fetch(`${controller.probeUrl}/readyz`)).text()).toBe(
    'not ready: waiting for the API server (it answered 503: come back later)\n',
  );
  expect((await fetch(`${controller.probeUrl}/healthz`)).status).toBe(200);
  recover();
  await controller.ready();
  expect(await controller.stop()).toEqual({ code: 0, signal: null });
});

test('it starts through HTTPS_PROXY, with a credential plugin that takes five seconds', async () => {
  const { port } = new URL(cluster.server);
  const targets = [];
  const proxy = http.createServer().on('connect', ({ url }, socket) => {
    targets.push(url);
    const onward = connect(port, '127.0.0.1');
    for (const end of [socket, onward]) end.on('error', () => end.destroy());
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(onward).pipe(socket);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  cluster.onStop(() => proxy.close());

  const plugin = cluster.writeFile(
    'plugin.cjs',
    `const { apiVersion, kind } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
    const status = { token: process.env.TOKEN };
    setTimeout(() => console.log(JSON.stringify({ apiVersion, kind, status })), 5000);`,
  );
  const config = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
  // Like kubectl, it uses no proxy for 127.0.0.1 or localhost. This is another name for loopback.
  const server = `https://api.localhost:${port}`;
  Object.assign(config.clusters[0].cluster, { server, 'tls-server-name': 'kubernetes' });
  config.users[0].user = {
    exec: {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: process.execPath,
      args: [plugin],
      env: [{ name: 'TOKEN', value: cluster.adminToken }],
    },
  };
  const controller = await startController(cluster, [], {
    kubeconfig: cluster.writeFile('through-proxy', JSON.stringify(config)),
    env: { HTTPS_PROXY: `127.0.0.1:${proxy.address().port}` },
  });
  expect(await controller.stop()).toEqual({ code: 0, signal: null });
  expect([...new Set(targets)]).toEqual([`api.localhost:${port}`]);
});

test('SIGTERM is obeyed while start-up waits for the server', async () => {
  const { port, sockets } = await silentServer();
  const kubeconfig = cluster.writeKubeconfig({ server: `https://127.0.0.1:${port}` });
  const controller = await startController(cluster, [], { kubeconfig, ready: false });
  await until('it has connected', () => sockets.length > 0);
  expect(await controller.stop()).toEqual({ code: 0, signal: null });
  expect(controller.stderr).toBe('');
});

test('without --leader-elect, it does not start beside a leader', async () => {
  const leader = await startController(cluster, ['--leader-elect']);
  expect(await complaintOf(cluster.kubeconfig)).toMatch(
    /another controller, \S+, is leading this cluster.*--leader-elect/,
  );
  await leader.stop();
  const alone = await startController(cluster);
  expect(await alone.stop()).toMatchObject({ code: 0 });
});

test('the young generation does not grow to its default size, though a thread has started', async () => {
  const controller = await startController(cluster, ['--webhook-bind-address=127.0.0.1:0'], {
    nodeArgs: [`--import=${new URL('young-generation.js', import.meta.url).href}`],
  });
  controller.signal('SIGUSR2');
  const { mib } = await until('it reports the size', () =>
    controller.logs.find(({ message }) => message === 'young generation'),
  );
  await controller.stop();
  expect(mib).toBeLessThan(32);
});
