// For tests of the operator's commands: users with few rights, a terminal, a clock, and Slices.
import { join } from 'node:path';
import { DEPLOYMENTS } from '../../src/cli/inspect/controller.js';
import { DEPLOYMENT_NAME, LEASE_NAME, NAMESPACE } from '../../src/config/installation.js';
import { resource } from '../../src/kube/resources.js';
import { LEASES, microTime } from '../../src/runtime/lease.js';
import { CUSTOM } from '../../src/sandbox/kinds.js';
import { apply } from '../../src/sandbox/writes.js';
import { runCli } from './cli.js';
import { ROOT } from './paths.js';
import { until } from './until.js';
import { stamp } from './workloads.js';

const RBAC = 'rbac.authorization.k8s.io/v1';
const ACCOUNTS = resource('v1', 'ServiceAccount', 'serviceaccounts');
const ROLES = resource(RBAC, 'ClusterRole', 'clusterroles');
const BINDINGS = resource(RBAC, 'ClusterRoleBinding', 'clusterrolebindings');

/** Recolours, moves the cursor, sets the title, starts a C1 sequence, and reverses the text. */
export const HOSTILE = 'a\x1b[31m\x1b[2J\x1b]0;owned\x07\rb\x9b1m\u202ec';
export const CONTROL_CHARACTER = /(?!\n)[\p{Cc}\u202e]/u;

const preloading = (code) => ({
  NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(code)}`,
});

/** An environment in which the program takes its pipes for a terminal. */
export const terminal = (size = { columns: 80, rows: 24 }) =>
  preloading(
    `process.stdin.isTTY = true; Object.assign(process.stdout, { isTTY: true }, ${JSON.stringify(size)})`,
  );

/** An environment in which the program's clock is ahead, since the server's timestamps cannot be set back. */
export const clockAhead = (ms) =>
  preloading(`const { now } = Date; Date.now = () => now() + ${ms}`);

/** Runs a command against the cluster. `flat` is its output with the wrapping undone. */
export async function slicegate(cluster, args, { kubeconfig, env, input } = {}) {
  const result = await runCli(args, {
    input,
    env: { KUBECONFIG: kubeconfig ?? cluster.kubeconfig, ...env },
  });
  return {
    ...result,
    flat: result.stdout.replace(/\s+/g, ' '),
    get json() {
      return JSON.parse(result.stdout);
    },
  };
}

export const widestLine = (text) => Math.max(...text.split('\n').map((line) => line.length));

let users = 0;

/** Resolves to the kubeconfig of a user with these verbs on these resources, and no others. */
export async function userWho(cluster, verbs, resources) {
  const { api } = cluster;
  const name = `user-${++users}`;
  await api.create(ACCOUNTS, { metadata: { name, namespace: 'default' } });
  await api.create(ROLES, { metadata: { name }, rules: [{ apiGroups: ['*'], resources, verbs }] });
  await api.create(BINDINGS, {
    metadata: { name, labels: { test: 'user' } },
    roleRef: { kind: 'ClusterRole', name },
    subjects: [{ kind: 'ServiceAccount', name, namespace: 'default' }],
  });
  const token = await cluster.serviceAccountToken('default', name);
  const kubeconfig = cluster.writeKubeconfig({ token });
  await until('the role is in force', () =>
    cluster.kubectl(['auth', 'can-i', verbs[0], resources[0]], { kubeconfig }),
  );
  return kubeconfig;
}

/** Resolves to the kubeconfig of a user who has the roles of deploy/reader.yaml, for one namespace. */
export async function readerOf(cluster, namespace) {
  const account = `--serviceaccount=${namespace}:reader`;
  const kubectl = (line, options) => cluster.kubectl(line.split(' '), options);
  await cluster.kubectl(['apply', '-f', join(ROOT, 'deploy/reader.yaml')]);
  await kubectl(`create serviceaccount reader -n ${namespace}`);
  await kubectl(
    `create rolebinding reader -n ${namespace} --clusterrole=slicegate-job-reader ${account}`,
  );
  await kubectl(
    `create clusterrolebinding reader-${namespace} --clusterrole=slicegate-fleet-reader ${account}`,
  );
  const token = await cluster.serviceAccountToken(namespace, 'reader');
  const kubeconfig = cluster.writeKubeconfig({ token });
  for (const right of [`list pods -n ${namespace}`, 'list nodes'])
    await until('the role is in force', () => kubectl(`auth can-i ${right}`, { kubeconfig }));
  return kubeconfig;
}

/** Runs the kubectl command lines that a command suggested, and resolves to their output. */
export async function follow(cluster, commands) {
  if (commands.length === 0) throw new Error('No command was suggested.');
  let output = '';
  for (const line of commands.flatMap((one) => one.split(' && '))) {
    const [, ...words] = [...line.matchAll(/'([^']*)'|\S+/g)].map(
      ([word, quoted]) => quoted ?? word,
    );
    output += await cluster.kubectl(words);
  }
  return output;
}

export const ownedBy = ({ namespace, name, uid }) => ({
  'accelerator.gke.io/owner-workload-namespace': namespace,
  'accelerator.gke.io/owner-workload-name': name,
  'slicegate.dev/owner-workload-uid': uid,
});

export const idle = () => ({ 'slicegate.dev/idle-since': stamp() });

/** A Slice on one partition, as GKE would report it. */
export async function createSlice(cluster, name, partition, options = {}) {
  const { shape = '4x4x4', state = 'ACTIVE', message = '', ...metadata } = options;
  const slice = await cluster.api.create(CUSTOM.Slice, {
    metadata: { name, ...metadata },
    spec: { type: 'tpu7x', topology: shape, partitionIds: [partition.id] },
  });
  const status = state.startsWith('ACTIVE') ? 'True' : 'False';
  const ready = { type: 'Ready', status, reason: state, message, lastTransitionTime: stamp() };
  await cluster.mergePatch(CUSTOM.Slice, { name }, { status: { conditions: [ready] } }, 'status');
  return slice;
}

export const LEASE = { namespace: NAMESPACE, name: LEASE_NAME };
export const DEPLOYMENT = { namespace: NAMESPACE, name: DEPLOYMENT_NAME };

/** By default the Lease is held, and stays so for longer than any test takes. */
export function setLease(cluster, { renewedAt = Date.now(), seconds = 86_400, ...rest } = {}) {
  const { holder = 'pod-a_1234', namespace = NAMESPACE } = rest;
  return apply(cluster.api, LEASES, {
    metadata: { ...LEASE, namespace },
    spec: {
      holderIdentity: holder,
      leaseDurationSeconds: seconds,
      renewTime: microTime(renewedAt),
    },
  });
}

export function setDeployment(cluster, args) {
  const labels = { app: 'controller' };
  const containers = [{ name: 'manager', image: 'slicegate', command: ['/manager'], args }];
  return apply(cluster.api, DEPLOYMENTS, {
    metadata: DEPLOYMENT,
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers } },
    },
  });
}

export function setReadyReplicas(cluster, count) {
  const status = { replicas: count, readyReplicas: count };
  return cluster.mergePatch(DEPLOYMENTS, DEPLOYMENT, { status }, 'status');
}
