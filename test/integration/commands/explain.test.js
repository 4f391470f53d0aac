import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { withoutPolicy } from '../../../src/admission/published-policy.js';
import { DEPLOYMENTS } from '../../../src/cli/inspect/controller.js';
import { NAMESPACE } from '../../../src/config/installation.js';
import { LEASES } from '../../../src/runtime/lease.js';
import { CUSTOM, JOBS, PODS } from '../../../src/sandbox/kinds.js';
import { dryRunCreate } from '../../../src/sandbox/writes.js';
import { startCluster } from '../../support/cluster.js';
import { startController } from '../../support/controller.js';
import {
  clockAhead,
  CONTROL_CHARACTER,
  DEPLOYMENT,
  follow,
  HOSTILE,
  LEASE,
  readerOf,
  setDeployment,
  setLease,
  slicegate,
  userWho,
  widestLine,
} from '../../support/operator.js';
import { startTap } from '../../support/tap.js';
import { until } from '../../support/until.js';
import { CHECK, createCheck, podSet, setCondition, submit } from '../../support/workloads.js';

const FLAGS = ['--activation-timeout=60m', '--max-retries=1'];
const MINUTE_MS = 60_000;
let cluster, api, gke, controller;

beforeAll(async () => {
  cluster = await startCluster({
    crds: ['Workload', 'AdmissionCheck', 'Slice', 'LocalQueue', 'ClusterQueue'],
  });
  ({ api } = cluster);
  await Promise.all([NAMESPACE, 'team'].map(cluster.addNamespace));
  await createCheck(api);
  await createCheck(api, 'budget', 'example.com/budget');
  await setDeployment(cluster, FLAGS);
  gke = await cluster.startGke({ labelNodes: false });
  controller = await startController(cluster, FLAGS);
});
afterAll(() => cluster?.stop());

const explain = (args, options) => slicegate(cluster, ['explain', ...[args].flat()], options);
const explained = async (name, options) =>
  (await explain([name, '-o', 'json'], options)).json.workloads[0];
const cubeJob = (name, { count = 1, ...rest } = {}) =>
  submit(api, { name, podSets: [podSet({ shape: '4x4x4', tpus: 64, count })], ...rest });
async function hostsOf(prefix, cubes = 1) {
  const fleet = await cluster.addFleet({ prefix, cubes, wholeCubeNodes: true });
  return fleet.cubes.flatMap(({ nodes }) => nodes);
}

