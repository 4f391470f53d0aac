import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, cpSync, openSync, renameSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, jest, test } from '@jest/globals';
import { Controller } from '../../src/admission/controller.js';
import { parseRunArguments } from '../../src/config/options.js';
import { listAll } from '../../src/kube/api.js';
import { connect } from '../../src/kube/client.js';
import { READS_AT_ONCE } from '../../src/kube/read-limit.js';
import { NODES } from '../../src/kube/resources.js';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import { isolatedEnv } from '../support/cli.js';
import { freePort } from '../support/controller.js';
import { BUNDLE } from '../support/paths.js';
import { deferred } from '../support/paused-clock.js';
import { CUT } from '../support/tap.js';
import { until } from '../support/until.js';
import { podSet, submit } from '../support/workloads.js';
import { CEILING_MS, FAILED, isCreate, isList, RAN, untilLogged, useTrials } from './trial.js';

const LONG_WAIT = { timeoutMs: 150_000 };

jest.setTimeout(CEILING_MS);
const trial = useTrials();

const healthOf = async ({ probeUrl }) => (await fetch(`${probeUrl}/healthz`)).text();
const untilHealthIs = (controller, pattern) =>
  until(
    `/healthz says ${pattern}`,
    async () => pattern.test(await healthOf(controller)),
    LONG_WAIT,
  );
const listsOf = (tap, kind) => tap.requests.filter((one) => one.kind === kind && isList(one));

function clientThrough(t, tap) {
  const client = connect({ kubeconfig: tap.kubeconfig });
  t.cluster.onStop(() => client.close());
  return client;
}

/** Workloads that have no check of ours. */
async function addBystanders({ api, namespace }, count, annotations) {
  const spec = { podSets: [podSet({ shape: '4x4x4', tpus: 64 })] };
  for (let at = 0; at < count; at++) {
    const metadata = { namespace, name: `bystander-${at}`, annotations };
    await api.create(CUSTOM.Workload, { metadata, spec });
  }
}

