import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { parseAllDocuments } from 'yaml';
import { SEVERITIES } from '../../../src/cli/doctor/finding.js';
import { CONFIG_MAPS } from '../../../src/admission/stored-history.js';
import { SERVICES } from '../../../src/cli/doctor/webhooks.js';
import { DEPLOYMENTS } from '../../../src/cli/inspect/controller.js';
import * as installed from '../../../src/config/installation.js';
import { parseRunArguments } from '../../../src/config/options.js';
import { SLICE_POLICIES } from '../../../src/config/slice-policy.js';
import { NODES, resource } from '../../../src/kube/resources.js';
import { issue } from '../../../src/runtime/certificates/issue.js';
import { SECRETS } from '../../../src/runtime/certificates/resources.js';
import { LEASES } from '../../../src/runtime/lease.js';
import { CRDS, CUSTOM, MUTATING_WEBHOOKS } from '../../../src/sandbox/kinds.js';
import { freePort } from '../../../src/sandbox/ports.js';
import { createWebhookHandler } from '../../../src/webhook/server/handler.js';
import { startCluster } from '../../support/cluster.js';
import { DEPLOY, deployedContainer } from '../../support/installation.js';
import {
  clockAhead,
  CONTROL_CHARACTER,
  createSlice,
  DEPLOYMENT,
  HOSTILE,
  idle,
  LEASE,
  ownedBy,
  setLease,
  setReadyReplicas,
  slicegate,
  userWho,
  widestLine,
} from '../../support/operator.js';
import { yamlBlocksOf } from '../../support/docs.js';
import { ROOT } from '../../support/paths.js';
import { secretData } from '../../support/tls.js';
import { eventually, until } from '../../support/until.js';
import { CONTROLLER, podSet, stamp, submit } from '../../support/workloads.js';

const [MINUTE_MS, DAY_MS] = [60_000, 86_400_000];
const ROLES = resource('rbac.authorization.k8s.io/v1', 'ClusterRole', 'clusterroles');
const HOOKS = { name: installed.WEBHOOK_CONFIGURATION_NAME };
const SECRET = { namespace: installed.NAMESPACE, name: installed.CERTIFICATE_SECRET_NAME };
const SERVICE = { ...SECRET, name: installed.WEBHOOK_SERVICE_NAME };
const HOSTS = [`${installed.WEBHOOK_SERVICE_NAME}.${installed.NAMESPACE}.svc`];
const [QUEUE, FLAVOR, CHECK] = [{ name: 'tpu-fleet' }, { name: 'tpu7x' }, { name: 'tpu-slices' }];
const label = (name) => `cloud.google.com/${name}`;
const [BLOCK, CUBE] = [label('gce-topology-block'), label('gke-tpu-partition-4x4x4-id')];
const HOSTNAME = 'kubernetes.io/hostname';

const KUEUE = { namespace: 'kueue-system', name: 'kueue-controller-manager' };
const KUEUE_CONFIG = { namespace: 'kueue-system', name: 'kueue-manager-config' };
const CONFIG_FILE = 'controller_manager_config.yaml';
/** The recommended settings, as the docs give them. */
const [RECOMMENDED, FOR_ELASTIC_JOBS] = yamlBlocksOf('reference/kueue-settings');

let cluster, api, cubes, webhookServer, servedPair;
/** Each test breaks the healthy set-up in its own way, and these mend it. */
const undos = [];

const doctor = (args = [], options = {}) => slicegate(cluster, ['doctor', ...args], options);
const findings = async (options) => (await doctor(['-o', 'json'], options)).json.findings;
const forget = ({ metadata: { name, namespace, labels }, ...rest }) => ({
  ...rest,
  metadata: { name, namespace, labels },
});

async function edit(kind, id, change) {
  const before = await api.get(kind, id);
  const after = structuredClone(before);
  change(after);
  await api.update(kind, after);
  undos.push(async () => {
    const { resourceVersion } = (await api.get(kind, id)).metadata;
    await api.update(kind, { ...before, metadata: { ...before.metadata, resourceVersion } });
  });
}

function discard(kind, id) {
  undos.push(async () => {
    await cluster.mergePatch(kind, id, { metadata: { finalizers: null } });
    await api.remove(kind, id);
  });
}