describe('a job whose second Slice is forming', () => {
  let workload, slow, deadline;
  beforeAll(async () => {
    gke.holdForming('two-b0-c1');
    workload = await cubeJob('two', { count: 2 });
    await workload.reserve(await hostsOf('two', 2));
    const { message } = await workload.until('Pending', /^1 of 2 Slices ready: .* is ACTIVATING/);
    [, slow, deadline] = /(s-\S+) is .* until (\S+)/.exec(message);
    await until(
      'it is annotated',
      async () => (await workload.annotations())['slicegate.dev/slices'],
    );
  });

  test("has quota, placement, each Slice, the revisions, the controller's deadline and the next step", async () => {
    const { code, stdout, flat } = await explain('job/two');
    const target = (await workload.annotations())['slicegate.dev/update-revision'];
    expect(code).toBe(0);
    expect(flat).toContain(
      `Workload default/two of job/two Not running yet: 1 of 2 Slices ready: ${slow} is ACTIVATING`,
    );
    expect(flat).toMatch(/Quota reserved \w+ ago LocalQueue queue, ClusterQueue queue/);
    expect(flat).toContain(
      'main: 2 pods for 2 Slices of 4x4x4 on 2 nodes: two-b0-c0-n0, two-b0-c1-n0',
    );
    expect(flat).toMatch(/is ACTIVE on two-b0-c0 s-\S+ is ACTIVATING on two-b0-c1/);
    expect(flat).toContain(`Revision current none, target ${target} Deadline ${deadline} (in `);
    expect(flat).toContain('Next Once every Slice is ready, the check turns Ready');
    expect(flat).not.toMatch(/Not read|Note/);
    expect(widestLine(stdout)).toBeLessThanOrEqual(80);
  });

  test('-o json has the documented fields', async () => {
    const text = expect.any(String);
    expect((await explain(['two', '-ojson'])).json).toEqual({
      time: text,
      flags: 'deployment',
      policySource: 'deployment',
      leader: { state: 'none', instance: null, renewedAt: null },
      jobWithoutWorkload: null,
      unreadable: [],
      workloads: [
        {
          namespace: 'default',
          name: 'two',
          owner: { kind: 'Job', name: 'two' },
          state: 'pending',
          summary: text,
          quota: {
            reserved: true,
            since: text,
            localQueue: 'queue',
            clusterQueue: 'queue',
            flavors: [],
            message: null,
          },
          checks: [{ name: CHECK, ours: true, state: 'Pending', since: text, message: text }],
          placement: [
            {
              podSets: ['main'],
              pods: 2,
              shape: '4x4x4',
              slices: 2,
              nodes: ['two-b0-c0-n0', 'two-b0-c1-n0'],
            },
          ],
          slices: [
            expect.objectContaining({ phase: 'active' }),
            {
              name: slow,
              shape: '4x4x4',
              partitions: ['two-b0-c1'],
              phase: 'forming',
              detail: 'ACTIVATING',
              holders: [],
            },
          ],
          pods: null,
          policy: {
            check: null,
            slicePolicy: null,
            obstacle: null,
            fields: expect.arrayContaining([
              { field: 'activationTimeout', value: '1h', source: 'deployment' },
            ]),
          },
          shortages: [],
          maintenance: [],
          replicas: [],
          repairs: [],
          lastFailure: null,
          lastEviction: null,
          revisions: { current: null, target: text },
          deadline,
          decision: { rule: 'forming', reason: text, verdict: 'Pending', actions: [] },
          next: { message: text, commands: [] },
        },
      ],
    });
  });

  test("times out by the Deployment's flags", async () => {
    const after = async (minutes) =>
      (await explained('two', { env: clockAhead(minutes * MINUTE_MS) })).decision;
    expect(await after(30)).toMatchObject({ rule: 'forming' });
    expect(await after(61)).toMatchObject({
      rule: 'timed-out',
      reason: expect.stringContaining('--activation-timeout=1h'),
      actions: ['set the check to Retry', 'delete 1 Slice'],
    });
  });

  test('does not time out by the default flags when it may not read the real ones', async () => {
    const kinds = ['workloads', 'admissionchecks', 'slices', 'nodes'];
    const kubeconfig = await userWho(cluster, ['list'], kinds);
    const { flat } = await explain('two', { kubeconfig, env: clockAhead(30 * MINUTE_MS) });
    expect(flat).toContain('Not running yet: 1 of 2 Slices ready');
    expect(flat).toContain(`Deadline ${deadline}`);
    expect(flat).toContain('You may not get deployments.apps');
    expect(flat).toContain('this assumes the defaults');
  });

  test('times out by the policy that the leader published, when it may not read the flags', async () => {
    const kinds = ['workloads', 'admissionchecks', 'slices', 'nodes', 'pods'];
    const kubeconfig = await userWho(cluster, ['list'], kinds);
    const env = clockAhead(61 * MINUTE_MS);
    expect((await explain(['two', '-ojson'], { kubeconfig, env })).json).toMatchObject({
      policySource: 'admission-check',
      workloads: [{ decision: { reason: expect.stringContaining('--activation-timeout=1h') } }],
    });
  });

  test.each([
    ['nodes', 'Nodes', ['slices', 'admissionchecks']],
    ['slices.accelerator.gke.io', 'Slices', ['nodes', 'admissionchecks']],
    ['admissionchecks.kueue.x-k8s.io', 'AdmissionChecks', ['nodes', 'slices']],
  ])('draws no verdict from %s that the user may not list', async (hidden, kind, others) => {
    const kubeconfig = await userWho(cluster, ['get', 'list'], ['workloads', ...others]);
    const { code, flat } = await explain('two', { kubeconfig });
    expect(code).toBe(0);
    expect(flat).toContain(`You may not list ${hidden}.`);
    expect(flat).toContain(
      `Not running: the check slices is Pending. 1 of 2 Slices ready: ${slow}`,
    );
    expect(flat).toContain(`depends on ${kind}, which could not be read`);
    expect(flat).toContain(`Deadline ${deadline}`);
    expect(flat).not.toMatch(/is gone|Retry|not created|no check/);
  });
});