describe('with the API server up', () => {
  test.concurrent(
    'a leader whose watches stay broken hands over, and then fails its probe',
    trial(async (t) => {
      const blind = await t.startController(t.leaderFlags);
      const { kubeconfig } = await t.addTap();
      const standby = await t.startController(t.leaderFlags, { kubeconfig });
      const failing = await t.running(FAILED);

      t.tap.intercept(({ method, kind }) => (method === 'WATCH' && kind === 'slices' ? CUT : null));
      t.tap.cutWatches('slices');
      await t.gke.failSlice(failing.slice);
      await failing.until('Retry');
      await untilLogged(blind, /cannot watch slices.*offering the Lease/);
      await untilLogged(standby, /"reconciling"/);

      await untilHealthIs(blind, /^not healthy: cannot watch slices/);
      expect(await healthOf(standby)).toBe('ok\n');
    }),
  );

  test.concurrent(
    'a leader whose renewals all conflict slows down, cancels its requests and fails its probe',
    trial(async (t) => {
      const controller = await t.startController(t.leaderFlags);
      const [cube] = await t.cubes();
      const job = await t.job(RAN);
      const arrived = deferred();
      const stopHolding = t.tap.intercept((request) => {
        if (!isCreate(request)) return undefined;
        arrived.resolve();
        return new Promise(() => {});
      });
      await job.reserve(cube.nodes);
      await arrived.promise;
      stopHolding();

      let conflicts = 0;
      const heal = t.tap.intercept(({ method, kind }) => {
        if (method !== 'PUT' || kind !== 'leases') return undefined;
        conflicts++;
        return { code: 409 };
      });
      await untilLogged(controller, /cancelled, because the Lease was lost/);
      await untilLogged(controller, /keep conflicting.*cannot take or renew the Lease/);
      await untilHealthIs(controller, /^not healthy: cannot take or renew the Lease/);
      // The probe fails after a minute, in which a loop with no backoff would send thousands.
      expect(conflicts).toBeLessThan(200);

      heal();
      await job.until('Ready');
      await untilHealthIs(controller, /^ok/);
    }),
  );

  test.concurrent(
    'reads are bounded in flight, and a lone one does not wait behind a burst',
    trial(async (t) => {
      const api = clientThrough(t, t.tap);
      const released = deferred();
      t.tap.intercept(() => released.promise);
      const burst = Array.from({ length: 300 }, (_, at) => api.get(NODES, { name: `wide-${at}` }));
      await until('the first reads arrive', () => t.tap.requests.length >= READS_AT_ONCE);
      const lone = api.get(NODES, { name: 'lone' });
      released.resolve();
      await Promise.all([...burst, lone]);

      const inFlightAt = ({ sentAt: at }) =>
        t.tap.requests.filter(({ sentAt, answeredAt }) => sentAt <= at && at < answeredAt).length;
      expect(Math.max(...t.tap.requests.map(inFlightAt))).toBe(READS_AT_ONCE);
      expect(t.tap.requests.findIndex(({ name }) => name === 'lone')).toBeLessThan(100);
    }),
  );

  test.concurrent(
    'listeners that throw lose no wake-up, and are logged with their stack',
    trial(async (t) => {
      const errors = [];
      const quiet = () => {};
      const controller = new Controller({
        api: clientThrough(t, t.tap),
        policy: parseRunArguments([]).policy,
        instance: 'test',
        log: { debug: quiet, info: quiet, warn: quiet, error: ({ err }) => errors.push(err) },
      });
      t.controllers.push({ stderr: '', logs: [], kill: () => controller.stop() });
      controller.lead();
      const failing = await t.running(FAILED);
      await until('the controller is at rest', async () => {
        const annotations = await failing.annotations();
        return annotations['slicegate.dev/current-revision'] && controller.queueDepth === 0;
      });

      const { listeners } = controller.caches.slices;
      listeners.fill(function faultyListener() {
        throw new TypeError('a bug');
      });
      await t.gke.failSlice(failing.slice);
      await failing.until('Retry');
      expect(errors[0].stack).toMatch(/a bug[^]*faultyListener/);
    }),
  );

  test.concurrent(
    'with standard output a full pipe, it starts, and SIGTERM ends it',
    trial(async (t) => {
      const path = join(t.cluster.directory, 'pipe');
      execFileSync('mkfifo', [path]);
      const unread = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
      expect(() => {
        for (;;) writeSync(unread, Buffer.alloc(4096));
      }).toThrow(/EAGAIN/);
      const output = openSync(path, 'w');
      const probes = `127.0.0.1:${await freePort()}`;
      const flags = [`--kubeconfig=${t.tap.kubeconfig}`, `--health-probe-bind-address=${probes}`];
      const child = spawn(process.execPath, [BUNDLE, 'run', ...flags], {
        env: isolatedEnv(),
        stdio: ['ignore', output, 'ignore'],
      });
      try {
        await until('it is ready', async () => (await fetch(`http://${probes}/readyz`)).ok);
        child.kill('SIGTERM');
        expect(await once(child, 'exit', { signal: AbortSignal.timeout(30_000) })).toEqual([
          0,
          null,
        ]);
      } finally {
        child.kill('SIGKILL');
        for (const descriptor of [unread, output]) closeSync(descriptor);
      }
    }),
  );

  test.concurrent(
    'a list of large Workloads comes compressed, in pages that are bounded by bytes',
    trial(async (t) => {
      await addBystanders(t, 70, { bulk: 'x'.repeat(200_000) });
      const encodings = [];
      t.tap.interceptAnswers((_, { headers }) => void encodings.push(headers['content-encoding']));
      const api = clientThrough(t, t.tap);
      const sizes = [];
      for (let token, first = true; first || token; first = false) {
        const { items, metadata } = await api.listPage(CUSTOM.Workload, {}, token);
        sizes.push(items.length);
        token = metadata.continue;
      }
      expect(sizes.reduce((sum, size) => sum + size)).toBe(70);
      expect(Math.max(...sizes) * 200_000).toBeLessThan(8 * 2 ** 20);
      expect(encodings[0]).toBe('gzip');
      for (const { metadata } of await listAll(api, CUSTOM.Workload))
        await t.api.remove(CUSTOM.Workload, metadata);
    }),
  );
});