async function add(kind, manifest) {
  await api.create(kind, manifest);
  discard(kind, manifest.metadata);
}

async function takeAway(kind, id) {
  const before = await api.get(kind, id);
  await api.remove(kind, id);
  undos.push(async () => {
    await api.create(kind, forget(before));
    if (before.status) await cluster.mergePatch(kind, id, { status: before.status }, 'status');
  });
}

function setActive(kind, id, status, message = 'set by the test') {
  const active = { type: 'Active', status, reason: 'Test', message, lastTransitionTime: stamp() };
  return cluster.mergePatch(kind, id, { status: { conditions: [active] } }, 'status');
}

async function addCheck(name, controllerName) {
  await add(CUSTOM.AdmissionCheck, { metadata: { name }, spec: { controllerName } });
  await setActive(CUSTOM.AdmissionCheck, { name }, 'True');
}

const listChecks = (...admissionChecks) =>
  edit(
    CUSTOM.ClusterQueue,
    QUEUE,
    ({ spec }) => (spec.admissionChecksStrategy = { admissionChecks }),
  );

async function addQueueWithPolicy() {
  const [policy, check] = parseAllDocuments(yamlBlocksOf('tasks/policies')[0]).map((one) =>
    one.toJS(),
  );
  await add(SLICE_POLICIES, policy);
  await add(CUSTOM.AdmissionCheck, check);
  await setActive(CUSTOM.AdmissionCheck, check.metadata, 'True');
  const { spec } = await api.get(CUSTOM.ClusterQueue, QUEUE);
  spec.admissionChecksStrategy = { admissionChecks: [check.metadata] };
  await add(CUSTOM.ClusterQueue, { metadata: { name: 'experiments' }, spec });
}

const setArguments = (...args) =>
  edit(DEPLOYMENTS, DEPLOYMENT, ({ spec }) => (spec.template.spec.containers[0].args = args));

function kueueDeployment(id = KUEUE, args = []) {
  const labels = { 'app.kubernetes.io/name': 'kueue', 'control-plane': 'controller-manager' };
  const manager = {
    name: 'manager',
    image: 'example.com:5000/kueue:v0.19.2',
    args: [`--config=/${CONFIG_FILE}`, ...args],
    volumeMounts: [{ name: 'config', mountPath: `/${CONFIG_FILE}`, subPath: CONFIG_FILE }],
  };
  const volumes = [{ name: 'config', configMap: { name: KUEUE_CONFIG.name } }];
  const template = { metadata: { labels }, spec: { containers: [manager], volumes } };
  return { metadata: { ...id, labels }, spec: { selector: { matchLabels: labels }, template } };
}

const editKueue = (change) =>
  edit(DEPLOYMENTS, KUEUE, ({ spec }) => change(spec.template.spec.containers[0]));

const configureKueue = (text) =>
  edit(CONFIG_MAPS, KUEUE_CONFIG, ({ data }) => (data[CONFIG_FILE] = text));

/** Kueue's schema keeps the topologyName of a flavor from changing. */
async function useTopologyNamed(topologyName) {
  const flavor = forget(await api.get(CUSTOM.ResourceFlavor, FLAVOR));
  await takeAway(CUSTOM.ResourceFlavor, FLAVOR);
  await add(CUSTOM.ResourceFlavor, { ...flavor, spec: { ...flavor.spec, topologyName } });
}

async function useLevels(...labels) {
  const levels = labels.map((nodeLabel) => ({ nodeLabel }));
  await add(CUSTOM.Topology, { metadata: { name: 'other' }, spec: { levels } });
  await useTopologyNamed('other');
}

async function useCertificate(hosts, validity) {
  const issued = await issue(hosts, Date.now(), validity);
  const data = secretData(issued);
  const earlier = servedPair;
  webhookServer.setSecureContext((servedPair = issued.server));
  undos.push(() => webhookServer.setSecureContext((servedPair = earlier)));
  await edit(SECRETS, SECRET, (secret) => (secret.data = data));
  await edit(MUTATING_WEBHOOKS, HOOKS, ({ webhooks }) => {
    for (const { clientConfig } of webhooks) clientConfig.caBundle = data['ca.crt'];
  });
}

