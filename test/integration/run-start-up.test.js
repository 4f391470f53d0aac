import { once } from 'node:events';
import { createServer } from 'node:net';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { findCondition } from '../../src/conditions/conditions.js';
import { ADMISSION_CHECKS, CONTROLLER_NAME } from '../../src/workload/workload.js';
import { runCli } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { freePort, startController } from '../support/controller.js';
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
