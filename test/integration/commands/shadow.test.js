import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { NODES } from '../../../src/kube/resources.js';
import { PARTITION_FAILED } from '../../../src/sandbox/gke/gke.js';
import { CUSTOM, PODS } from '../../../src/sandbox/kinds.js';
import { scratchDirectory } from '../../../src/sandbox/scratch-directory.js';
import { startCluster } from '../../support/cluster.js';
import { startController } from '../../support/controller.js';
import { DEPLOY } from '../../support/installation.js';
import { CONTROL_CHARACTER, HOSTILE, slicegate, userWho } from '../../support/operator.js';
import { accountWith, READER_ROLES, startShadow } from '../../support/running-command.js';
import { googleMarks, hostsOf } from '../../support/scene.js';
import { until } from '../../support/until.js';
import { createCheck, podSet, stamp, submit } from '../../support/workloads.js';

const userOf = (name) => `system:serviceaccount:default:${name}`;
const STATE = 'cloud.google.com/gke-tpu-partition-4x4x4-state';

let scratch, cluster, gke;
/** Kubeconfigs: one with the readers' roles, and one that may do anything. */
let reader, admin;

beforeAll(async () => {
  scratch = await scratchDirectory();
  const rules = [{ level: 'Metadata', users: ['reader', 'admin'].map(userOf) }];
  const policy = join(scratch.path, 'policy.json');
  writeFileSync(policy, JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules }));
  cluster = await startCluster({
    apiServerArgs: [`--audit-policy-file=${policy}`, `--audit-log-path=${scratch.path}/audit.log`],
  });
  gke = await cluster.startGke();
  await createCheck(cluster.api);
  await cluster.kubectl(['create', '-f', join(DEPLOY, 'reader.yaml')]);
  reader = await accountWith(cluster, 'reader', READER_ROLES);
  admin = await accountWith(cluster, 'admin', ['cluster-admin']);
});
afterAll(async () => {
  await cluster?.stop();
  await scratch?.remove();
});

/** A Workload that Kueue has placed on new cubes of one Node each, with `pods` pods on each. */
async function placed(name, { cubes: count = 1, pods = 1 } = {}) {
  const { cubes } = await cluster.addFleet({ prefix: name, cubes: count, wholeCubeNodes: true });
  const size = { count: count * pods, tpus: 64 / pods, subGroupCount: count };
  const job = await submit(cluster.api, { name, podSets: [podSet({ shape: '4x4x4', ...size })] });
  await job.reserve(hostsOf(cubes).flatMap((host) => Array(pods).fill(host)));
  return Object.assign(job, { cubes });
}

const setHealth = ({ nodes: [name] }, state) =>
  cluster.mergePatch(NODES, { name }, { metadata: { labels: { [STATE]: state } } });

// The test plays a controller that marks and names its Slices as Google's does.
const answer = (job, state, message = `the controller says ${state}`) =>
  job.editStatus(({ status }) =>
    Object.assign(status.admissionChecks[0], { state, message, lastTransitionTime: stamp() }),
  );

async function form(job, cubes = job.cubes, state = 'ACTIVE') {
  for (const { id } of cubes) {
    await cluster.api.create(CUSTOM.Slice, {
      metadata: { name: `theirs-${id}`, ...googleMarks(job) },
      spec: { type: 'tpu7x', topology: '4x4x4', partitionIds: [id] },
    });
    await until(`its Slice is ${state}`, () =>
      gke.slices.get(`theirs-${id}`).status.conditions.some(({ reason }) => reason === state),
    );
  }
  return job;
}

async function start(job, cubes) {
  await answer(await form(job, cubes), 'Ready');
  await job.admit();
  return job;
}

const dismantle = ({ id }) => cluster.api.remove(CUSTOM.Slice, { name: `theirs-${id}` });

