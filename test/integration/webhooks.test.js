import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { createLog } from '../../src/runtime/log.js';
import { installCrd } from '../../src/sandbox/crds/install.js';
import { ownCrd } from '../../src/sandbox/crds/own.js';
import { setAt } from '../../src/webhook/job/fields.js';
import { createWebhookHandler } from '../../src/webhook/server/handler.js';
import { JOB_KINDS, QUEUED_LATER_ROUTE } from '../../src/webhook/kinds.js';
import { DEFAULT_WEBHOOK_OPTIONS } from '../../src/config/policy.js';
import { runCli } from '../support/cli.js';
import { startCluster, USUAL_CRDS } from '../support/cluster.js';
import {
  ACCELERATOR,
  cpuPod,
  deployment,
  job,
  jobSet,
  leaderWorkerSet,
  pod,
  QUEUE,
  QUEUED_KINDS,
  SHAPE,
  statefulSet,
  TOPOLOGY,
  TPU,
  tpuPod,
  trainingRuntime,
  trainJob,
} from '../support/job-manifests.js';
import { ROOT } from '../support/paths.js';
import { until } from '../support/until.js';

const KINDS = Object.keys(QUEUED_KINDS);
const shipped = parse(readFileSync(join(ROOT, 'deploy/webhooks.yaml'), 'utf8'));

const REQUIRED = 'kueue.x-k8s.io/podset-required-topology';

let cluster;
let server;
let down = false;
let reports = [];
let names = 0;

const kubectl = (args, object) =>
  cluster.kubectl([...args, '-f', '-'], { input: JSON.stringify(object) });

const stored = async (args, object) => JSON.parse(await kubectl([...args, '-o', 'json'], object));
const named = (object) => ({ ...object, metadata: { ...object.metadata, name: `job-${names++}` } });

/** The shipped registration, with this test's server in place of the Service. */
function registration() {
  const webhooks = shipped.webhooks.map((webhook) => ({
    ...webhook,
    clientConfig: {
      url: `https://127.0.0.1:${server.address().port}${webhook.clientConfig.service.path}`,
      caBundle: cluster.caBundle,
    },
  }));
  return { ...shipped, webhooks };
}

async function post(url, body) {
  const ca = Buffer.from(cluster.caBundle, 'base64');
  const headers = {
    'Content-Type': 'application/json',
    ...(url.startsWith(cluster.server) && { Authorization: `Bearer ${cluster.adminToken}` }),
  };
  const sending = request(url, { method: 'POST', ca, headers }).end(body);
  const [[response]] = await Promise.all([once(sending, 'response'), once(sending, 'finish')]);
  return {
    status: response.statusCode,
    warning: response.headers.warning,
    body: await text(response),
  };
}

/** Creates through the API server, and resolves to `{ status, warning, object }` or a `message`. */
async function create(object) {
  const root = object.kind === 'Pod' ? 'api' : 'apis';
  const url = `${cluster.server}/${root}/${object.apiVersion}/namespaces/default/${object.kind.toLowerCase()}s`;
  const metadata = { ...object.metadata, name: `job-${names++}` };
  const { status, warning, body } = await post(url, JSON.stringify({ ...object, metadata }));
  const answer = JSON.parse(body);
  return status === 201 ? { status, warning, object: answer } : { status, message: answer.message };
}

function installOpenCrd(name) {
  const { kind, apiVersion, plural } = JOB_KINDS.find((candidate) => candidate.kind === name);
  const [group, version] = apiVersion.split('/');
  const { spec } = ownCrd('RayJob');
  const versions = [{ ...spec.versions[0], name: version }];
  return installCrd(cluster.api, {
    metadata: { name: `${plural}.${group}` },
    spec: { ...spec, group, names: { kind, plural }, versions },
  });
}

/** Plays a webhook that runs after slicegate's and queues every job that it is sent. */
async function queueLater(incoming, response) {
  const { request: asked, ...review } = JSON.parse(await text(incoming));
  const patch = [{ op: 'add', path: '/metadata/labels', value: { [QUEUE]: 'tpus' } }];
  const answer = { uid: asked.uid, allowed: true, patchType: 'JSONPatch' };
  response.setHeader('Content-Type', 'application/json');
  response.end(
    JSON.stringify({ ...review, response: { ...answer, patch: btoa(JSON.stringify(patch)) } }),
  );
}