describe('the life of a job', () => {
  test('it runs, fails, is evicted, and recovers elsewhere', async () => {
    const [first, second] = await hostsOf('life', 2);
    const workload = await (await cubeJob('life')).run([first]);
    const current = await until('it is promoted', async () => {
      return (await workload.annotations())['slicegate.dev/current-revision'];
    });
    const kubeconfig = await userWho(cluster, ['list'], ['workloads', 'admissionchecks', 'slices']);
    expect(await explained('life', { kubeconfig })).toMatchObject({
      state: 'running',
      decision: { rule: 'running' },
      revisions: { current, target: current },
    });

    const [slice] = await workload.slices();
    await gke.failSlice(slice.metadata.name, HOSTILE);
    await workload.until('Retry');
    const failed = await explain('life');
    expect(failed.flat).toMatch(/asked for a Retry\. Slice s-\S+ is FAILED \(a\\u001b\[31m/);
    expect(failed.flat).toContain('Kueue evicts the job, and then places it again');
    expect(failed.stdout).not.toMatch(CONTROL_CHARACTER);

    await workload.evict();
    expect((await explain('life')).flat).toMatch(
      /Kueue is evicting it.*Failure RuntimeFailure.*FAILED/,
    );

    await workload.unreserve();
    const form = gke.holdForming('life-');
    await workload.reserve([second]);
    const { revisions } = await explained('life');
    expect(revisions).toEqual({ current, target: expect.not.stringContaining(current) });
    form();
    await workload.until('Ready');
    expect(await explained('life')).toMatchObject({
      summary: expect.stringMatching(/^About to start: 1 Slice ready/),
      lastFailure: { reason: 'RuntimeFailure', recovered: true },
    });
  });

  test('it names who holds the nodes, and the holder tells when it lets go', async () => {
    const hosts = await hostsOf('held');
    const earlier = await (await cubeJob('earlier', { namespace: 'team' })).run(hosts);
    await earlier.startPod(hosts[0]);
    await earlier.finish();
    await until('it drains', async () => {
      const [{ metadata }] = await earlier.slices();
      return metadata.annotations['slicegate.dev/draining-since'];
    });
    const next = await cubeJob('next');
    await next.reserve(hosts);
    await next.until('Pending', /to leave its nodes/);

    expect((await explain('next')).flat).toMatch(
      /is not created yet on held-b0-c0 held by Slice s-\S+ of Workload team\/earlier: being released, 1 pod on it/,
    );
    expect((await explain(['earlier', '-A'])).flat).toMatch(
      /Finished .* Quota given back .* released when its pods have ended, in \w+ at the latest/,
    );
    const kinds = ['workloads', 'admissionchecks', 'slices', 'nodes'];
    const kubeconfig = await userWho(cluster, ['list'], kinds);
    const blind = await explain(['earlier', '-n', 'team'], { kubeconfig });
    expect(blind.flat).toContain('depends on Pods, which could not be read');
    expect(blind.flat).not.toContain('will delete');
  });

  test("it says when the check that holds the job up is not slicegate's", async () => {
    const workload = await cubeJob('costly', { checks: [CHECK, 'budget'] });
    await workload.reserve(await hostsOf('costly'));
    await workload.until('Ready');
    expect((await explain('costly')).flat).toContain(
      "Not running: waiting for the check budget, which is not slicegate's",
    );
  });

  async function deactivate(workload) {
    await workload.until('Rejected');
    await workload.edit(({ spec }) => (spec.active = false));
    await workload.requeue('DeactivatedDueToAdmissionCheck');
  }

  test('a Rejected job with a mistake is resubmitted as a new job, on the same cluster', async () => {
    const podSets = [podSet({ shape: '4x8x4', tpus: 64, count: 2 })];
    const workload = await submit(api, { name: 'twisted', podSets });
    await workload.reserve(['a', 'b']);
    await deactivate(workload);
    const { stdout, flat } = await explain(['twisted', '--context', 'sandbox']);
    expect(flat).toContain('Rejected: Pod set main: write 4x8x4 as 4x4x8.');
    expect(flat).toContain('setting spec.active does not requeue it');
    expect(stdout).toMatch(/^ +kubectl delete job\/twisted -n default --context=sandbox$/m);
  });

  test('a job that was Rejected for its failures needs only a new Workload', async () => {
    const workload = await cubeJob('unlucky');
    await workload.editStatus(({ status }) => (status.admissionChecks[0].retryCount = 1));
    await workload.reserve(['no-such-node']);
    await deactivate(workload);
    expect(await explained('unlucky')).toMatchObject({
      state: 'rejected',
      summary: expect.stringMatching(/^Rejected: Gave up .* Node no-such-node is gone/),
      next: { commands: ['kubectl delete workload unlucky -n default'] },
    });
  });

  test('the command given for a deactivated Workload reactivates it', async () => {
    const workload = await cubeJob('paused');
    await workload.edit(({ spec }) => (spec.active = false));
    await follow(cluster, (await explained('paused')).next.commands);
    expect((await workload.get()).spec.active).toBe(true);
  });
});

describe('the pods that it reads', () => {
  let kubeconfig, hosts, crashing;
  const asReader = (...args) => slicegate(cluster, [...args, '-n', 'lab'], { kubeconfig });
  beforeAll(async () => {
    await cluster.addNamespace('lab');
    kubeconfig = await readerOf(cluster, 'lab');
    hosts = await hostsOf('lab');
    crashing = await (await cubeJob('crashing', { namespace: 'lab' })).run(hosts);
    const { metadata } = await crashing.startPod(hosts[0]);
    const container = { name: 'main', image: 'i', imageID: '', ready: false, restartCount: 3 };
    const containerStatuses = [
      { ...container, state: { waiting: { reason: 'CrashLoopBackOff' } } },
    ];
    await cluster.mergePatch(PODS, metadata, { status: { containerStatuses } }, 'status');
  });

  async function podListsOf(...args) {
    const tap = await startTap(cluster, { tls: true });
    expect((await explain(args, { kubeconfig: tap.kubeconfig })).code).toBe(0);
    return tap.requests
      .filter(({ kind }) => kind === 'pods')
      .map(({ path }) => decodeURIComponent(path));
  }

  test('with the reader roles, both commands see a crash and lack nothing', async () => {
    for (const args of [['explain', 'job/crashing'], ['status']]) {
      const { flat } = await asReader(...args);
      expect(flat).toMatch(/1 failing to start.*CrashLoopBackOff/);
      expect(flat).not.toMatch(/Running|Not read/);
    }
    const others = cluster.kubectl(['get', 'pods', '-n', 'team'], { kubeconfig });
    await expect(others).rejects.toThrow('Forbidden');
  });

  test('a user who may not list its pods is not told that the job runs', async () => {
    const kubeconfig = await userWho(cluster, ['list'], ['workloads', 'admissionchecks', 'slices']);
    const { flat } = await explain(['crashing', '-n', 'lab'], { kubeconfig });
    expect(flat).toContain('Admitted, with pods that could not be read');
    expect(flat).toContain('You may not list pods in lab.');
  });

  test("are the whole Workload's, though the name is that of a part of the job", async () => {
    const nodes = await hostsOf('parts', 2);
    const whole = await (await cubeJob('whole', { namespace: 'lab', count: 2 })).run(nodes);
    const { metadata } = await whole.startPod(nodes[0]);
    await whole.startPod(nodes[1]);
    const labels = { part: 'first' };
    await cluster.mergePatch(PODS, metadata, { metadata: { labels } });
    const owner = { apiVersion: 'jobset.x-k8s.io/v1alpha2', kind: 'JobSet', name: 'w', uid: 'u' };
    const spec = { restartPolicy: 'Never', containers: [{ name: 'main', image: 'i' }] };
    await api.create(JOBS, {
      metadata: {
        name: 'part',
        namespace: 'lab',
        ownerReferences: [{ ...owner, controller: true }],
      },
      spec: {
        suspend: true,
        manualSelector: true,
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec },
      },
    });
    const [{ name, pods }] = (await asReader('explain', 'job/part', '-ojson')).json.workloads;
    expect([name, pods.unready]).toMatchObject(['whole', [{ cause: 'starting', count: 2 }]]);
  });

  test("are the job's own, and those on the nodes that it waits for", async () => {
    const own = (name) => expect.stringMatching(`/namespaces/lab/pods.*job-name=${name}`);
    expect(await podListsOf('crashing', '-n', 'lab')).toEqual([own('crashing')]);

    await crashing.finish();
    const heir = await cubeJob('heir', { namespace: 'lab' });
    await heir.reserve(hosts);
    await heir.until('Pending', /to leave its nodes|earlier job/);
    const lists = await podListsOf('heir', '-n', 'lab');
    expect(lists).toContainEqual(expect.stringContaining(`spec.nodeName=${hosts[0]}`));
    expect(lists.filter((path) => !/job-name=|spec.nodeName=lab-/.test(path))).toEqual([]);
    const { flat } = await asReader('explain', 'crashing');
    expect(flat).toContain("depends on other jobs' Pods, which could not be read");
    expect(flat).toContain('You may not list pods of other jobs.');
    expect(flat).not.toContain('slicegate will');
  });
});

describe('a job that has no quota', () => {
  test('is told each thing that stands between it and the queue', async () => {
    const workload = await cubeJob('waiting');
    const summary = async () => (await explained('waiting')).summary;
    expect(await summary()).toBe('Not running: LocalQueue queue does not exist in default.');

    const metadata = { name: 'queue', namespace: 'default' };
    await api.create(CUSTOM.LocalQueue, { metadata, spec: { clusterQueue: 'fleet' } });
    expect(await summary()).toBe('Not running: ClusterQueue fleet does not exist.');

    const listing = (...names) => ({
      spec: { admissionChecksStrategy: { admissionChecks: names.map((name) => ({ name })) } },
    });
    await api.create(CUSTOM.ClusterQueue, {
      metadata: { name: 'fleet' },
      ...listing(CHECK, 'budget'),
    });
    expect(await summary()).toContain('AdmissionCheck budget is not Active');

    await cluster.mergePatch(CUSTOM.ClusterQueue, { name: 'fleet' }, listing(CHECK));
    await workload.editStatus((stored) => setCondition(stored, 'QuotaReserved', 'False', 'NoFit'));
    expect((await explain('waiting')).flat).toContain(
      'waiting for Kueue to reserve quota. Quota not reserved LocalQueue queue, ClusterQueue fleet Kueue says: NoFit',
    );
  });

  test.each([
    ['sound', { shape: '2x2x1' }, 'Kueue reserves them and slicegate forms the Slices'],
    ['shapeless', {}, 'Pod set main uses TPUs but names no shape'],
    ['tpuless', { shape: '2x2x1', tpus: 0 }, 'It gets no Slice'],
  ])('is promised Slices only if it asks for some: %s', async (name, set, next) => {
    await submit(api, { name, podSets: [podSet(set)] });
    expect((await explain(name)).flat).toContain(next);
  });

  test('is told of a mistake before it has waited for quota', async () => {
    await submit(api, { name: 'short', podSets: [podSet({ shape: '4x4x4', count: 15 })] });
    expect((await explain('short')).flat).toContain(
      'Not running, and it never will. Pod set main: 4x4x4 needs 16 pods at 4 TPUs a pod, and there are 15',
    );
  });

  test.each([
    ['unlabelled', {}, 'It has no label kueue.x-k8s.io/queue-name'],
    ['unseen', { 'kueue.x-k8s.io/queue-name': 'queue' }, 'Kueue has made no Workload for it'],
  ])('the Job %s has no Workload', async (name, labels, summary) => {
    const spec = { suspend: true, template: podSet({}).template };
    await api.create(JOBS, { metadata: { name, namespace: 'default', labels }, spec });
    expect(await explain(`job/${name}`)).toMatchObject({
      code: 0,
      flat: expect.stringContaining(summary),
    });
  });
});

describe('names', () => {
  beforeAll(async () => {
    const owner = {
      apiVersion: 'leaderworkerset.x-k8s.io/v1',
      kind: 'LeaderWorkerSet',
      name: 'serve',
      uid: 'u',
    };
    for (const name of ['group-0', 'group-1', 'old'])
      await cubeJob(name, { metadata: { ownerReferences: [owner] } }).then(
        (workload) => name === 'old' && workload.finish(),
      );
  });

  test.each([
    ['lws/serve', ['group-0', 'group-1']],
    ['LeaderWorkerSets.leaderworkerset.x-k8s.io serve', ['group-0', 'group-1']],
    ['serve', ['group-0', 'group-1']],
    ['workload/old', ['old']],
  ])('%s finds %j', async (words, names) => {
    const { json } = await explain([...words.split(' '), '-o', 'json']);
    expect(json.workloads.map(({ name }) => name)).toEqual(names);
  });

  test.each([
    [
      'job/serve',
      1,
      'found no Workload for job/serve in namespace default. Did you mean leaderworkerset/serve?',
    ],
    ['earlier', 1, 'Pass -n NAMESPACE, or -A to search all.'],
    ['..', 1, 'found no Workload for ..'],
    ['a\x1b[2J,b=c', 1, 'found no Workload for a\\u001b[2j,b=c'],
    ['job/', 2, 'write NAME or KIND/NAME'],
  ])('%j exits with %d', async (name, code, message) => {
    expect(await explain(name)).toMatchObject({
      code,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  });

  test('a user who may not read Workloads is told so, not that there is none', async () => {
    const kubeconfig = await userWho(cluster, ['list'], ['nodes']);
    expect(await explain('two', { kubeconfig })).toMatchObject({
      code: 1,
      stderr:
        'slicegate: cannot look for two. You may not list workloads.kueue.x-k8s.io in default.\n',
    });
  });
});

describe('a controller that cannot act', () => {
  test('a create that is refused shows, though only the controller remembers it', async () => {
    const policy = { name: 'no-refused-slices' };
    const objects = [
      {
        kind: 'ValidatingAdmissionPolicy',
        spec: {
          matchConstraints: {
            resourceRules: [
              {
                apiGroups: ['*'],
                apiVersions: ['*'],
                operations: ['CREATE'],
                resources: ['slices'],
              },
            ],
          },
          validations: [
            {
              expression: "!object.spec.partitionIds[0].startsWith('refused')",
              message: 'not today',
            },
          ],
        },
      },
      {
        kind: 'ValidatingAdmissionPolicyBinding',
        spec: { policyName: policy.name, validationActions: ['Deny'] },
      },
    ];
    for (const object of objects) {
      const input = JSON.stringify({
        apiVersion: 'admissionregistration.k8s.io/v1',
        metadata: policy,
        ...object,
      });
      await cluster.kubectl(['apply', '-f', '-'], { input });
    }
    const spec = { type: 'tpu7x', topology: '4x4x4', partitionIds: ['refused'] };
    await until('the policy is in force', () =>
      dryRunCreate(api, CUSTOM.Slice, { metadata: { name: 'probe' }, spec }).then(
        () => false,
        ({ message }) => message.includes('not today'),
      ),
    );
    const workload = await cubeJob('refused');
    await workload.reserve(await hostsOf('refused'));
    const { message } = await workload.until('Pending', /was refused/);
    const { decision, deadline } = await explained('refused');
    expect(`${decision.reason}. Waiting until ${deadline} at most`).toBe(message);
  });

  test('with the leader gone, it says so, and what a leader would do', async () => {
    await controller.stop();
    await api.remove(DEPLOYMENTS, DEPLOYMENT);
    await setLease(cluster, { renewedAt: Date.now() - MINUTE_MS, seconds: 15 });
    const workload = await cubeJob('stranded');
    await workload.reserve(await hostsOf('stranded'));
    expect((await explain('stranded')).flat).toContain(
      'No controller is leading, so nothing moves: run slicegate doctor. A leader would add its finalizer and create 1 Slice.',
    );
    await api.remove(LEASES, LEASE);
    expect((await explain('stranded')).flat).toContain(
      'slicegate will add its finalizer and create 1 Slice',
    );
    expect(await workload.slices()).toEqual([]);
  });

  test('with no policy to be found, it predicts no timeout from the defaults', async () => {
    const check = withoutPolicy(await api.get(CUSTOM.AdmissionCheck, { name: CHECK }));
    const { status } = check;
    await cluster.mergePatch(CUSTOM.AdmissionCheck, { name: CHECK }, { status }, 'status');
    const { flat } = await explain('two', { env: clockAhead(30 * MINUTE_MS) });
    expect(flat).toContain('the check slices is Pending. 1 of 2 Slices ready');
    expect(flat).toContain("depends on the controller's flags, which could not be read");
  });
});
