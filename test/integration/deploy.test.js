import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { NAMESPACE, SERVICE_ACCOUNT_NAME } from '../../src/config/installation.js';
import * as installation from '../../src/config/installation.js';
import { parseRunArguments } from '../../src/config/options.js';
import { permissionsFor } from '../../src/manager/permissions.js';
import { describePermission, missingPermissions } from '../../src/kube/access.js';
import { connect } from '../../src/kube/client.js';
import { NODES } from '../../src/kube/resources.js';
import { groupOf } from '../../src/kube/types.js';
import { PODS } from '../../src/sandbox/kinds.js';
import { startCluster } from '../support/cluster.js';
import { GUIDE_ARGUMENTS } from '../support/google-install.js';
import {
  DEPLOY,
  deployedContainer,
  deployFile,
  objectsIn,
  SERVICE_ACCOUNT,
  serviceAccountKubeconfig,
} from '../support/installation.js';
import { eventually, until } from '../support/until.js';

let cluster;
let objects;

beforeAll(async () => {
  cluster = await startCluster();
  await cluster.kubectl(['apply', '-k', DEPLOY, '--warnings-as-errors']);
  objects = objectsIn(await cluster.kubectl(['kustomize', DEPLOY]));
});
afterAll(() => cluster?.stop());

const ofKind = (kind) => objects.filter((object) => object.kind === kind);

test('the names that the program looks for are those that are installed', () => {
  const names = (kind) => ofKind(kind).map(({ metadata }) => metadata.name);
  expect(names('Namespace')).toEqual([NAMESPACE]);
  expect(names('ServiceAccount')).toEqual([SERVICE_ACCOUNT_NAME]);
  expect(names('Deployment')).toEqual([installation.DEPLOYMENT_NAME]);
  expect(names('Secret')).toEqual([installation.CERTIFICATE_SECRET_NAME]);
  expect(names('MutatingWebhookConfiguration')).toEqual([installation.WEBHOOK_CONFIGURATION_NAME]);
  expect(names('Service').sort()).toEqual([
    installation.METRICS_SERVICE_NAME,
    installation.WEBHOOK_SERVICE_NAME,
  ]);
  expect(deployedContainer().name).toBe(installation.CONTAINER_NAME);
});

test("the Deployment keeps the guide's policy but for dead hosts, and serves where its Services and probes point", () => {
  const container = deployedContainer();
  const ours = parseRunArguments(container.args);
  const { policy, webhook, leaderElect } = parseRunArguments(GUIDE_ARGUMENTS);
  // These two decide nothing while quarantine is off.
  const dormant = { maxProbes: 16, maxQuarantineDurationMs: 8 * 3_600_000 };
  const added = { ...dormant, deadHostGraceMs: 5000 };
  expect(ours).toMatchObject({ policy: { ...policy, ...added }, webhook, leaderElect });
  expect(ofKind('Service').map(({ spec }) => spec.ports[0].targetPort)).toEqual([
    ours.metricsServer.address.port,
    ours.webhookServer.address.port,
  ]);
  for (const probe of ['startupProbe', 'livenessProbe', 'readinessProbe'])
    expect(container[probe].httpGet.port).toBe(ours.healthServer.address.port);
});

test('the namespace enforces restricted pod security, and our pod passes it', async () => {
  const { spec } = ofKind('Deployment')[0].spec.template;
  const pod = (name, overrides) => ({
    metadata: { namespace: NAMESPACE, name },
    spec: { ...spec, ...overrides },
  });
  await expect(cluster.api.create(PODS, pod('ours'))).resolves.toBeDefined();
  await expect(cluster.api.create(PODS, pod('lax', { securityContext: {} }))).rejects.toThrow(
    /violates PodSecurity "restricted/,
  );
});

