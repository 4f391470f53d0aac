import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { installCrd } from '../../../src/sandbox/crds/install.js';
import { publishedCrds } from '../../../src/sandbox/crds/published.js';
import { startRealKueue } from '../../../src/sandbox/kueue/real.js';
import { freePort, LOOPBACK } from '../../../src/sandbox/ports.js';
import { Daemon } from '../../../src/sandbox/process.js';
import { answersOk, waitUntilUp } from '../../../src/sandbox/wait.js';
import { showOnTimeout } from '../../support/until.js';
import { RECOMMENDED_FOR_KUBERAY } from './settings.js';
import { publishedRegistrations, register } from './webhooks.js';

const CRD_GROUPS = [
  'accelerator.gke.io',
  'jobset.x-k8s.io',
  'leaderworkerset.x-k8s.io',
  'disaggregatedset.x-k8s.io',
  'ray.io',
];
const KUEUE_FRAMEWORKS = [
  'batch/job',
  'jobset.x-k8s.io/jobset',
  'leaderworkerset.x-k8s.io/leaderworkerset',
  'ray.io/raycluster',
  'ray.io/rayjob',
  'ray.io/rayservice',
  'pod',
  'deployment',
  'statefulset',
];
const KUBERNETES_CONTROLLERS = [
  'job',
  'statefulset',
  'deployment',
  'replicaset',
  'garbage-collector',
  'namespace',
  'pod-garbage-collector',
  'node-lifecycle',
  'taint-eviction',
  'disruption',
  'resourcequota',
];
const CLIENT = { qps: 500, burst: 1000 };

/**
 * Runs the real programs that surround slicegate, with every server on loopback or off. It resolves
 * to Kueue's `{ kill, start }`.
 */
export async function startManagers(cluster, paths, kueue) {
  const crds = [...publishedCrds(paths.crds, CRD_GROUPS).values()];
  const wanted = crds.filter(({ spec }) => CRD_GROUPS.includes(spec.group));
  await Promise.all(wanted.map((crd) => installCrd(cluster.api, crd)));
  const [kueueProcess] = await Promise.all([
    startKueue(cluster, paths, kueue),
    startWebhookManager(cluster, paths, 'jobset', 'config.jobset.x-k8s.io/v1alpha1', {
      RestartJob: true,
    }),
    startWebhookManager(cluster, paths, 'lws', 'config.lws.x-k8s.io/v1alpha1'),
    startKubeRay(cluster, paths),
  ]);
  // Last, because the garbage collector looks for new kinds only every 30 s.
  startControllerManager(cluster);
  startScheduler(cluster);
  return kueueProcess;
}

async function startKueue(cluster, paths, settings) {
  const registrations = publishedRegistrations(paths.webhooks, 'kueue');
  let daemon = await startRealKueue(cluster, paths.kueue, paths.crds, {
    frameworks: KUEUE_FRAMEWORKS,
    ...settings,
    register: (url) => register(cluster, registrations, url),
  });
  adopt(cluster, 'Kueue', daemon);
  return {
    kill: () => daemon.end(),
    start: () => void (daemon = adopt(cluster, 'Kueue', daemon.again())),
  };
}

/** JobSet and LeaderWorkerSet read the same configuration. */
async function startWebhookManager(cluster, paths, name, apiVersion, featureGates) {
  const [port, probe] = [await freePort(), `${LOOPBACK}:${await freePort()}`];
  const configuration = {
    apiVersion,
    kind: 'Configuration',
    featureGates,
    webhook: { host: LOOPBACK, port, certDir: cluster.copyCertificate(name) },
    health: { healthProbeBindAddress: probe },
    metrics: { bindAddress: '0' },
    leaderElection: { leaderElect: false },
    internalCertManagement: { enable: false },
    clientConnection: CLIENT,
  };
  const daemon = launch(cluster, name, paths[name], [
    `--config=${cluster.writeFile(`${name}.json`, JSON.stringify(configuration))}`,
    `--kubeconfig=${cluster.kubeconfig}`,
    '--zap-log-level=error',
  ]);
  await waitUntilUp(name, () => answersOk(`http://${probe}/readyz`), daemon);
  const registrations = publishedRegistrations(paths.webhooks, name);
  await register(cluster, registrations, `https://${LOOPBACK}:${port}`);
}

/** Its webhooks stay off, as in its default install: their server cannot be kept to loopback. */
async function startKubeRay(cluster, paths) {
  const probe = `${LOOPBACK}:${await freePort()}`;
  const args = [
    `--kubeconfig=${cluster.kubeconfig}`,
    `--health-probe-bind-address=${probe}`,
    '--metrics-addr=0',
    '--enable-leader-election=false',
    // Otherwise it dials each Ray dashboard at a Service address.
    '--use-kubernetes-proxy',
    `--qps=${CLIENT.qps}`,
    `--burst=${CLIENT.burst}`,
    '--zap-log-level=error',
  ];
  const daemon = launch(cluster, 'KubeRay', paths.kuberay, args, RECOMMENDED_FOR_KUBERAY);
  await waitUntilUp('KubeRay', () => answersOk(`http://${probe}/readyz`), daemon);
}

function startControllerManager(cluster) {
  launchKubernetes(cluster, 'kube-controller-manager', [
    `--kubeconfig=${cluster.kubeconfig}`,
    '--leader-elect=false',
    `--controllers=${KUBERNETES_CONTROLLERS.map((name) => `${name}-controller`)}`,
    `--kube-api-qps=${CLIENT.qps}`,
    `--kube-api-burst=${CLIENT.burst}`,
    // The played kubelet sends no heartbeats.
    '--node-monitor-grace-period=24h',
    '--node-startup-grace-period=24h',
  ]);
}

function startScheduler(cluster) {
  const configuration = {
    apiVersion: 'kubescheduler.config.k8s.io/v1',
    kind: 'KubeSchedulerConfiguration',
    clientConnection: { kubeconfig: cluster.kubeconfig, ...CLIENT },
    leaderElection: { leaderElect: false },
    podMaxBackoffSeconds: 1,
  };
  const file = cluster.writeFile('scheduler.json', JSON.stringify(configuration));
  launchKubernetes(cluster, 'kube-scheduler', [`--config=${file}`]);
}

function launchKubernetes(cluster, name, args) {
  const program = join(cluster.programs, name);
  if (!existsSync(program))
    throw new Error(`${cluster.programs} lacks ${name}: see docs/development/whole-stack.md.`);
  launch(cluster, name, program, [...args, '--secure-port=0']);
}

function launch(cluster, name, program, args, variables) {
  const env = { HOME: cluster.directory, GOGC: '400', ...variables };
  return adopt(cluster, name, new Daemon(program, args, { env }));
}

function adopt(cluster, name, daemon) {
  const exitReport = () => (daemon.exit ? `${name} has ended:\n${daemon.lastLines(10)}` : '');
  cluster.onStop(showOnTimeout(exitReport));
  cluster.onStop(() => daemon.end());
  return daemon;
}