test('beside slicegate it finds nothing, and times what GKE does', async () => {
  const controller = await startController(cluster);
  const shadow = await startShadow(cluster, ['-ojson', '--lag=10s'], reader);
  const [fine, failing] = await Promise.all(['fine', 'failing'].map((name) => placed(name)));
  for (const job of [fine, failing]) await job.until('Ready').then(() => job.admit());
  const [slice] = await failing.slices();
  await gke.failSlice(slice.metadata.name, PARTITION_FAILED);
  await setHealth(failing.cubes[0], 'UNHEALTHY');
  await failing.until('Retry');
  await failing.requeue();
  await fine.finish();
  await Promise.all([fine.untilReleased(), failing.untilReleased()]);
  // A word that it must report shows how far it has read.
  await setHealth(fine.cubes[0], 'MELTED');
  await shadow.says(/partition-state MELTED/);
  const { code, json } = await shadow.interrupt();
  await controller.stop();

  expect([code, json]).toMatchObject([
    0,
    { answers: 3, disagreements: [], unsettled: 0, savings: [] },
  ]);
  expect(json.gke).toMatchObject({
    timings: [
      { step: 'form', shape: '4x4x4', count: 2, missed: 0 },
      { step: 'slice-labels' },
      { step: 'health-label', count: 1 },
      { step: 'dismantle', count: 2 },
    ],
    unknown: [{ kind: 'partition-state', value: 'MELTED', count: 1 }],
  });
});