/** Serves the real webhooks on loopback, and has their Service lead there and nowhere else. */
async function serveWebhooks() {
  const options = parseRunArguments([]).webhook;
  webhookServer = createServer(createWebhookHandler({ options, log: { info() {}, warn() {} } }));
  // By default an idle connection is closed after 5 s, just as the API server may be reusing it.
  webhookServer.keepAliveTimeout = 0;
  await once(webhookServer.listen(0, '127.0.0.1'), 'listening');
  cluster.onStop(() => webhookServer.close().closeAllConnections());
  await api.remove(SERVICES, SERVICE);
  const spec = { type: 'ExternalName', externalName: '127.0.0.1' };
  await api.create(SERVICES, { metadata: SERVICE, spec });
  await edit(MUTATING_WEBHOOKS, HOOKS, ({ webhooks }) => {
    for (const { clientConfig } of webhooks)
      clientConfig.service.port = webhookServer.address().port;
  });
}

async function addSlice(name, partition, options) {
  await createSlice(cluster, name, partition, options);
  discard(CUSTOM.Slice, { name });
}

async function addWorkload(name, shape = '4x4x4', metadata = {}) {
  const podSets = [podSet({ shape, count: shape === '4x4x4' ? 16 : 4 })];
  const workload = await submit(api, { name, podSets, metadata, checks: [CHECK.name] });
  discard(CUSTOM.Workload, workload);
  return workload;
}

async function serveOnly(group, plural, kind, version) {
  const schema = { openAPIV3Schema: { type: 'object' } };
  await api.create(CRDS, {
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Cluster',
      names: { plural, kind },
      versions: [{ name: version, served: true, storage: true, schema }],
    },
  });
}

const withoutRule = (resourceName, verb) =>
  edit(ROLES, { name: 'slice-controller-manager-role' }, (role) => {
    role.rules = role.rules.flatMap((rule) =>
      rule.resources?.includes(resourceName)
        ? [{ ...rule, verbs: [...rule.verbs.filter((one) => one !== verb), 'get'] }]
        : [rule],
    );
  });

beforeAll(async () => {
  cluster = await startCluster({
    crds: [
      'Workload',
      'AdmissionCheck',
      'Slice',
      'ClusterQueue',
      'LocalQueue',
      'ResourceFlavor',
      'Topology',
    ],
  });
  ({ api } = cluster);
  await cluster.kubectl(['apply', '-k', DEPLOY]);
  await cluster.kubectl(['apply', '-f', join(ROOT, 'examples/kueue-setup.yaml')]);
  ({ cubes } = await cluster.addFleet({ cubes: 2 }));
  await api.create(NODES, { metadata: { name: 'cpu-node', labels: { [HOSTNAME]: 'cpu-node' } } });
  await cluster.addNamespace(KUEUE.namespace);
  await api.create(DEPLOYMENTS, kueueDeployment());
  await api.create(CONFIG_MAPS, { metadata: KUEUE_CONFIG, data: { [CONFIG_FILE]: RECOMMENDED } });
  await setReadyReplicas(cluster, 2);
  await setLease(cluster);
  await setActive(CUSTOM.AdmissionCheck, CHECK, 'True');
  await serveWebhooks();
  await useCertificate(HOSTS);
  undos.length = 0;
  await eventually(async () => expect(await findings()).toEqual([]));
});
afterEach(async () => {
  while (undos.length > 0) await undos.pop()();
});
afterAll(() => cluster?.stop());

