import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { Command } from 'commander';
import { defineFlags } from '../../src/config/flags.js';
import * as installed from '../../src/config/installation.js';
import { parseRunArguments } from '../../src/config/options.js';
import { SLICE_POLICIES } from '../../src/config/slice-policy.js';
import { describePermission, missingPermissions } from '../../src/kube/access.js';
import { permissionsFor } from '../../src/manager/permissions.js';
import { SECRETS, WEBHOOK_CONFIGURATIONS } from '../../src/runtime/certificates/resources.js';
import { CUSTOM, JOBS, PODS } from '../../src/sandbox/kinds.js';
import { startCluster } from '../support/cluster.js';
import { freePort, startController } from '../support/controller.js';
import { CHART, helmFor } from '../support/helm.js';
import { DEPLOY, deployFile, objectsIn, SERVICE_ACCOUNT } from '../support/installation.js';
import { job } from '../support/job-manifests.js';
import { slicegate, userWho } from '../support/operator.js';
import { ROOT } from '../support/paths.js';
import { requestTls } from '../support/tls.js';
import { eventually, until } from '../support/until.js';
import { CONTROLLER, podSet, submit } from '../support/workloads.js';

const IMAGE = { image: { repository: 'slicegate' } };
const DEFAULTS = {
  scope: '*',
  matchPolicy: 'Equivalent',
  namespaceSelector: {},
  objectSelector: {},
};
const DIGEST = `sha256:${'a'.repeat(64)}`;
const ON = { enabled: true };
/** Every option that deploy/ has as a component. */
const COMPONENTS = {
  monitoring: { prometheusOperator: ON, dashboard: true },
  networkPolicy: ON,
  priorityClass: { create: true },
};

let cluster;
let helm;

beforeAll(async () => {
  const queues = ['ClusterQueue', 'LocalQueue', 'ResourceFlavor', 'Topology'];
  cluster = await startCluster({ crds: ['Workload', 'AdmissionCheck', 'Slice', ...queues] });
  helm = await helmFor(cluster);
}, 600_000);
afterAll(() => cluster?.stop());

async function render(values, namespace = installed.NAMESPACE) {
  const args = ['template', 'any', CHART, `--namespace=${namespace}`];
  return objectsIn(await helm(args, { ...IMAGE, ...values })).filter(Boolean);
}

const find = (objects, kind, name) =>
  objects.find((one) => one.kind === kind && (!name || one.metadata.name === name));
const podIn = (objects) => find(objects, 'Deployment').spec.template.spec;
const optionsIn = (objects) => parseRunArguments(podIn(objects).containers[0].args);

/** The objects by kind and name, without Helm's marks and the defaults that the chart spells out. */
function comparable(objects) {
  const isHelms = /^app.kubernetes.io\/(instance|managed-by|part-of)$|^helm.sh\//;
  const others = (marks = {}) =>
    Object.fromEntries(Object.entries(marks).filter(([key]) => !isHelms.test(key)));
  // Kustomize adds empty lines to a folded expression.
  const compact = JSON.parse(JSON.stringify(objects).replace(/(\\n)+/g, '\\n'), (key, value) =>
    isDeepStrictEqual(value, DEFAULTS[key]) ? undefined : value,
  );
  return Object.fromEntries(
    compact.map(({ metadata: { labels, annotations, ...id }, ...object }) => [
      `${object.kind} ${id.name}`,
      { ...object, metadata: { ...id, labels: others(labels), annotations: others(annotations) } },
    ]),
  );
}