beforeAll(async () => {
  cluster = await startCluster({
    crds: [...USUAL_CRDS, 'JobSet', 'LeaderWorkerSet', 'RayCluster', 'RayJob'],
  });
  await Promise.all(['RayService', 'TrainJob', 'TrainingRuntime'].map(installOpenCrd));
  const handler = createWebhookHandler({
    options: { ...DEFAULT_WEBHOOK_OPTIONS, preferWarmSlices: true },
    log: createLog('silent'),
    onReview: (report) => reports.push(report),
  });
  const tls = { cert: readFileSync(cluster.certificateFile), key: readFileSync(cluster.keyFile) };
  // When down, it keeps its port, which another test's server could otherwise be given.
  server = createServer(tls, (incoming, response) => {
    if (incoming.url.startsWith('/queue-later')) return queueLater(incoming, response);
    return down ? incoming.socket.destroy() : handler(incoming, response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cluster.onStop(() => server.close().closeAllConnections());

  // Over a registration such as Google's controller leaves: the same names, called for every object.
  const wide = [
    'mjob',
    'mjobset',
    'mleaderworkerset',
    'mraycluster',
    'mrayjob',
    'mstatefulset.slice-controller',
  ].map((name, index) => ({
    ...registration().webhooks[index],
    name: `${name}.kb.io`,
    objectSelector: undefined,
    matchConditions: undefined,
  }));
  await kubectl(['create'], {
    ...shipped,
    metadata: { name: 'zz-queue-later' },
    webhooks: [
      {
        ...registration().webhooks.at(-1),
        clientConfig: {
          url: `https://127.0.0.1:${server.address().port}/queue-later`,
          caBundle: cluster.caBundle,
        },
        objectSelector: { matchLabels: { 'queue-later': 'yes' } },
        matchConditions: undefined,
      },
    ],
  });
  await kubectl(['create'], { ...shipped, webhooks: wide });
  await until(
    'the wide webhooks are called',
    async () => (await create(job(cpuPod()))) && reports.length > 0,
  );
  await kubectl(['apply'], registration());
  await until('the narrow webhooks have replaced them', async () => {
    reports = [];
    return (await create(job(cpuPod()))).status === 201 && reports.length === 0;
  });
});
afterAll(() => cluster?.stop());
beforeEach(() => {
  reports = [];
  down = false;
});

test('every route is registered, and no other', () => {
  const routes = new Set(shipped.webhooks.map(({ clientConfig }) => clientConfig.service.path));
  expect([...routes]).toEqual([...JOB_KINDS.map(({ route }) => route), QUEUED_LATER_ROUTE]);
});

describe.each(KINDS)('a %s', (kind) => {
  const { make, templateOf } = QUEUED_KINDS[kind];

  test('is stored as slicegate check --print shows it', async () => {
    const manifest = make(tpuPod('2 X 2 X 4', { accelerator: null }), 4);
    const { object, warning } = await create(manifest);
    const { metadata, spec } = templateOf(object);
    expect(warning).toBeUndefined();
    expect(metadata.annotations).toMatchObject({
      [SHAPE]: '2x2x4',
      'kueue.x-k8s.io/podset-required-topology': expect.stringContaining('cloud.google.com/'),
    });
    expect(spec.nodeSelector).toEqual({ [ACCELERATOR]: 'tpu7x' });

    const { stdout } = await runCli(['check', '--print', '--add-preferred-node-affinity', '-'], {
      input: JSON.stringify(manifest),
    });
    const printed = templateOf(parse(stdout));
    expect(metadata.annotations).toEqual(printed.metadata.annotations);
    expect(spec.affinity).toEqual(printed.spec.affinity);
  });

  test('whose pods do not fill its shape is refused with the number needed', async () => {
    expect(await create(make(tpuPod('2x2x4'), 5))).toEqual({
      status: 403,
      message: expect.stringMatching(
        /denied the request: 2x2x4 needs \w+ 4 at 4 TPUs a pod; spec\.\S+ is 5$/,
      ),
    });
  });

  test('with TPUs only as a request, or only in a sidecar, still reaches the webhook', async () => {
    const requested = tpuPod('2x2x4', { resources: { requests: { [TPU]: 4 } } });
    expect((await create(make(requested, 4))).message).toContain('given only as a request');
    const sidecar = { ...tpuPod().spec.containers[0], name: 'side', restartPolicy: 'Always' };
    const beside = tpuPod('4x8x4', { resources: {}, spec: { initContainers: [sidecar] } });
    expect((await create(make(beside, 32))).message).toContain('write 4x8x4 as 4x4x8');
  });

  test('with a shape and TPUs by a resource claim is refused by name', async () => {
    const resourceClaims = [{ name: 'tpus', resourceClaimTemplateName: 'tpus' }];
    const template = tpuPod('2x2x4', { resources: {}, spec: { resourceClaims } });
    expect((await create(make(template, 4))).message).toMatch(/resourceClaims: .* by a claim/);
  });

  test('is not changed by a second apply or a replace, and a new size is judged', async () => {
    const manifest = named(make(tpuPod('2x2x4', { accelerator: null }), 4));
    const first = await stored(['apply'], manifest);
    expect((await stored(['apply'], manifest)).spec).toEqual(first.spec);
    // The API server gives a Job a selector, without which it refuses a replace.
    if (kind !== 'Job') expect((await stored(['replace'], manifest)).spec).toEqual(first.spec);
    const resized = { ...make(tpuPod('2x2x4'), 5), metadata: manifest.metadata };
    await expect(stored(['apply'], resized)).rejects.toThrow(/2x2x4 needs \w+ 4/);
  });

  test('that a later webhook queues gets the additions', async () => {
    const metadata = { labels: { 'queue-later': 'yes' } };
    const { object } = await create({ ...make(tpuPod('2x2x4'), 4), metadata });
    expect(object.metadata.labels).toMatchObject({ [QUEUE]: 'tpus' });
    expect(templateOf(object).metadata.annotations).toHaveProperty([REQUIRED]);
  });

  test("with slicegate down takes Kueue's edits, and can be labelled and deleted", async () => {
    const manifest = make(tpuPod('2x2x4'), 4);
    const canSuspend = JOB_KINDS.find((candidate) => candidate.kind === kind).suspend;
    if (canSuspend) setAt(manifest, canSuspend, true);
    const { object } = await create(manifest);
    down = true;
    const { metadata, spec } = templateOf(object);
    metadata.annotations['kueue.x-k8s.io/workload'] = 'train-1';
    spec.nodeSelector[TOPOLOGY] = '2x2x4';
    spec.tolerations = [...(spec.tolerations ?? []), { key: TPU, operator: 'Exists' }];
    object.metadata.labels.team = 'a';
    if (canSuspend) setAt(object, canSuspend, false);
    const running = await stored(['replace'], object);
    if (canSuspend) setAt(running, canSuspend, true);
    else running.spec.replicas = 0;
    await stored(['replace'], running);
    expect(await kubectl(['delete', '--wait=false'], object)).toContain('deleted');
  });

  test('with no shape is created with a warning', async () => {
    expect(await create(make(tpuPod(null), 4))).toMatchObject({
      status: 201,
      warning: expect.stringContaining('these tpu7x pods name no shape'),
    });
  });

  test('with slicegate down is created unless it is queued and uses tpu7x', async () => {
    down = true;
    const sparse = cpuPod();
    Object.assign(sparse.spec, { initContainers: null, nodeSelector: null });
    sparse.spec.containers[0].resources = null;
    const unaffected = {
      cpu: make(cpuPod(), 4),
      nulls: make(sparse, 4),
      zeroTpus: make(tpuPod(null, { tpus: 0 }), 4),
      zeroTpusAsText: make(tpuPod(null, { tpus: '0' }), 4),
      otherAccelerator: make(tpuPod(null, { accelerator: 'tpu-v6e-slice' }), 4),
      unqueued: { ...make(tpuPod('2x2x4'), 4), metadata: {} },
    };
    for (const [name, object] of Object.entries(unaffected))
      expect({ name, ...(await create(object)) }).toMatchObject({ name, status: 201 });
    expect((await create(make(tpuPod('2x2x4'), 4))).message).toContain('failed calling webhook');
  });
});

test('with slicegate down, jobs that have no TPU template at all are created', async () => {
  down = true;
  const rayJob = { ...QUEUED_KINDS.RayJob.make(), spec: { clusterSelector: { name: 'shared' } } };
  const headOnly = {
    ...QUEUED_KINDS.RayCluster.make(),
    spec: { headGroupSpec: { template: cpuPod() } },
  };
  const plain = { ...statefulSet(), metadata: {} };
  for (const object of [rayJob, headOnly, plain, statefulSet(cpuPod())])
    expect(await create(object)).toMatchObject({ status: 201 });
});

test.each([
  ['Deployment', deployment(tpuPod('2x2x1'))],
  ['Pod', pod(tpuPod('2x2x4'), 4)],
  ['TrainJob', trainJob(tpuPod('2x2x4'), 4)],
  ['TrainingRuntime', trainingRuntime(tpuPod('2x2x4'))],
])('a %s gets the additions, and is not changed by a second apply', async (_, object) => {
  const manifest = named(object);
  const first = await stored(['apply'], manifest);
  expect(JSON.stringify(first.spec)).toContain('partition-2x2x');
  expect((await stored(['apply'], manifest)).spec).toEqual(first.spec);
  down = true;
  expect(await kubectl(['label', 'team=a'], manifest)).toContain('labeled');
});

test('with slicegate down, only a queued TPU pod that no job has made is refused', async () => {
  down = true;
  const marked = (key) => {
    const object = pod(tpuPod('2x2x1', { annotations: { [`kueue.x-k8s.io/${key}`]: 'a' } }));
    object.metadata.ownerReferences = [{ apiVersion: 'v1', kind: 'Any', name: 'a', uid: 'a' }];
    return object;
  };
  const unqueued = pod(tpuPod('2x2x1'));
  delete unqueued.metadata.labels;
  for (const object of [
    pod(cpuPod()),
    unqueued,
    marked('workload'),
    marked('pod-suspending-parent'),
  ])
    expect(await create(object)).toMatchObject({ status: 201 });
  expect((await create(pod(tpuPod('2x2x1')))).message).toContain('failed calling webhook');
});

test('with slicegate down, even a queued TPU pod is created in a system namespace', async () => {
  down = true;
  const create = (namespace) => kubectl(['create', '-n', namespace], named(pod(tpuPod('2x2x1'))));
  await expect(create('default')).rejects.toThrow('failed calling webhook');
  for (const namespace of ['kube-system', 'kube-node-lease'])
    expect(await create(namespace)).toContain('created');
});

describe('a JobSet is refused just when the API server would refuse its Job', () => {
  const onExit = (onExitCodes, action = 'Ignore') => ({
    podFailurePolicy: {
      rules: [{ action, onExitCodes: { operator: 'In', values: [137], ...onExitCodes } }],
    },
  });
  const main = (fields) => ({ containers: [{ name: 'main', image: 'trainer', ...fields }] });
  const mount = main({ volumeMounts: [{ name: 'data', mountPath: '/data' }] });
  const cpu = (request, limit) =>
    main({ resources: { requests: { cpu: request }, limits: { cpu: limit } } });

  test.each([
    [true, onExit({ containerName: 'main' })],
    [true, { backoffLimitPerIndex: 3, maxFailedIndexes: 0 }, { restartPolicy: 'OnFailure' }],
    [true, { completionMode: 'NonIndexed', completions: undefined }],
    [true, {}, { ...mount, volumes: [{ name: 'data', emptyDir: {} }] }],
    [true, {}, cpu('900m', 1)],
    [false, onExit(), { restartPolicy: undefined }],
    [false, {}, { restartPolicy: 'Always' }],
    [false, { completions: undefined }],
    [false, { completionMode: 'NonIndexed', backoffLimitPerIndex: 3 }],
    [false, { completionMode: 'NonIndexed', successPolicy: { rules: [{ succeededCount: 1 }] } }],
    [false, { maxFailedIndexes: 0 }],
    [false, { ...onExit(), podReplacementPolicy: 'TerminatingOrFailed' }],
    [false, onExit({}, 'FailIndex')],
    [false, onExit({ values: [143, 137] })],
    [false, onExit({ values: [0] })],
    [false, onExit({ values: [] })],
    [false, onExit({ containerName: 'other' })],
    [false, { podFailurePolicy: { rules: [{ action: 'Ignore' }] } }],
    [false, {}, mount],
    [false, {}, cpu(2, '1500m')],
    [false, {}, main({ name: 'Main_1' })],
    [false, {}, { initContainers: main().containers }],
  ])('accepted: %s, with %j', async (...row) => {
    const [isAccepted, settings, podSettings] = row;
    const set = jobSet(['head', cpuPod()], ['workers', tpuPod(), 16]);
    const { spec } = set.spec.replicatedJobs[0].template;
    Object.assign(Object.assign(spec, settings).template.spec, podSettings);
    const child = {
      ...job(),
      metadata: {},
      spec: { completionMode: 'Indexed', ...structuredClone(spec) },
    };
    child.spec.template.spec.restartPolicy ??= 'OnFailure';
    expect((await create(child)).status).toBe(isAccepted ? 201 : 422);
    expect(await create(set)).toMatchObject(
      isAccepted
        ? { status: 201 }
        : { status: 403, message: expect.stringContaining("will refuse JobSet's Job") },
    );
  });
});

test('a queue label that is added by hand brings the additions', async () => {
  const manifest = job();
  manifest.spec.suspend = true;
  const { object } = await create({ ...manifest, metadata: {} });
  await kubectl(['label', `${QUEUE}=tpus`], object);
  const [queued] = (await stored(['get'], object)).items;
  expect(queued.spec.template.metadata.annotations).toHaveProperty([REQUIRED]);
  expect(queued.spec.template.spec.affinity).toBeDefined();
});

test("an overwritten annotation is told to the user, with the old value's control characters escaped", async () => {
  const annotations = { 'kueue.x-k8s.io/podset-slice-size': '8\n' };
  const { warning } = await create(job(tpuPod('4x4x4', { annotations })));
  expect(JSON.parse(warning.replace('299 - ', ''))).toContain('replaced "8\\n" with "16"');
});

test('a number for a shape in a custom resource is refused by name', async () => {
  const { message } = await create(QUEUED_KINDS.JobSet.make(tpuPod(444), 16));
  expect(message).toContain(`annotations[${SHAPE}] is 444 and must be a string`);
});

test("a LeaderWorkerSet with a TPU leader is grouped, and loses Kueue's offset", async () => {
  const worker = tpuPod('4x4x4', { annotations: { 'kueue.x-k8s.io/pod-index-offset': '1' } });
  const { object } = await create(leaderWorkerSet(worker, 16, tpuPod()));
  const { leaderTemplate, workerTemplate } = object.spec.leaderWorkerTemplate;
  expect(workerTemplate.metadata.annotations['kueue.x-k8s.io/podset-group-name']).toBe(
    'lws-super-slice-group',
  );
  expect(workerTemplate.metadata.annotations).toEqual(leaderTemplate.metadata.annotations);
});

describe("a LeaderWorkerSet's StatefulSet", () => {
  async function applied(object) {
    const args = [
      'apply',
      '--server-side',
      '--force-conflicts',
      '--field-manager=lws',
      '-o',
      'json',
    ];
    return JSON.parse(await kubectl(args, object));
  }

  test('gets the topology selector, and keeps it when it is applied again', async () => {
    const first = await applied(statefulSet());
    expect(first.spec.template.spec.nodeSelector).toEqual({
      [ACCELERATOR]: 'tpu7x',
      [TOPOLOGY]: '4x4x4',
    });
    const second = await applied(statefulSet());
    expect(second.spec.template).toEqual(first.spec.template);
    expect(second.metadata.generation).toBe(1);
    // The second call shows that the apply had dropped the selector.
    expect(reports.map(({ outcome }) => outcome)).toEqual(['mutated', 'mutated']);

    down = true;
    expect(await kubectl(['label', 'team=a'], statefulSet())).toContain('labeled');
  });
});

test('400 and 413 do not disturb the reviews after them', async () => {
  const { url } = registration().webhooks[0].clientConfig;
  expect((await post(url, '{"kind":"Job"}')).status).toBe(400);
  expect((await post(url, Buffer.alloc(9 * 2 ** 20))).status).toBe(413);
  expect((await create(job())).status).toBe(201);
  expect(reports.map(({ outcome }) => outcome)).toEqual(['bad-request', 'bad-request', 'mutated']);
});