describe('beside a controller that answers wrongly', () => {
  let plain, redacted;

  /** Each plays one job, and resolves to the last rule that must be reported of it. */
  const PLAYS = {
    async right(job) {
      await start(job);
      await gke.failSlice(`theirs-${job.cubes[0].id}`);
      await answer(job, 'Retry');
      await dismantle(job.cubes[0]);
      await job.requeue();
    },
    async needless(job) {
      await answer(await start(job), 'Retry', HOSTILE);
      await dismantle(job.cubes[0]);
      await job.requeue();
      return 'running';
    },
    async hasty(job) {
      const proceed = gke.holdForming(job.cubes[0].id);
      await answer(await form(job, job.cubes, 'ACTIVATING'), 'Ready');
      proceed();
      return 'forming';
    },
    sleepy: (job) => form(job).then(() => 'slices-ready'),
    ignored: async () => 'forming',
    leaked: (job) => start(job).then(() => job.remove().then(() => 'gone')),
    async cordoned(job) {
      const [name] = (await start(job)).cubes[0].nodes;
      await cluster.mergePatch(NODES, { name }, { spec: { unschedulable: true } });
      await job.startPod(name, { tpus: 64, isBound: false });
      return 'pod-cannot-start';
    },
  };

  /** The dead host's pod stays, so the pods of the next attempt land in any order. */
  async function splitAfterDeath() {
    const job = await start(await placed('split', { cubes: 2, pods: 2 }));
    const [dead, kept] = job.cubes;
    const pod = await job.startPod(dead.nodes[0], { tpus: 32, replica: 0 });
    await gke.failSlice(`theirs-${dead.id}`);
    await answer(job, 'Retry');
    await dismantle(dead);
    await job.requeue();
    await cluster.api.remove(PODS, pod.metadata, undefined, 1);
    const conditions = [{ type: 'Ready', status: 'Unknown', lastTransitionTime: stamp() }];
    await cluster.mergePatch(NODES, { name: dead.nodes[0] }, { status: { conditions } }, 'status');
    const [spare] = (await cluster.addFleet({ prefix: 'spare', wholeCubeNodes: true })).cubes;
    const hosts = hostsOf([kept, kept, spare, spare]);
    await job.reserve(hosts);
    await start(job, [spare]);
    for (const [at, host] of hosts.entries())
      await job.startPod(host, { tpus: 32, replica: at % 2 });
  }

  beforeAll(async () => {
    const flags = ['--lag=5s', '--dead-host-grace=1s', '--pod-start-grace=1s'];
    const shadows = await Promise.all([
      startShadow(cluster, [...flags, '-o', 'json'], reader),
      startShadow(cluster, [...flags, '--redact'], admin),
    ]);
    const expected = [/Rule pods-across-slices/, /Rule dead-host/, /Rule earlier-pods/];
    for (const [name, play] of Object.entries(PLAYS)) {
      const rule = await play(await placed(name));
      if (rule) expected.push(new RegExp(`default/${name} Installed (?:(?!Rule).)* Rule ${rule}`));
    }
    await splitAfterDeath();
    await gke.setState('theirs-leaked-b0-c0', 'ON_FIRE', 'the secret project');
    for (const pattern of [...expected, /ON_FIRE/]) await shadows[0].says(pattern);
    await shadows[1].says(/pods-across-slices/);
    [plain, redacted] = await Promise.all(shadows.map((shadow) => shadow.interrupt()));
  });

  const of = (name) =>
    plain.json.disagreements.filter(({ workload }) => workload === `default/${name}`);
  const inShort = ({ subject, installed, slicegate: ours, rule, cost }) =>
    `${subject}: ${installed.verdict}, ${ours.verdict} by ${rule}, ${cost}`;

  test.each([
    ['right', []],
    ['needless', ['verdict: Retry, Ready by running, evicted']],
    ['hasty', ['verdict: Ready, Pending by forming, null']],
    ['sleepy', ['verdict: Pending, Ready by slices-ready, waited']],
    ['ignored', ['create: Pending, Pending by forming, waited']],
    ['leaked', ['release: null, null by gone, unreleased']],
    ['cordoned', ['verdict: Ready, Retry by pod-cannot-start, could-not-train']],
  ])('the %s job has the disagreements %j', (name, expected) => {
    expect(of(name).map(inShort)).toEqual(expected);
  });

  test('it names the split job, its cause, and the time for which it could not train', () => {
    const byRule = Object.fromEntries(of('split').map((found) => [found.rule, found]));
    expect(Object.keys(byRule).sort()).toEqual(['dead-host', 'earlier-pods', 'pods-across-slices']);
    const split = byRule['pods-across-slices'];
    expect(split).toMatchObject({
      installed: { verdict: 'Ready' },
      slicegate: { verdict: 'Retry', message: expect.stringContaining('lie across 2 Slices') },
      chips: 128,
      until: null,
    });
    expect(split.evidence).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ kind: 'Slice', state: '4x4x4, ACTIVE, 2 pods of 2 replicas' }),
        expect.objectContaining({ kind: 'Node', name: 'split-b0-c0-n0', state: 'not-ready' }),
        expect.objectContaining({ kind: 'Pod', node: 'split-b0-c0-n0', state: 'terminating' }),
      ]),
    );
    expect(plain.json.savings).toContainEqual(
      expect.objectContaining({
        cost: 'could-not-train',
        times: 2,
        chipSeconds: 128 * split.seconds + 64 * of('cordoned')[0].seconds,
      }),
    );
  });

  test("it lists GKE's unknown states, and prints a controller's message as text", () => {
    const state = { kind: 'slice-state', value: 'ON_FIRE/False', count: 1 };
    expect(plain.json.gke.unknown).toContainEqual(state);
    expect(of('needless')[0].installed.message).toBe(HOSTILE);
    expect(plain.stdout + plain.stderr).not.toMatch(CONTROL_CHARACTER);
  });

  test('--redact leaves the rules and states, and no name or message', () => {
    expect(redacted.flat).toMatch(
      /namespace-\w{8}\/workload-\w{8}: Ready, not Retry \(pods-across-slices\)/,
    );
    expect(redacted.flat).toMatch(/could not train: 2 times.*slice-state ON_FIRE/);
    const secrets = [...Object.keys(PLAYS), 'split', 'default', 'theirs', '-b0-', 'says', 'secret'];
    expect(secrets.filter((word) => redacted.flat.includes(word))).toEqual([]);
  });

  test('the audit log shows only reads, even under a user who may write', () => {
    const lines = readFileSync(join(scratch.path, 'audit.log'), 'utf8').trim().split('\n');
    const events = lines.map((line) => JSON.parse(line));
    for (const name of ['reader', 'admin']) {
      const verbs = events
        .filter(({ user }) => user.username === userOf(name))
        .map((it) => it.verb);
      expect(new Set(verbs)).toEqual(new Set(['get', 'list', 'watch']));
    }
    expect(events.filter(({ responseStatus }) => responseStatus?.code === 403)).toEqual([]);
  });
});

test('--for ends it, and a right that is missing is named', async () => {
  const lister = await userWho(cluster, ['list'], ['*']);
  const [refused, misused] = await Promise.all([
    slicegate(cluster, ['shadow'], { kubeconfig: lister }),
    slicegate(cluster, ['shadow', '--for=soon']),
  ]);
  // On a busy machine a run can end before it has compared anything.
  const timed = await until('a timed run finds differences', async () => {
    const run = await slicegate(cluster, ['shadow', '--for=1s', '--leader-elect']);
    return (run.code !== 0 || /\d+ differences/.test(run.flat)) && run;
  });
  expect([timed.code, refused.code, misused.code]).toEqual([0, 1, 2]);
  expect(timed.flat).toMatch(/found no disagreement\. Too new to tell from lag: \d+ differences/);
  expect(refused.stderr).toMatch(/You may not list and watch .*deploy\/reader\.yaml/);
});