describe('the rendered chart', () => {
  test('equals deploy/, but for what a new fleet should turn on', async () => {
    const copy = join(cluster.directory, 'deploy');
    cpSync(DEPLOY, copy, { recursive: true });
    const uncommented = deployFile('kustomization.yaml').replace(/^# (components:| {2}- )/gm, '$1');
    writeFileSync(join(copy, 'kustomization.yaml'), uncommented);
    const built = await cluster.kubectl(['kustomize', copy]);
    const deployed = objectsIn(built).filter(({ kind }) => kind !== 'Namespace');
    const charted = await render(COMPONENTS);

    const [theirs, ours] = [deployed, charted].map((objects) => podIn(objects).containers[0]);
    const advice = [
      '--quarantine-after=2',
      '--quarantine-after-run-failures=3',
      '--creation-failure-timeout=5m',
      '--avoid-hand-made-slices=true',
      '--drain-on-maintenance=true',
      '--taint-failed-partitions',
      '--form-replacements',
      '--feature-gates=MoveFailedSlices=true',
    ];
    expect(parseRunArguments(ours.args)).toEqual(parseRunArguments([...theirs.args, ...advice]));
    Object.assign(theirs, { args: ours.args, imagePullPolicy: 'IfNotPresent' });
    expect(comparable(charted)).toEqual(comparable(deployed));
  });

  test('adds the Kueue set-up of examples/, and nothing optional unless asked', async () => {
    const plain = comparable(await render());
    const deployed = comparable(objectsIn(await cluster.kubectl(['kustomize', DEPLOY])));
    expect([...Object.keys(plain), `Namespace ${installed.NAMESPACE}`].sort()).toEqual(
      Object.keys(deployed).sort(),
    );
    const example = objectsIn(readFileSync(join(ROOT, 'examples/kueue-setup.yaml'), 'utf8'));
    expect(comparable(await render({ kueueSetup: ON }))).toEqual({
      ...plain,
      ...comparable(example),
    });
  });

  test.each(['123', 'true', `${installed.NAMESPACE}-2`])(
    'is wholly in a namespace called %s',
    async (namespace) => {
      const monitoring = { ...COMPONENTS.monitoring, googleManagedPrometheus: ON };
      const text = JSON.stringify(
        await render({ ...COMPONENTS, monitoring, certManager: ON }, namespace),
      );
      expect(new Set(text.match(/(?<="namespace":)[^,}]+/g))).toEqual(
        new Set([`"${namespace}"`, '"gmp-system"']),
      );
      expect(text.replaceAll(namespace, '')).not.toContain(installed.NAMESPACE);
    },
  );

  test('passes lint, and carries values to the pod and the NetworkPolicy', async () => {
    const digest = DIGEST;
    const scheduling = {
      imagePullSecrets: [{ name: 'registry' }],
      nodeSelector: { pool: 'system' },
      tolerations: [{ key: 'system', operator: 'Exists' }],
      affinity: { podAntiAffinity: {} },
    };
    const [webhookFrom, metricsFrom, apiServerTo] = [1, 2, 3].map((host) => [
      { ipBlock: { cidr: `192.0.2.${host}/32` } },
    ]);
    const values = {
      ...scheduling,
      image: { repository: 'registry.example:5000/slicegate', digest },
      flags: { 'max-retries': 1_000_000, 'repair-timeout': 0, 'quarantine-after': null },
      featureGates: { MoveFailedSlices: true },
      resources: { limits: { memory: '2Gi' } },
      env: [{ name: 'A', value: 'b' }],
      podLabels: { team: 'a', 'control-plane': 'other' },
      podAnnotations: { note: 'a' },
      priorityClass: { name: 'existing' },
      networkPolicy: { ...ON, webhookFrom, metricsFrom, apiServerTo },
    };
    await helm(['lint', '--strict', CHART], values);
    const objects = await render(values);
    const { selector, template } = find(objects, 'Deployment').spec;
    expect(template.metadata).toEqual({
      labels: { ...selector.matchLabels, team: 'a' },
      annotations: { note: 'a' },
    });
    expect(template.spec).toMatchObject({ ...scheduling, priorityClassName: 'existing' });
    expect(template.spec.containers[0]).toMatchObject({
      image: `registry.example:5000/slicegate@${digest}`,
      resources: { requests: { cpu: '500m' }, limits: { memory: '2Gi' } },
      env: values.env,
    });
    expect(optionsIn(objects).policy).toMatchObject({
      maxRetries: 1_000_000,
      repairTimeoutMs: 0,
      quarantineAfter: 0,
      moveFailedSlices: true,
      gkeSideRetry: true,
    });
    expect(find(objects, 'PriorityClass')).toBeUndefined();
    expect(find(objects, 'NetworkPolicy').spec).toMatchObject({
      ingress: [
        { from: webhookFrom, ports: [{ port: optionsIn(objects).webhookServer.address.port }] },
        { from: metricsFrom, ports: [{ port: optionsIn(objects).metricsServer.address.port }] },
      ],
      egress: [{ to: apiServerTo }],
    });
  });

  test.each([
    [{ image: {} }, /Set image.repository/],
    [{ image: { repository: 'slicegate:1.0' } }, /image.repository/],
    [{ image: { repository: 'slicegate', tag: 'sha256:abc' } }, /image.tag/],
    [{ replica: 3 }, /replica/],
    [{ flags: { 'activation-timout': '1m' } }, /activation-timout/],
    [{ flags: { 'activation-timeout': '0s' } }, /activation-timeout/],
    [{ flags: { 'drain-timeout': 60 } }, /drain-timeout/],
    [{ flags: { 'max-retries': -1 } }, /max-retries/],
    [{ flags: { 'leader-elect': false } }, /leader-elect/],
    [{ certManager: { issuerRef: { kind: 'ClusterIssuer' } } }, /issuerRef/],
  ])('refuses %j', (values, message) => expect(render(values)).rejects.toThrow(message));

  test.each([
    [DIGEST, `slicegate@${DIGEST}`],
    [`@${DIGEST}`, `slicegate@${DIGEST}`],
    [`v1@${DIGEST}`, `slicegate:v1@${DIGEST}`],
  ])('pulls the tag %s by its digest', async (tag, image) => {
    const objects = await render({ image: { repository: 'slicegate', tag } });
    expect(podIn(objects).containers[0].image).toBe(image);
  });

  test('is the same as a dependency of another chart, under an alias and a condition', async () => {
    const parent = join(cluster.directory, 'parent');
    cpSync(CHART, join(parent, 'charts/slicegate'), { recursive: true });
    const dependencies = [
      { name: 'slicegate', version: '*', alias: 'slices', condition: 'slices.enabled' },
    ];
    const chart = {
      apiVersion: 'v2',
      name: 'platform',
      version: '9.0.0',
      appVersion: '9',
      dependencies,
    };
    const values = {
      ...IMAGE,
      kueueSetup: ON,
      flags: { 'reuse-slices': false, 'max-retries': 5 },
    };
    writeFileSync(join(parent, 'Chart.yaml'), JSON.stringify(chart));
    writeFileSync(
      join(parent, 'values.yaml'),
      JSON.stringify({ global: { team: 'a' }, slices: { ...values, enabled: true } }),
    );
    const rendered = async (overrides) =>
      objectsIn(
        await helm(['template', 'any', parent, `--namespace=${installed.NAMESPACE}`], overrides),
      ).filter(Boolean);
    expect(await rendered({})).toEqual(await render(values));
    expect(await rendered({ slices: { enabled: false } })).toEqual([]);
  });

  test('has a value for each flag and gate, but for those that the chart itself must set', () => {
    const { flags, featureGates } = JSON.parse(deployFile('chart/values.schema.json')).properties;
    const command = defineFlags(new Command());
    const isWiring =
      /^(kubeconfig|context|feature-gates|leader-|metrics-|zap-|enable-http2)|-cert-|-address$/;
    const names = command.options
      .map((option) => option.name())
      .filter((name) => !isWiring.test(name));
    expect(Object.keys(flags.properties)).toEqual(names.sort());
    expect(Object.keys(featureGates.properties)).toEqual(
      Object.keys(command.opts().featureGates).sort(),
    );
  });

  test("with cert-manager, serves, injects and scrapes by cert-manager's Secret", async () => {
    const monitoring = { prometheusOperator: ON, googleManagedPrometheus: ON };
    const objects = await render({ certManager: ON, monitoring }, 'tpu');
    const { secretName, dnsNames, issuerRef } = find(objects, 'Certificate', 'slicegate').spec;
    const { metadata, webhooks } = find(objects, 'MutatingWebhookConfiguration');
    expect(metadata.annotations).toEqual({ 'cert-manager.io/inject-ca-from': 'tpu/slicegate' });
    expect(dnsNames).toEqual([`${webhooks[0].clientConfig.service.name}.tpu.svc`]);
    const authority = find(objects, 'Certificate', 'slicegate-authority').spec;
    expect(find(objects, 'Issuer', issuerRef.name).spec.ca.secretName).toBe(authority.secretName);
    expect(find(objects, 'Issuer', authority.issuerRef.name).spec).toEqual({ selfSigned: {} });

    const { volumes, containers } = podIn(objects);
    const { webhookServer, metricsServer } = optionsIn(objects);
    expect(volumes).toEqual([{ name: containers[0].volumeMounts[0].name, secret: { secretName } }]);
    for (const { certificateFiles } of [webhookServer, metricsServer])
      expect(certificateFiles.cert).toBe(`${containers[0].volumeMounts[0].mountPath}/tls.crt`);
    const trust = { serverName: dnsNames[0], ca: { secret: { name: secretName, key: 'ca.crt' } } };
    expect(find(objects, 'ServiceMonitor').spec.endpoints[0].tlsConfig).toEqual(trust);
    expect(find(objects, 'PodMonitoring').spec.endpoints[0].tls).toEqual(trust);
    expect(JSON.stringify(objects)).not.toMatch(
      /webhook-server-cert|mutatingwebhookconfigurations/,
    );

    const own = { kind: 'ClusterIssuer', name: 'internal' };
    const issued = (await render({ certManager: { ...ON, issuerRef: own } })).filter(
      ({ apiVersion }) => apiVersion === 'cert-manager.io/v1',
    );
    expect(issued.map(({ spec }) => spec.issuerRef)).toEqual([own]);
  });

  test('gives Google Managed Prometheus the same alerts, and the Secrets that it scrapes with', async () => {
    const objects = await render({ monitoring: { googleManagedPrometheus: ON } });
    const { groups } = objectsIn(deployFile('monitoring/alerts.yaml'))[0].spec;
    expect(find(objects, 'Rules').spec).toMatchObject({ groups });
    const { metadata, spec } = find(objects, 'PodMonitoring');
    expect(deployFile('monitoring/dashboard.json')).toContain(`job=\\"${metadata.name}\\"`);
    expect(spec.selector).toEqual(find(objects, 'Deployment').spec.selector);
    const [{ port, authorization, tls }] = spec.endpoints;
    expect(podIn(objects).containers[0].ports.map(({ name }) => name)).toContain(port);
    const secrets = [authorization.credentials.secret.name, tls.ca.secret.name];
    expect(find(objects, 'Role', 'slicegate-collector').rules[0].resourceNames).toEqual(secrets);
    for (const name of secrets) expect(find(objects, 'Secret', name)).toBeDefined();
    expect(find(objects, 'ServiceMonitor') ?? find(objects, 'PrometheusRule')).toBeUndefined();
  });
});