describe('RBAC', () => {
  const needed = (...args) => {
    const options = parseRunArguments([...deployedContainer().args, ...args]);
    const { required, optional } = permissionsFor(options, NAMESPACE);
    return [...required, ...optional];
  };

  test('grants all that the controller needs, with quarantine on or off', () =>
    eventually(async () => {
      const wanted = [...needed(), ...needed('--quarantine-after=2')];
      const missing = await missingPermissions(cluster.api, wanted, SERVICE_ACCOUNT);
      expect(missing.map(describePermission)).toEqual([]);
    }));

  test('grants nothing else', () => {
    const bound = [...ofKind('RoleBinding'), ...ofKind('ClusterRoleBinding')].map(({ roleRef }) =>
      ofKind(roleRef.kind).find(({ metadata }) => metadata.name === roleRef.name),
    );
    const granted = bound.flatMap(({ metadata, rules }) =>
      rules.flatMap(({ apiGroups, resources, verbs, resourceNames }) =>
        resources.flatMap((resource) =>
          verbs.map((verb) =>
            [verb, apiGroups, resource, resourceNames, metadata.namespace].join(),
          ),
        ),
      ),
    );
    const wanted = needed().map(({ verb, resource, subresource, name, namespace }) => {
      const target = [resource.plural, subresource].filter(Boolean).join('/');
      return [verb, groupOf(resource), target, name, namespace].join();
    });
    expect(granted.sort()).toEqual(wanted.sort());
  });
});

describe('on a Node, the ServiceAccount', () => {
  const OURS = { key: 'slicegate.dev/quarantined', effect: 'NoSchedule' };
  const THEIRS = { key: 'google.com/tpu', value: 'present', effect: 'NoSchedule' };
  const LABEL = '/metadata/labels/slicegate.dev~1quarantined';
  const ANNOTATION = '/metadata/annotations/slicegate.dev~1quarantined-until';
  const add = (path, value) => ({ op: 'add', path, value });
  const remove = (path) => ({ op: 'remove', path });
  let account;

  const newNode = async (fields) =>
    (
      await cluster.api.create(NODES, {
        ...fields,
        metadata: { generateName: 'n-', ...fields.metadata },
      })
    ).metadata;
  const usualNode = () =>
    newNode({
      metadata: { labels: { pool: 'a' }, annotations: { note: 'a' }, finalizers: ['a.io/keep'] },
      spec: { taints: [THEIRS] },
    });

  beforeAll(async () => {
    account = connect({ kubeconfig: await serviceAccountKubeconfig(cluster) });
    cluster.onStop(() => account.close());
    await until('the policy is in force', async () => {
      const attempt = account.patch(NODES, await usualNode(), [remove('/metadata/labels')]);
      return attempt.then(
        () => false,
        (error) => error.message.includes('slicegate-quarantine-only'),
      );
    });
  });

  test('can set and lift a quarantine', async () => {
    const node = await usualNode();
    const marked = await account.patch(NODES, node, [
      add('/spec/taints/-', OURS),
      add(LABEL, 'true'),
      add(ANNOTATION, '2030-01-01T00:00:00Z'),
    ]);
    expect(marked.spec.taints).toEqual([THEIRS, OURS]);
    const lifted = await account.patch(NODES, node, [
      remove('/spec/taints/1'),
      remove(LABEL),
      remove(ANNOTATION),
    ]);
    expect(lifted.spec.taints).toEqual([THEIRS]);
  });

  test('can do so on a Node with no taints, labels or annotations', async () => {
    const node = await newNode({});
    const paths = ['/spec/taints', '/metadata/labels', '/metadata/annotations'];
    const values = [[OURS], { [OURS.key]: 'true' }, { [`${OURS.key}-until`]: 'soon' }];
    await account.patch(
      NODES,
      node,
      paths.map((path, at) => add(path, values[at])),
    );
    expect((await account.patch(NODES, node, paths.map(remove))).spec).toEqual({});
  });

  test.each([
    ['add a label', add('/metadata/labels/other', 'x')],
    ['add a label of our prefix', add('/metadata/labels/slicegate.dev~1other', 'x')],
    ['change a label', add('/metadata/labels/pool', 'b')],
    ['remove a label', remove('/metadata/labels/pool')],
    ['add an annotation', add('/metadata/annotations/other', 'x')],
    ['remove the annotations', remove('/metadata/annotations')],
    ['add a taint', add('/spec/taints/-', { key: 'other', effect: 'NoSchedule' })],
    ['evict pods with our key', add('/spec/taints/-', { ...OURS, effect: 'NoExecute' })],
    ['change a taint', add('/spec/taints/0/value', 'absent')],
    ['remove a taint', remove('/spec/taints/0')],
    ['cordon it', add('/spec/unschedulable', true)],
    ['set its pod range', add('/spec/podCIDR', '192.0.2.0/24')],
    ['set its provider', add('/spec/providerID', 'x')],
    ['remove a finalizer', remove('/metadata/finalizers')],
    [
      'give it an owner',
      add('/metadata/ownerReferences', [{ apiVersion: 'v1', kind: 'Node', name: 'x', uid: 'x' }]),
    ],
  ])('cannot %s, even beside a quarantine, though an admin can', async (_, change) => {
    const node = await usualNode();
    await expect(account.patch(NODES, node, [add(LABEL, 'true'), change])).rejects.toMatchObject({
      code: 403,
      message: expect.stringContaining('slicegate may change no'),
    });
    await cluster.api.patch(NODES, node, [change]);
  });

  test('cannot write its status, create one or delete one', async () => {
    const node = await usualNode();
    const phase = [add('/status/phase', 'Terminated')];
    await expect(account.patch(NODES, node, phase, 'status')).rejects.toMatchObject({ code: 403 });
    await expect(account.remove(NODES, node)).rejects.toMatchObject({ code: 403 });
    await expect(account.create(NODES, { metadata: { name: 'new' } })).rejects.toMatchObject({
      code: 403,
    });
    await account.patch(NODES, node, phase);
    expect((await cluster.api.get(NODES, node)).status.phase).toBeUndefined();
  });
});