/** What is wrong, how to bring that about, and each finding that it must give, with its message. */
const CASES = [
  [
    'Kueue is old, and has its default settings',
    async () => {
      await editKueue((manager) => (manager.image = 'kueue:v0.9.5@sha256:0'));
      await configureKueue('kind: Configuration');
    },
    {
      'kueue-version': /Kueue is v0.9.5/,
      'kueue-reclaimable-pods': /stays queued for ever/,
      'kueue-node-fail-fast': /evicts the whole job before slicegate can repair it/,
      'kueue-warm-reuse': /TASRespectNodeAffinityPreferred is off/,
      'kueue-integration': /does not manage .*StatefulSet/,
    },
  ],
  [
    'Kueue has another name, and gates among its arguments',
    async () => {
      await takeAway(DEPLOYMENTS, KUEUE);
      await configureKueue(RECOMMENDED.replace(/^featureGates:\n( .*\n)*/m, ''));
      const gates =
        'ReclaimablePods=False, TASRespectNodeAffinityPreferred=1,ConcurrentAdmission=true,TopologyAwareScheduling=false,TASFailedNodeReplacementFailFast=0';
      await add(
        DEPLOYMENTS,
        kueueDeployment({ ...KUEUE, name: 'helm' }, ['-feature-gates', gates]),
      );
    },
    {
      'kueue-topology-off': /assigns no nodes/,
      'kueue-node-taints': /a quarantine, a hold/,
      'kueue-concurrent-admission': /node selector/,
    },
  ],
  ...[
    ['v0.19.2', '', '30m'],
    ['v0.18.6', 'waitForPodsReady: { timeout: 5m }', '5m'],
    ['v0.18.6', ''],
    ['v0.19.2', FOR_ELASTIC_JOBS],
  ].map(([version, settings, timeout]) => [
    `a job has min-replicas, and Kueue ${version} has ${JSON.stringify(settings)}`,
    async () => {
      await editKueue((manager) => (manager.image = `kueue:${version}`));
      await configureKueue(RECOMMENDED + settings);
      const elastic = podSet({ shape: '4x4x4', count: 32 });
      Object.assign(elastic.template.metadata.annotations, {
        'slicegate.dev/recovery': 'repair',
        'slicegate.dev/min-replicas': '1',
      });
      discard(CUSTOM.Workload, await submit(api, { name: 'elastic', podSets: [elastic] }));
    },
    {
      ...(version !== 'v0.19.2' && { 'kueue-version': /v0.18.6/ }),
      ...(timeout && {
        'kueue-recovery-timeout': new RegExp(`recoveryTimeout is ${timeout}.* default/elastic`),
      }),
    },
  ]),
  [
    'the Deployment is gone',
    async () => {
      await takeAway(DEPLOYMENTS, DEPLOYMENT);
      await takeAway(LEASES, LEASE);
    },
    { 'controller-missing': /no Deployment slice-controller-controller-manager/ },
  ],
  ['a controller leads from outside the cluster', () => takeAway(DEPLOYMENTS, DEPLOYMENT), {}],
  [
    'no pod is ready, and the Lease is stale',
    async () => {
      await setReadyReplicas(cluster, 0);
      await setLease(cluster, { renewedAt: Date.now() - 5 * MINUTE_MS, seconds: 15 });
      undos.push(
        () => setReadyReplicas(cluster, 2),
        () => setLease(cluster),
      );
    },
    {
      'controller-down': /0 of 2 replicas ready/,
      'lease-stale': /pod-a last renewed the Lease 5m\w* ago.*tpu-slices still says Active=True/,
    },
  ],
  [
    'the Lease was given up',
    () => edit(LEASES, LEASE, ({ spec }) => delete spec.holderIdentity),
    {
      'lease-stale': /Nobody holds the Lease/,
    },
  ],
  [
    'a flag is mistyped',
    () => setArguments('--leader-elect', '--activation-timeout=soon'),
    {
      'controller-flags': /--activation-timeout/,
    },
  ],
  [
    'two replicas do not elect',
    () => setArguments(),
    { 'controller-unelected': /2 replicas/, 'dead-host-grace-off': /stays terminating/ },
  ],
  [
    'the roles are those of an earlier release',
    async () => {
      await takeAway(ROLES, { name: 'slicegate-repair' });
      await setArguments('--leader-elect');
    },
    {
      'dead-host-grace-off': /is off/,
      'permissions-for-features': /may not delete pods, patch pods, patch pods\/status, get jobs/,
    },
  ],
  [
    'those roles are kept, and --dead-host-grace is on',
    () => takeAway(ROLES, { name: 'slicegate-repair' }),
    {
      'permissions-for-dead-hosts': /patch pods\/status\. So --dead-host-grace/,
      'permissions-for-features': /may not get jobs/,
    },
  ],
  [
    'the role lacks verbs',
    async () => {
      await withoutRule('slices', 'delete');
      await withoutRule('events', 'create');
    },
    {
      'permissions-missing': /may not delete slices.accelerator.gke.io\. /,
      'permissions-optional': /may not create events.events.k8s.io\. /,
    },
  ],

  [
    'there is no check of ours',
    () => takeAway(CUSTOM.AdmissionCheck, CHECK),
    {
      'check-missing': /accelerator.gke.io\/slice/,
    },
  ],
  [
    'a second queue has a check and a policy of its own, as docs/tasks/policies.md shows',
    addQueueWithPolicy,
    {},
  ],
  [
    'one queue lists two',
    async () => {
      await addCheck('second', CONTROLLER);
      await listChecks(CHECK, { name: 'second' });
    },
    { 'check-duplicate': /second, tpu-slices/ },
  ],
  [
    '--keep-queue-position is on, and the queue preempts by priority',
    () => setArguments(...deployedContainer().args, '--keep-queue-position'),
    { 'queue-position-unkept': /can never act .* tpu-fleet preempts by priority/ },
  ],
  [
    '--keep-queue-position is on, and the queue does not preempt',
    async () => {
      await setArguments(...deployedContainer().args, '--keep-queue-position');
      await edit(CUSTOM.ClusterQueue, QUEUE, ({ spec }) => delete spec.preemption);
    },
    {},
  ],
  [
    'the check is not Active',
    async () => {
      await setActive(CUSTOM.AdmissionCheck, CHECK, 'False', 'no Slice API');
      undos.push(() => setActive(CUSTOM.AdmissionCheck, CHECK, 'True'));
    },
    { 'check-inactive': /halts every queue that lists it: no Slice API/ },
  ],
  [
    'no queue lists it',
    () => edit(CUSTOM.ClusterQueue, QUEUE, ({ spec }) => delete spec.admissionChecksStrategy),
    {
      'check-unused': /No ClusterQueue lists AdmissionCheck tpu-slices/,
      'queue-without-check': /tpu-fleet admits jobs to flavor tpu7x without/,
    },
  ],
  [
    'it is listed for the wrong flavor',
    () => listChecks({ ...CHECK, onFlavors: ['cpu-only'] }),
    {
      'queue-without-check': /flavor tpu7x/,
    },
  ],
  ...[
    ['provisioning-request', /ProvisioningRequest check rival/],
    ['multikueue', /MultiKueue check rival/],
  ].map(([name, message]) => [
    `a ${name} check is beside it`,
    async () => {
      await addCheck('rival', `kueue.x-k8s.io/${name}`);
      await listChecks(CHECK, { name: 'rival' });
    },
    { 'check-deadlock': message },
  ]),
  [
    'such a check is on another flavor',
    async () => {
      await addCheck('rival', 'kueue.x-k8s.io/provisioning-request');
      await listChecks(
        { ...CHECK, onFlavors: ['tpu7x'] },
        { name: 'rival', onFlavors: ['cpu-only'] },
      );
    },
    {},
  ],
  [
    'the queue lists a check that does not exist',
    () => listChecks(CHECK, { name: 'ghost' }),
    {
      'queue-halted': /AdmissionCheck ghost does not exist/,
    },
  ],
  [
    'the queue lists a flavor that does not exist',
    () => takeAway(CUSTOM.ResourceFlavor, { name: 'cpu-only' }),
    {
      'queue-halted': /ResourceFlavor cpu-only does not exist/,
    },
  ],
  [
    'Kueue has stopped the queue',
    async () => {
      await setActive(CUSTOM.ClusterQueue, QUEUE, 'False', 'is stopped');
      undos.push(() => setActive(CUSTOM.ClusterQueue, QUEUE, 'True'));
    },
    { 'queue-halted': /reserves no quota: is stopped/ },
  ],

  [
    'the flavor has no Topology',
    () => useTopologyNamed(undefined),
    { 'flavor-without-topology': /tpu7x/ },
  ],
  [
    'its Topology does not exist',
    () => useTopologyNamed('ghost'),
    { 'topology-missing': /Topology ghost/ },
  ],
  [
    'the cube is no level',
    () => useLevels(BLOCK, HOSTNAME),
    { 'topology-levels': /lacks the level \S+4x4x4-id/ },
  ],
  [
    'the levels are swapped',
    () => useLevels(CUBE, BLOCK, HOSTNAME),
    { 'topology-levels': /out of order/ },
  ],
  ["the Topology is that of GKE's guide", () => useLevels(BLOCK, CUBE, HOSTNAME), {}],
  [
    'a sub-slice waits on that Topology',
    async () => {
      await useLevels(BLOCK, CUBE, HOSTNAME);
      await addWorkload('small', '2x2x4');
    },
    { 'topology-shape': /default\/small asks for 2x2x4/ },
  ],
  [
    'Nodes lack labels',
    async () => {
      const unlabel = (name, key) =>
        edit(NODES, { name }, ({ metadata }) => delete metadata.labels[key]);
      await unlabel(cubes[0].nodes[0], BLOCK);
      await unlabel(cubes[0].nodes[1], label('gke-tpu-partition-2x2x1-id'));
    },
    {
      'node-labels': /gce-topology-block is missing from 1 Node \(tpu-b0-c0-n00\)/,
      'node-outside-topology':
        /2x2x1-id of Topology tpu-partitions is no label of 1 Node \(tpu-b0-c0-n01\)/,
    },
  ],
  [
    'there are no TPU Nodes',
    () => Promise.all(cubes.flatMap(({ nodes }) => nodes).map((name) => takeAway(NODES, { name }))),
    {
      'nodes-missing': /No Node has the label/,
    },
  ],

  [
    'the webhooks are not registered',
    () => takeAway(MUTATING_WEBHOOKS, HOOKS),
    {
      'webhook-missing': /no MutatingWebhookConfiguration/,
    },
  ],
  [
    'the webhooks are those of an earlier release',
    () =>
      edit(MUTATING_WEBHOOKS, HOOKS, (configuration) => {
        configuration.webhooks = configuration.webhooks.filter(
          ({ rules }) => !rules[0].resources.includes('deployments'),
        );
      }),
    { 'webhook-newer-kind': /registered for Deployment,/ },
  ],
  [
    'one webhook is missing, and one is wide',
    () =>
      edit(MUTATING_WEBHOOKS, HOOKS, ({ webhooks }) => {
        webhooks.shift();
        delete webhooks[0].matchConditions;
      }),
    {
      'webhook-kind': /registered for Job,/,
      'webhook-wide': /mjobset.kb.io has no matchConditions/,
    },
  ],
  [
    'their Service is gone',
    () => takeAway(SERVICES, SERVICE),
    {
      'webhook-unserved': /Service \S+ does not exist/,
    },
  ],
  [
    'nothing answers at their Service',
    async () => {
      const port = await freePort();
      await edit(MUTATING_WEBHOOKS, HOOKS, ({ webhooks }) => {
        for (const { clientConfig } of webhooks) clientConfig.service.port = port;
      });
    },
    { 'webhook-unreachable': /Job, StatefulSet, Deployment, Pod .* failed calling webhook "mjob/ },
  ],
  [
    'a selector keeps jobs from their webhook',
    () =>
      edit(MUTATING_WEBHOOKS, HOOKS, ({ webhooks }) => {
        for (const webhook of webhooks.filter(({ rules }) => rules[0].resources[0] === 'jobs'))
          webhook.namespaceSelector = { matchLabels: { team: 'nobody' } };
      }),
    { 'webhook-bypassed': /a Job with an invalid shape in namespace default got past/ },
  ],
  [
    'their server is off',
    () => setArguments(...deployedContainer().args, '--webhook-bind-address=0'),
    {
      'webhook-unserved': /turns their server off/,
    },
  ],
  [
    'a caBundle is empty',
    () =>
      edit(MUTATING_WEBHOOKS, HOOKS, ({ webhooks }) => delete webhooks[1].clientConfig.caBundle),
    {
      'certificate-untrusted': /webhook mjobset.kb.io, .* holds no certificate/,
    },
  ],
  [
    'the certificate is for another name',
    () => useCertificate(['elsewhere.svc']),
    {
      'certificate-untrusted':
        /holds no unexpired certificate for slice-controller-webhook-service/,
    },
  ],
  [
    'the certificate has expired',
    () => useCertificate(HOSTS, { from: 0, to: DAY_MS }),
    {
      'certificate-untrusted': /expired at 1970-01-02T00:00:00Z/,
    },
  ],
  [
    'it was not renewed',
    () => useCertificate(HOSTS, { from: 0, to: Date.now() + DAY_MS }),
    {
      'certificate-expiring': /was due for renewal/,
    },
  ],
  [
    'the certificate comes from files',
    async () => {
      await setArguments(...deployedContainer().args, '--webhook-cert-path=/certs');
      await takeAway(SECRETS, SECRET);
    },
    {},
  ],

  [
    'Slices of two shapes share nodes, and jobs are kept off the hand-made ones',
    async () => {
      await setArguments(...deployedContainer().args, '--avoid-hand-made-slices');
      await addSlice('cube', cubes[0], { annotations: idle() });
      await addSlice('part', cubes[0].partitions['2x2x4'][2], { shape: '2x2x4' });
      await addSlice('apart', cubes[1].partitions['2x2x4'][2], { shape: '2x2x4' });
    },
    {
      'slice-overlap': /Slice cube \(idle; ACTIVE\) shares nodes with part \(not made by/,
    },
  ],
  [
    'a Slice was made by hand',
    () => addSlice('by-hand', cubes[0]),
    { 'slice-hand-made': /Slice by-hand .* Kueue cannot see it/ },
  ],
  [
    "a Slice's Workload was replaced",
    async () => {
      const workload = await addWorkload('again');
      await workload.reserve(cubes[1].nodes);
      await addSlice('old', cubes[0], { annotations: ownedBy({ ...workload, uid: 'earlier' }) });
      await addSlice('new', cubes[1], { annotations: ownedBy(workload) });
    },
    { 'slice-orphaned': /Slice old .* default\/again is gone/ },
  ],
  ['a Slice drains, one forms and one is being deleted, all in good time', addSlowThings, {}],
  [
    'all that has taken hours',
    addSlowThings,
    {
      'slice-orphaned': /Slice draining .* is deleted/,
      'slice-stuck-forming': /Slice forming has not been ready for 2h/,
      'slice-stuck-deleting': /Slice leaving was deleted 2h\w* ago .* example.com\/hold/,
      'workload-stuck-deleting': /default\/ended was deleted 2h/,
    },
    clockAhead(120 * MINUTE_MS),
  ],
];

async function addSlowThings() {
  const ended = await addWorkload('ended', '4x4x4', { finalizers: [CONTROLLER] });
  await ended.remove();
  const annotations = { ...ownedBy(ended), 'slicegate.dev/draining-since': stamp() };
  await addSlice('draining', cubes[0], { annotations });
  await addSlice('forming', cubes[1], { annotations: idle(), state: 'ACTIVATING' });
  await addSlice('leaving', cubes[1], { finalizers: ['example.com/hold'] });
  await api.remove(CUSTOM.Slice, { name: 'leaving' });
}

const API_FINDINGS = ['job-api', 'slice-api', 'kueue-api'];

describe('slicegate doctor', () => {
  test('finds nothing in deploy/ with examples/kueue-setup.yaml', async () => {
    const { code, stdout, flat } = await doctor(['-A']);
    expect(code).toBe(0);
    expect(stdout.match(/ ok$/gm)).toHaveLength(9);
    expect(flat).toMatch(/ No findings\. $/);
  });

  test.each(CASES.map(([name, provoke, expected, env]) => ({ name, provoke, expected, env })))(
    '$name',
    async ({ provoke, expected, env }) => {
      await provoke();
      const wanted = Object.entries(expected).map(([id, message]) => ({
        id,
        severity: SEVERITIES[id],
        message: expect.stringMatching(message),
        fix: expect.stringMatching(/\w+ .*\.$/),
      }));
      // The server's authorizer learns of a changed role a moment later.
      await eventually(
        async () => {
          const { code, json } = await doctor(['-o', 'json'], { env });
          expect(json.findings).toMatchObject(wanted);
          expect(code).toBe(wanted.some(({ severity }) => severity !== 'advice') ? 1 : 0);
        },
        { timeoutMs: 20_000 },
      );
    },
  );

  test('every finding has a case', () => {
    const provoked = CASES.flatMap(([, , expected]) => Object.keys(expected));
    expect(new Set([...provoked, ...API_FINDINGS])).toEqual(new Set(Object.keys(SEVERITIES)));
  });

  test('prints each finding with its fix, within 80 columns and with no control character', async () => {
    await setActive(CUSTOM.AdmissionCheck, CHECK, 'False', HOSTILE);
    undos.push(() => setActive(CUSTOM.AdmissionCheck, CHECK, 'True'));
    await addSlice('lost', cubes[0], { annotations: ownedBy({ namespace: 'a', name: 'b' }) });
    const { code, stdout, flat } = await doctor();
    expect(code).toBe(1);
    expect(flat).toMatch(
      /Queues 1 error .* Slices 1 warning error: check-inactive .*\\u001b.* Fix: /,
    );
    expect(flat).toContain('kubectl delete slices.accelerator.gke.io lost 1 error, 1 warning.');
    expect(stdout).not.toMatch(CONTROL_CHARACTER);
    expect(widestLine(stdout)).toBeLessThanOrEqual(80);
  });

  test('prints what docs/reference/commands.md shows', async () => {
    await listChecks({ ...CHECK, onFlavors: ['cpu-only'] });
    const page = readFileSync(join(ROOT, 'docs/reference/commands.md'), 'utf8');
    expect((await doctor()).stdout).toBe(/\$ slicegate doctor\n([^`]*)/.exec(page)[1]);
  });

  test('takes nothing that it may not read for missing, or for healthy', async () => {
    await addSlice('owned', cubes[0], { annotations: ownedBy({ namespace: 'a', name: 'b' }) });
    const kubeconfig = await userWho(cluster, ['list'], ['slices']);
    const { code, flat } = await doctor([], { kubeconfig });
    expect(code).toBe(0);
    expect(flat).toContain('Slices not fully checked');
    expect(flat).toContain('You may not list workloads.kueue.x-k8s.io.');
    expect(flat).toContain('No findings in what could be checked.');
    expect(flat).toContain('doctor could check almost nothing: 8 of 9 areas');
  });

  test('does not call the webhooks healthy when it may not make the dry runs', async () => {
    const kubeconfig = await userWho(cluster, ['get', 'list'], ['*']);
    const { code, flat } = await doctor(['-n', 'kueue-system'], { kubeconfig });
    expect(code).toBe(0);
    expect(flat).toContain('Webhooks not fully checked');
    expect(flat).toContain('You may not create jobs.batch in kueue-system.');
  });

  test("draws nothing from a configuration of Kueue's that is not YAML", async () => {
    await configureKueue('featureGates: [');
    const { code, flat } = await doctor();
    expect(flat).toContain('No findings');
    expect(code).toBe(0);
    expect(flat).toContain('Kueue v0.19.2: not fully checked');
    expect(flat).toContain('kueue-system/kueue-manager-config does not hold valid YAML');
    expect(flat).not.toMatch(/advice|almost nothing/);
  });

  test('names APIs that are missing, or served at another version', async () => {
    await serveOnly('jobset.x-k8s.io', 'jobsets', 'JobSet', 'v1alpha1');
    await cluster.deleteCrd('Slice');
    await serveOnly('accelerator.gke.io', 'slices', 'Slice', 'v1alpha1');
    await cluster.deleteCrd('Topology');
    const all = await until('all three are found', async () => {
      const found = await findings();
      return (
        JSON.stringify(found).match(/only at v1alpha1/g)?.length === 2 &&
        found.length === 3 &&
        found
      );
    });
    expect(all).toMatchObject([
      {
        id: 'kueue-api',
        message: 'The cluster does not serve Topology at kueue.x-k8s.io/v1beta2.',
      },
      { id: 'slice-api', commands: [expect.stringContaining('--enable-slice-controller')] },
      { id: 'job-api', message: expect.stringContaining('JobSet at jobset.x-k8s.io/v1alpha2') },
    ]);
  });
});