// These run in order. There is no kubelet, so the test runs the Deployment's arguments itself.
describe('a release whose name sorts before Kueue, in a namespace of its own', () => {
  const namespace = 'tpu-system';
  const RELEASE = ['a-fleet', CHART, `--namespace=${namespace}`];
  const VALUES = { ...IMAGE, ...COMPONENTS, monitoring: { dashboard: true }, kueueSetup: ON };
  const SECRET = { namespace, name: installed.CERTIFICATE_SECRET_NAME };
  const WEBHOOKS = { name: installed.WEBHOOK_CONFIGURATION_NAME };
  const ACCOUNT = {
    ...SERVICE_ACCOUNT,
    user: `system:serviceaccount:${namespace}:${installed.SERVICE_ACCOUNT_NAME}`,
  };
  let controller;
  let webhookPort;
  let token;
  let gke;
  let cubes;

  const get = async (...args) =>
    JSON.parse(await cluster.kubectl(['get', ...args, '-n', namespace, '-o=json']));
  const pod = async () => (await get('deployment', installed.DEPLOYMENT_NAME)).spec.template.spec;
  const bundles = async () =>
    (await cluster.api.get(WEBHOOK_CONFIGURATIONS, WEBHOOKS)).webhooks.map(
      ({ clientConfig }) => clientConfig.caBundle,
    );
  const lacking = async (account, flags) => {
    const { required, optional } = permissionsFor(parseRunArguments(flags), namespace);
    const missing = await missingPermissions(cluster.api, [...required, ...optional], account);
    return missing.map(describePermission);
  };

  async function reserved(name, cube, check) {
    const podSets = [podSet({ shape: '4x4x4', tpus: 64 })];
    const workload = await submit(cluster.api, { name, podSets, checks: [check] });
    workload.check = workload.check.bind(workload, check);
    await workload.reserve(cube.nodes);
    return workload;
  }

  beforeAll(async () => {
    ({ cubes } = await cluster.addFleet({ cubes: 3, wholeCubeNodes: true }));
    gke = await cluster.startGke();
  });

  test('installs, and its pod passes restricted pod security', async () => {
    await helm(['install', ...RELEASE, '--create-namespace'], VALUES);
    const [{ metadata }] = (await get('mutatingwebhookconfigurations')).items;
    expect(metadata.name > 'kueue-mutating-webhook-configuration').toBe(true);
    const restricted = 'pod-security.kubernetes.io/enforce=restricted';
    await cluster.kubectl(['label', 'namespace', namespace, restricted]);
    const spec = await pod();
    const created = await until('the pod is admitted', () =>
      cluster.api.create(PODS, { metadata: { namespace, name: 'ours' }, spec }),
    );
    expect(created.spec).toMatchObject({ priority: 1e9, preemptionPolicy: 'Never' });
  });

  test('runs under its ServiceAccount, with a certificate for its Service', async () => {
    const { serviceAccountName, containers } = await pod();
    await eventually(async () => expect(await lacking(ACCOUNT, containers[0].args)).toEqual([]));
    token = await cluster.serviceAccountToken(namespace, serviceAccountName);
    webhookPort = await freePort();
    const flags = [
      ...containers[0].args.filter((arg) => !arg.includes('-bind-address')),
      `--webhook-bind-address=127.0.0.1:${webhookPort}`,
    ];
    controller = await startController(cluster, flags, {
      kubeconfig: cluster.writeKubeconfig({ token }),
    });
    const { code } = await requestTls(`https://127.0.0.1:${webhookPort}/mutate-batch-v1-job`, {
      ca: atob((await bundles())[0]),
      servername: `${installed.WEBHOOK_SERVICE_NAME}.${namespace}.svc`,
    });
    expect(code).toBe(405);
  });

  test('has its Lease requests, and no others, served at the level of leader election', async () => {
    const levelOf = async (path) => {
      const { headers } = await requestTls(`${cluster.server}${path}`, { token });
      const { items } = await get('prioritylevelconfigurations');
      const uid = headers['x-kubernetes-pf-prioritylevel-uid'];
      return items.find(({ metadata }) => metadata.uid === uid).metadata.name;
    };
    const leases = `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
    await eventually(async () =>
      expect(await levelOf(`${leases}/${installed.LEASE_NAME}`)).toBe('leader-election'),
    );
    expect(await levelOf('/api/v1/nodes')).toBe('workload-low');
  });

  test('takes a Workload through its life cycle', async () => {
    const workload = await reserved('whole', cubes[0], 'tpu-slices');
    await workload.until('Ready');
    await workload.admit();
    await workload.finish();
    await workload.untilReleased();
  });

  test('is found by each command', async () => {
    const run = (...args) => slicegate(cluster, args);
    const { findings } = (await run('doctor', '-o=json')).json;
    expect(findings.find(({ id }) => id === 'controller-down').commands[0]).toContain(namespace);
    const misses = /^(controller-missing|permissions|certificate|webhook-(missing|unserved))/;
    expect(findings.filter(({ id }) => misses.test(id))).toEqual([]);
    expect((await run('uninstall', '--yes')).stderr).toContain(`-n ${namespace} --replicas=0`);

    // Without the right to list Leases, a command reads the one in the controller's namespace.
    const viewer = await userWho(cluster, ['get', 'list'], ['deployments', 'workloads', 'nodes']);
    await cluster.kubectl([
      'create',
      'role',
      'lease',
      '-n',
      namespace,
      '--verb=get',
      '--resource=leases',
    ]);
    await cluster.kubectl([
      'create',
      'rolebinding',
      'lease',
      '-n',
      namespace,
      '--role=lease',
      '--group=system:serviceaccounts:default',
    ]);
    const view = async (...args) => {
      const result = await slicegate(cluster, [...args, '-o=json'], { kubeconfig: viewer });
      expect(result.stderr).toBe('');
      return result.json;
    };
    await eventually(async () => expect((await view('status')).leader.state).toBe('held'));
    expect(await view('explain', 'whole', '-n=default')).toMatchObject({ flags: 'deployment' });
    expect((await view('status', '--controller-namespace=default')).leader.state).toBe('unknown');
    expect(JSON.stringify((await view('cubes')).gaps)).toContain(`configmaps in ${namespace}`);
  });

  test('shares its Lease with a controller that is started outside the cluster', async () => {
    const second = await startController(cluster, [], { ready: false });
    expect((await second.exited).code).toBe(1);
    expect(second.output.join()).toContain('is leading this cluster');
  });

  test('keeps the certificate through an upgrade and a sync from git, which shows no drift', async () => {
    const certificate = async () => [
      (await cluster.api.get(SECRETS, SECRET)).data,
      await bundles(),
    ];
    const before = await certificate();
    // A stopped controller cannot hide a loss by writing the certificate again.
    controller.signal('SIGSTOP');
    try {
      const values = { ...VALUES, flags: { 'max-retries': 7 } };
      await helm(['upgrade', ...RELEASE], values);
      expect((await pod()).containers[0].args).toContain('--max-retries=7');
      expect(await certificate()).toEqual(before);

      const input = await helm(['template', ...RELEASE], values);
      const sync = ['--server-side', '--field-manager=git', '--filename=-'];
      await cluster.kubectl(['apply', ...sync], { input });
      expect(await certificate()).toEqual(before);
      const versions = async () =>
        JSON.parse(await cluster.kubectl(['get', '--filename=-', '-o=json'], { input })).items.map(
          ({ kind, metadata }) => [kind, metadata.name, metadata.resourceVersion],
        );
      const synced = await versions();
      await cluster.kubectl(['apply', ...sync], {
        input: await helm(['template', ...RELEASE], values),
      });
      expect(await versions()).toEqual(synced);
    } finally {
      controller.signal('SIGCONT');
    }
  });

  test('is the only one: Helm refuses a second release', () =>
    expect(helm(['install', 'second', CHART, '--namespace=default'], IMAGE)).rejects.toThrow(
      /exists and cannot be imported/,
    ));

  test('gives two queues different verdicts, by their SlicePolicies', async () => {
    const stuckUnder = async (name, spec, cube) => {
      await cluster.api.create(SLICE_POLICIES, { metadata: { name }, spec });
      const parameters = { apiGroup: 'slicegate.dev', kind: 'SlicePolicy', name };
      await cluster.api.create(CUSTOM.AdmissionCheck, {
        metadata: { name },
        spec: { controllerName: CONTROLLER, parameters },
      });
      const form = gke.holdForming(cube.id);
      const workload = await reserved(name, cube, name);
      return { workload, form };
    };
    const training = await stuckUnder('training', { activationTimeout: '1h' }, cubes[1]);
    await training.workload.untilSlices(1);
    const trial = await stuckUnder('trial', { activationTimeout: '1s' }, cubes[2]);
    await trial.workload.until('Retry');
    expect((await training.workload.check()).state).toBe('Pending');
    training.form();
    await training.workload.until('Ready');
  });

  test('completes a Job through its webhooks', async () => {
    // There are no pods behind the Service, so the webhooks are called on loopback.
    const { webhooks } = await cluster.api.get(WEBHOOK_CONFIGURATIONS, WEBHOOKS);
    for (const { clientConfig } of webhooks) {
      clientConfig.url = `https://127.0.0.1:${webhookPort}${clientConfig.service.path}`;
      delete clientConfig.service;
    }
    await cluster.mergePatch(WEBHOOK_CONFIGURATIONS, WEBHOOKS, { webhooks });
    const manifest = job();
    manifest.metadata = { ...manifest.metadata, namespace: 'default', name: 'train' };
    const { spec } = await until('a Job is created', () => cluster.api.create(JOBS, manifest));
    expect(spec.template.metadata.annotations['kueue.x-k8s.io/podset-slice-size']).toBe('16');
  });

  test('uninstalls, and leaves only the objects that hold what users made', async () => {
    await controller.stop();
    const input = await helm(['get', 'manifest', RELEASE[0], RELEASE[2]]);
    await helm(['uninstall', RELEASE[0], RELEASE[2]]);
    const left = await cluster.kubectl(['get', '--filename=-', '--ignore-not-found', '-o=name'], {
      input,
    });
    expect([...new Set(left.match(/^[^./]+/gm))].sort()).toEqual([
      'admissioncheck',
      'clusterqueue',
      'customresourcedefinition',
      'localqueue',
      'resourceflavor',
      'topology',
    ]);
  });

  test('can never write beside deploy/, whichever of the two came first', async () => {
    const WRITES = ['patch workloads/status', 'create slices', 'delete pods', 'patch nodes'];
    const onlyWriter = (writer, other) =>
      eventually(async () => {
        expect(await lacking(writer, ['--webhook-bind-address=0'])).toEqual([]);
        const refused = (await lacking(other, [])).join().replace(/\.[\w.-]+/g, '');
        for (const write of WRITES) expect(refused).toContain(write);
      });
    await helm(['install', ...RELEASE], IMAGE);
    await onlyWriter(ACCOUNT, SERVICE_ACCOUNT);
    await cluster.kubectl(['apply', '-k', DEPLOY]);
    await onlyWriter(SERVICE_ACCOUNT, ACCOUNT);

    await helm(['uninstall', RELEASE[0], RELEASE[2]]);
    await cluster.kubectl(['apply', '-k', DEPLOY]);
    await expect(helm(['install', ...RELEASE], IMAGE)).rejects.toThrow(
      /exists and cannot be imported/,
    );
  });

  test('can take over what deploy/ installed, with its certificate', async () => {
    const secret = { ...SECRET, namespace: installed.NAMESPACE };
    const data = { 'tls.crt': btoa('in use') };
    await cluster.mergePatch(SECRETS, secret, { data });
    const args = ['install', 'slicegate', CHART, `--namespace=${installed.NAMESPACE}`];
    await helm([...args, '--take-ownership', '--force-conflicts'], IMAGE);
    expect(await cluster.api.get(SECRETS, secret)).toMatchObject({
      metadata: { labels: { 'app.kubernetes.io/instance': 'slicegate' } },
      data,
    });
  });
});