test('the monitoring component builds, and scrapes the metrics Service as an allowed account', async () => {
  const overlay = deployFile('kustomization.yaml').replace(
    /^# (components:| {2}- .*monitoring)/gm,
    '$1',
  );
  const copy = join(cluster.directory, 'deploy');
  cpSync(DEPLOY, copy, { recursive: true });
  writeFileSync(join(copy, 'kustomization.yaml'), overlay);
  const all = objectsIn(await cluster.kubectl(['kustomize', copy]));
  const operators = all.filter(({ apiVersion }) => apiVersion.startsWith('monitoring.coreos.com/'));
  expect(operators.map(({ kind }) => kind).sort()).toEqual(['PrometheusRule', 'ServiceMonitor']);
  const items = all.filter((object) => !operators.includes(object));
  await cluster.kubectl(['apply', '-f', '-'], {
    input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
  });

  const { selector, endpoints } = operators.find(({ kind }) => kind === 'ServiceMonitor').spec;
  const labels = Object.entries(selector.matchLabels).map((label) => label.join('='));
  expect(
    await cluster.kubectl(['get', 'services', '-n', NAMESPACE, '-l', labels.join(), '-o', 'name']),
  ).toBe(`service/${installation.METRICS_SERVICE_NAME}\n`);
  const token = all.find(
    ({ kind, metadata }) =>
      kind === 'Secret' && metadata.name === endpoints[0].authorization.credentials.name,
  );
  const scraper = token.metadata.annotations['kubernetes.io/service-account.name'];
  const as = `--as=system:serviceaccount:${NAMESPACE}:${scraper}`;
  await until('it may scrape', () => cluster.kubectl(['auth', 'can-i', 'get', '/metrics', as]));
});
