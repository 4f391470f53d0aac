import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { connect } from '../../src/kube/client.js';
import { NODES, resource } from '../../src/kube/resources.js';
import { deferred } from '../support/paused-clock.js';
import { CUT, isWrite } from '../support/tap.js';
import { until } from '../support/until.js';
import { FAILED, isVerdict, RAN, untilLogged, useTrials } from './trial.js';

const SEED = 1;
const ACCOUNTS = resource('v1', 'ServiceAccount', 'serviceaccounts');
const BINDINGS = resource(
  'rbac.authorization.k8s.io/v1',
  'ClusterRoleBinding',
  'clusterrolebindings',
);

const trial = useTrials();

/**
 * Of every six requests of one method and kind, one fails and one loses its reply, in an order that
 * the seed decides. Dealing by kind keeps rare writes from slipping through by luck.
 */
function spoilAThird(tap) {
  const hand = fc.shuffledSubarray(['fail', 'lose', '', '', '', ''], { minLength: 6 });
  const fates = fc.sample(hand, { seed: SEED, numRuns: 500 }).flat();
  const failures = [{ code: 500 }, CUT, { code: 503 }, { code: 429 }, { code: 504 }];
  const dealt = new Map();
  let failed = 0;
  tap.intercept((request) => {
    const key = `${request.method} ${request.kind}`;
    const turn = dealt.get(key) ?? dealt.size * 6;
    dealt.set(key, turn + 1);
    request.fate = fates[turn % fates.length];
    return request.fate === 'fail' ? failures[failed++ % failures.length] : undefined;
  });
  tap.interceptAnswers(({ fate }) => (fate === 'lose' ? CUT : undefined));
}

test.concurrent(
  'with a third of all requests failing or losing their reply, six life cycles run true',
  trial(async (t) => {
    spoilAThird(t.tap);
    const controller = await t.startController(t.leaderFlags);
    await t.running();
    await Promise.all(Array.from({ length: 6 }, () => t.lifeCycle()));

    const spoiled = t.tap.requests.filter(({ fate }) => fate);
    expect(spoiled.length / t.tap.requests.length).toBeCloseTo(1 / 3, 1);
    const storedUnheard = (await t.tap.writes()).filter(({ fate }) => fate === 'lose');
    expect(storedUnheard.map(({ method, kind }) => `${method} ${kind}`)).toEqual(
      expect.arrayContaining([
        'POST slices',
        'DELETE slices',
        'PATCH workloads',
        'PATCH workloads/status',
      ]),
    );
    expect(controller.running).toBe(true);
  }),
);

test.concurrent.each([
  ['the eviction', (job) => job.evict('Preempted')],
  [
    'the eviction and a new placement',
    (job, cube) => job.requeue('Preempted').then(() => job.reserve(cube.nodes)),
  ],
])(
  'a Ready that is held back until after %s is refused',
  trial(async (t, _, overtake) => {
    const [arrived, lands] = [deferred(), deferred()];
    const undo = t.tap.intercept((request) => {
      if (!isVerdict(request, 'Ready')) return undefined;
      undo();
      arrived.resolve(request);
      return lands.promise;
    });
    await t.startController();
    const [first, second] = await t.cubes(2);
    const proceed = t.gke.holdForming(second.id);
    const job = await t.job(RAN);
    await job.reserve(first.nodes);
    const ready = await arrived.promise;
    await overtake(job, second);
    lands.resolve();
    expect(await until('the held write is answered', () => ready.code)).toBe(409);
    await until('the first Slice is released', async () => !(await t.sliceOn(first)));

    await job.reserve(second.nodes);
    await job.until('Pending', /ACTIVATING/);
    proceed();
    await job.until('Ready');
  }),
);

test.concurrent(
  'a rotated token is used with no restart, even if the old one is revoked first',
  trial(async (t) => {
    const { api, cluster, namespace } = t;
    const tokens = {};
    for (const name of ['first', 'second', 'third']) {
      await api.create(ACCOUNTS, { metadata: { namespace, name } });
      tokens[name] = await cluster.serviceAccountToken(namespace, name);
    }
    await api.create(BINDINGS, {
      metadata: { name: namespace },
      roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'Group', name: `system:serviceaccounts:${namespace}` }],
    });
    const rotateTo = (name) => cluster.writeFile('token', `${tokens[name]}\n`);
    const revoke = async (name) => {
      await api.remove(ACCOUNTS, { namespace, name });
      const client = connect({ kubeconfig: cluster.writeKubeconfig({ token: tokens[name] }) });
      await until('the server has forgotten the token', () =>
        client.get(NODES, { name: 'none' }).catch(({ code }) => code === 401),
      ).finally(() => client.close());
    };
    const refusals = () => t.tap.requests.filter(({ code }) => code === 401);
    const writtenWith = async () => (await t.tap.writes()).at(-1).token;

    const kubeconfig = cluster.writeKubeconfig({ server: t.tap.url, tokenFile: rotateTo('first') });
    await t.startController([], { kubeconfig });
    await t.running();
    expect(await writtenWith()).toBe(tokens.first);

    rotateTo('second');
    await until('the file is read again', async () => {
      await t.running();
      return (await writtenWith()) === tokens.second;
    });
    await revoke('first');
    const failing = await t.running(FAILED);
    expect([await writtenWith(), refusals()]).toEqual([tokens.second, []]);

    await revoke('second');
    await t.gke.failSlice(failing.slice);
    await until('the controller is refused', () => refusals().length > 2);
    rotateTo('third');
    await failing.until('Retry');
    expect(await writtenWith()).toBe(tokens.third);
  }),
);

test.concurrent.each([
  ['the server', () => true],
  ['its Lease alone', ({ kind }) => kind === 'leases'],
])(
  'a leader that is cut off from %s writes nothing once another leads',
  trial(async (t, _, isCutOff) => {
    const leader = await t.startController(t.leaderFlags);
    const { kubeconfig } = await t.addTap();
    const standby = await t.startController(t.leaderFlags, { kubeconfig });
    await untilLogged(standby, /standing by/);
    await t.running();
    const failing = await t.running(FAILED);

    // What it sends meanwhile arrives when the network heals, as a late packet would.
    const healed = deferred();
    const undo = t.tap.intercept((request) => (isCutOff(request) ? healed.promise : undefined));
    const lags = ['leases', 'workloads', 'slices', 'admissionchecks', 'nodes', 'pods']
      .filter((kind) => isCutOff({ kind }))
      .map((kind) => t.tap.lag(kind));
    await untilLogged(standby, /"leading"/);
    const since = t.tap.requests.length;
    await t.gke.failSlice(failing.slice);
    await failing.until('Retry');
    await t.lifeCycle();
    await untilLogged(leader, /lost the Lease/);

    for (const heal of [undo, healed.resolve, ...lags]) heal();
    await untilLogged(leader, /standing by/);
    await t.running();
    const sent = t.tap.requests.slice(since).filter(isWrite);
    expect(sent.filter(({ kind, code }) => kind !== 'leases' || code < 300)).toEqual([]);

    // The jobs that still run are now the old leader's to release.
    expect(await standby.stop()).toMatchObject({ code: 0 });
  }),
);