describe('beside many Workloads', () => {
  test(
    'a cold start lists once, and a new leader waits for its watch',
    trial(async (t) => {
      await addBystanders(t, 510);
      const leader = await t.startController(t.leaderFlags);
      await untilLogged(leader, /"reconciling"/);
      const firstPages = (tap, kind) =>
        listsOf(tap, kind).filter(({ path }) => !path.includes('continue='));
      expect(firstPages(t.tap, 'workloads')).toHaveLength(1);
      expect(firstPages(t.tap, 'slices')).toHaveLength(1);

      const [second, third] = [await t.addTap(), await t.addTap()];
      const standby = await t.startController(t.leaderFlags, { kubeconfig: second.kubeconfig });
      await t.running();
      await leader.stop();
      await untilLogged(standby, /"workloads":511,.*"reconciling"/);
      expect(firstPages(second, 'workloads')).toHaveLength(1);

      // This standby's watch lags behind the version on the Lease, so it has to list again.
      const lagging = await t.startController(t.leaderFlags, { kubeconfig: third.kubeconfig });
      const catchUp = third.lag('workloads');
      await t.running();
      await standby.stop();
      await untilLogged(lagging, /"workloads":512,.*"reconciling"/);
      expect(firstPages(third, 'workloads')).toHaveLength(2);
      catchUp();
    }),
  );
});

describe('after etcd is restored to an older copy', () => {
  /** Copies etcd's data, and resolves to a function that restarts the control plane from it. */
  function backUp(cluster) {
    const [data, copy] = ['etcd', 'etcd-copy'].map((name) => join(cluster.directory, name));
    cluster.etcd.signal('SIGSTOP');
    cpSync(data, copy, { recursive: true });
    cluster.etcd.signal('SIGCONT');
    return async () => {
      await cluster.killApiServer();
      await cluster.etcd.end();
      rmSync(data, { recursive: true });
      renameSync(copy, data);
      await cluster.start();
    };
  }

  test(
    'the replicas list again and say so, one leads, and a failed job gets Retry',
    trial(async (t) => {
      const replicas = [
        await t.startController(t.leaderFlags),
        await t.startController(t.leaderFlags),
      ];
      const [cube] = await t.cubes();
      // The history that judges `t.job` cannot follow versions that go backwards.
      const podSets = [podSet({ shape: '4x4x4', tpus: 64 })];
      const job = await submit(t.api, { name: 'restored', namespace: t.namespace, podSets });
      const [{ metadata: slice }] = await (await job.run(cube.nodes)).slices();

      const restore = backUp(t.cluster);
      const label = (resource, id, value) =>
        t.cluster.mergePatch(resource, id, { metadata: { labels: { lost: String(value) } } });
      for (let writes = 0; writes < 400; writes++) {
        await label(CUSTOM.Slice, slice, writes);
        // Only a replica that has seen this write can tell that the Workloads were set back.
        if (writes === 350) await label(CUSTOM.Workload, job, 0);
      }
      const since = t.tap.requests.length;
      await until('the Lease is renewed', async () =>
        (await t.tap.writes(since)).some(({ kind }) => kind === 'leases'),
      );
      await restore();

      await t.gke.failSlice(slice.name);
      await job.until('Retry');
      for (const replica of replicas)
        for (const kind of ['slices', 'workloads'])
          await untilLogged(replica, new RegExp(`"${kind}\\..*versions went backwards`));
      const conflicts = t.tap.requests.filter(
        ({ kind, code }) => kind === 'leases' && code === 409,
      );
      expect(conflicts.length).toBeLessThan(10);
      await job.finish();
      await job.untilReleased();
    }),
  );
});
