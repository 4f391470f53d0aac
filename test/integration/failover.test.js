import { randomBytes } from 'node:crypto';
import { PassThrough } from 'node:stream';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { LEASE_NAME } from '../../src/config/installation.js';
import { listAll } from '../../src/kube/api.js';
import { LEASES } from '../../src/runtime/lease.js';
import { SLICES } from '../../src/slice/slice.js';
import { WORKLOADS } from '../../src/workload/workload.js';
import { startCluster } from '../support/cluster.js';
import { freePort, startController } from '../support/controller.js';
import { deferred } from '../support/paused-clock.js';
import { startTap } from '../support/tap.js';
import { requestTls } from '../support/tls.js';
import { until } from '../support/until.js';
import { createCheck, podSet, submit } from '../support/workloads.js';

const LEASE = { namespace: 'default', name: LEASE_NAME };
const BYSTANDER_BYTES = 500_000;

let cluster;
let gke;
let leader;

beforeAll(async () => {
  cluster = await startCluster();
  await createCheck(cluster.api);
  gke = await cluster.startGke();
  leader = await startReplica();
});
afterAll(() => cluster?.stop());

async function startReplica(options) {
  const address = `127.0.0.1:${await freePort()}`;
  const flags = ['--leader-elect', `--webhook-bind-address=${address}`];
  const replica = await startController(cluster, flags, options);
  return Object.assign(replica, { hook: `https://${address}/mutate-batch-v1-job` });
}

const said = (replica, message) => replica.logs.some((record) => record.message === message);

/**
 * Ends the leader with a Workload in each stage of life, and changes each of them before a standby
 * can have taken over. Resolves to the leader that was ended.
 */
async function failOver(prefix, end, standbyOptions) {
  const { cubes } = await cluster.addFleet({ prefix, cubes: 5, wholeCubeNodes: true });
  const podSets = [podSet({ shape: '4x4x4', tpus: 64 })];
  const [steady, failing, finishing, forming, arriving] = await Promise.all(
    cubes.map((_, at) => submit(cluster.api, { name: `${prefix}-${at}`, podSets })),
  );
  await Promise.all([steady, failing, finishing].map((one, at) => one.run(cubes[at].nodes)));
  const form = gke.holdForming(cubes[3].id);
  await forming.reserve(cubes[3].nodes);
  const [formingSlice] = await forming.untilSlices(1);
  const [steadySlice] = await steady.slices();
  const steadyCheck = await steady.check();

  const standby = await startReplica(standbyOptions);
  expect((await requestTls(standby.hook)).code).toBe(405);
  expect(said(standby, 'leading')).toBe(false);

  const old = leader;
  old.signal('SIGSTOP');
  form();
  await gke.failSlice((await failing.slices())[0].metadata.name);
  await finishing.finish();
  await arriving.reserve(cubes[4].nodes);
  await end(old);
  leader = standby;

  await Promise.all([
    forming.until('Ready'),
    arriving.until('Ready'),
    failing.until('Retry', /a host was lost/),
    finishing.untilReleased(),
    failing.untilSlices(0),
    until('the standby leads', () => said(standby, 'leading')),
  ]);
  expect(await steady.check()).toEqual(steadyCheck);
  const uids = (slices) => slices.map(({ metadata }) => metadata.uid).sort();
  const here = ({ spec }) => spec.partitionIds[0].startsWith(prefix);
  expect(uids((await listAll(cluster.api, SLICES)).filter(here))).toEqual(
    uids([steadySlice, formingSlice, ...(await arriving.slices())]),
  );
  expect(gke.formations.filter(here)).toHaveLength(5);
  return old;
}

test('a clean stop releases the Lease, and the standby loses nothing', async () => {
  const old = await failOver('stopped', (replica) => {
    replica.signal('SIGTERM');
    replica.signal('SIGCONT');
  });
  expect(await old.exited).toEqual({ code: 0, signal: null });
  expect(said(old, 'released the Lease')).toBe(true);
});

test('after a crash the standby loses nothing, and reads no unchanged Workload again', async () => {
  const tap = await startTap(cluster);
  const pods = podSet({ tpus: 0 });
  pods.template.spec.containers[0].args = [randomBytes(BYSTANDER_BYTES / 2).toString('hex')];
  for (const name of ['bystander-1', 'bystander-2']) {
    const metadata = { name, namespace: 'default' };
    await cluster.api.create(WORKLOADS, { metadata, spec: { podSets: [pods] } });
  }
  let bytes = 0;
  const count = (request, answer) => {
    if (request.kind !== 'workloads' || request.method !== 'GET') return undefined;
    answer.on('data', (piece) => (bytes += piece.length));
    return answer.pipe(new PassThrough());
  };
  const crash = (replica) => {
    tap.interceptAnswers(count);
    return replica.kill();
  };
  await failOver('killed', crash, { kubeconfig: tap.kubeconfig });
  expect(bytes).toBeGreaterThan(0);
  expect(bytes).toBeLessThan(BYSTANDER_BYTES / 2);
});

test('a leader that wakes from a freeze is a standby again, and can lead later', async () => {
  const frozen = await failOver('frozen', () => undefined);
  const logged = frozen.logs.length;
  frozen.signal('SIGCONT');
  await until('it has stepped down', () => said(frozen, 'lost the Lease: writing has stopped'));
  await frozen.ready();

  await leader.stop();
  leader = frozen;
  await until('it leads again', () =>
    frozen.logs.slice(logged).some(({ message }) => message === 'reconciling'),
  );
  const { identity } = frozen.logs.find(({ message }) => message === 'leading');
  expect((await cluster.api.get(LEASES, LEASE)).spec.holderIdentity).toBe(identity);
});

test('a reconcile that is under way when the Lease is lost sends no further write', async () => {
  const { cubes } = await cluster.addFleet({ prefix: 'fenced', cubes: 16, wholeCubeNodes: true });
  await leader.stop();
  const tap = await startTap(cluster);
  const fenced = await startController(cluster, ['--leader-elect'], { kubeconfig: tap.kubeconfig });
  // The reconcile is held just before its creates, so that all 16 are still to be sent.
  const [held, released] = [deferred(), deferred()];
  tap.interceptAnswers(({ method, kind, name }) => {
    if (method !== 'PATCH' || kind !== 'workloads' || name !== 'fenced') return undefined;
    held.resolve();
    return released.promise;
  });
  const podSets = [podSet({ shape: '4x4x4', tpus: 64, count: cubes.length })];
  const workload = await submit(cluster.api, { name: 'fenced', podSets });
  await workload.reserve(cubes.flatMap(({ nodes }) => nodes));
  await held.promise;

  const spec = { holderIdentity: 'another', leaseDurationSeconds: 3000 };
  await cluster.mergePatch(LEASES, LEASE, { spec });
  await until('it has stepped down', () => said(fenced, 'lost the Lease: writing has stopped'));
  released.resolve();
  // A stop waits for the reconcile.
  await fenced.stop();
  expect(tap.requests.filter(({ method, kind }) => method === 'POST' && kind === 'slices')).toEqual(
    [],
  );

  await cluster.mergePatch(LEASES, LEASE, { spec: { holderIdentity: '' } });
  leader = await startReplica();
  await workload.untilSlices(16);
});
