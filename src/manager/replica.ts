import { hostname } from 'node:os';
import manifest from '../../package.json' with { type: 'json' };
import { Controller } from '../admission/controller.js';
import { connect } from '../kube/client.js';
import { sleep, systemClock } from '../kube/clock.js';
import { usesPodIdentity } from '../kube/kubeconfig.js';
import { createLog } from '../runtime/log.js';
import type { Health } from '../runtime/health-endpoints.js';
import { StartUpRetry } from '../runtime/retry.js';
import { CONTROLLER_NAME } from '../workload/workload.js';
import { brokenFor, unfilled } from './cache-health.js';
import { Leadership } from './leadership.js';
import { Lifetime } from './lifetime.js';
import type { RunOptions } from '../config/options.js';
import type { Parts } from './parts.js';
import { ownNamespace, preflight } from './preflight.js';
import { serveMetrics, serveHealth, serveWebhooks } from './servers.js';

/** Short, so that a renewal of the Lease that hangs leaves time for another. */
const UPKEEP_TIMEOUT_MS = 4000;
/** A page this small is dropped before V8 moves it to the old generation, where it would linger. */
const PAGE_BYTES = 2 ** 20;
const FILL_CHECK_MS = 20;
/** Longer than a restart of the API server takes, which a restart of this pod would not help. */
const UNHEALTHY_AFTER_MS = 60_000;

/** Runs one replica until it is told to stop. Rejects if it cannot start. */
export function runReplica(options: RunOptions): Promise<void> {
  const log = createLog(options.logLevel);
  const lifetime = new Lifetime(log);
  return lifetime.run(async () => {
    const parts = await connectParts({ options, log, lifetime });
    parts.health.obstacles = () => ['starting the servers'];
    log.info(
      { version: manifest.version, server: parts.client.server, policy: options.policy },
      'starting',
    );
    if (options.ignoredFlags.length > 0)
      log.info({ flags: options.ignoredFlags }, 'ignoring flags that have no effect here');
    await serveMetrics(parts, await serveWebhooks(parts));
    if (!options.webhooksOnly) await startController(parts);
    if (lifetime.signal.aborted) return;
    // It stays ready from now on: the webhooks need no cache, and must outlast an API server's restart.
    parts.health.obstacles = () => [];
    log.info('ready');
  });
}

async function connectParts(base: Pick<Parts, 'options' | 'log' | 'lifetime'>): Promise<Parts> {
  const { options, log, lifetime } = base;
  const metrics =
    options.metricsServer && new (await import('./metrics.js')).Metrics(options.policy);
  const shared = { fieldManager: CONTROLLER_NAME, onRequest: metrics?.onRequest };
  const client = connect(options.cluster, {
    ...shared,
    ...options.rateLimit,
    pageBytes: PAGE_BYTES,
  });
  lifetime.onStop(() => client.close());
  const upkeepClient = connect(options.cluster, { ...shared, timeoutMs: UPKEEP_TIMEOUT_MS });
  lifetime.onStop(() => upkeepClient.close());

  const startUp = new StartUpRetry(log, lifetime.signal, usesPodIdentity(options.cluster));
  const health: Health = { obstacles: () => ['checking the cluster'], faults: () => [] };
  await serveHealth(base, {
    faults: () => health.faults(),
    obstacles() {
      if (lifetime.signal.aborted) return ['stopping'];
      return startUp.obstacle ? [startUp.obstacle] : health.obstacles();
    },
  });
  const connected = { ...base, health, retry: startUp.retry, metrics, client, upkeepClient };
  const namespace = await ownNamespace(connected);
  await preflight(connected, namespace);
  return { ...connected, namespace, instance: hostname() };
}

async function startController(parts: Parts): Promise<void> {
  const { options, log, lifetime, health, metrics, client, instance } = parts;
  const leadership = new Leadership(parts);
  const controller = new Controller({
    api: client.fenced(() => leadership.mayWrite),
    policy: options.policy,
    log,
    instance,
    historyNamespace: options.storesFailures ? parts.namespace : undefined,
    observer: metrics?.controller,
  });
  metrics?.follow(controller);

  await leadership.noteVacancy();
  health.obstacles = () => {
    const lists = unfilled(controller);
    return lists.length > 0 ? lists : ['reading the Lease'];
  };
  lifetime.onStop(async () => {
    await controller.standBy();
    // Closing first ends any list under way, which would otherwise hold up the stop.
    client.close();
    await controller.stop();
  });
  controller.start();
  // A replica with cold caches must not take the Lease from under a warm standby.
  while (unfilled(controller).length > 0 && !lifetime.signal.aborted)
    await sleep(systemClock, FILL_CHECK_MS);
  if (lifetime.signal.aborted) return;

  await leadership.seek(controller);
  // Without Workloads, Slices or the Lease, the replica can give no verdict at all.
  const { workloads, slices } = controller.caches;
  health.faults = () => [
    ...brokenFor(UNHEALTHY_AFTER_MS, [workloads, slices]),
    ...(leadership.failingForMs >= UNHEALTHY_AFTER_MS ? ['cannot take or renew the Lease'] : []),
  ];
}
