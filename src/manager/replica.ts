import { hostname } from 'node:os';
import manifest from '../../package.json' with { type: 'json' };
import { eachCache } from '../admission/observe/caches.js';
import { Controller } from '../admission/controller.js';
import { connect } from '../kube/client.js';
import { sleep, systemClock } from '../kube/clock.js';
import { qualifiedName } from '../kube/types.js';
import { createLog } from '../runtime/log.js';
import { SLICES } from '../slice/slice.js';
import { CONTROLLER_NAME } from '../workload/workload.js';
import { Leadership } from './leadership.js';
import { Lifetime } from './lifetime.js';
import type { RunOptions } from '../config/options.js';
import type { Parts } from './parts.js';
import { ownNamespace, preflight } from './preflight.js';
import { serveMetrics, serveProbes, serveWebhooks } from './servers.js';

/** Short, so that a renewal of the Lease that hangs leaves time for another. */
const UPKEEP_TIMEOUT_MS = 4000;
const FILL_CHECK_MS = 20;

/** Runs one replica until it is told to stop. Rejects if it cannot start. */
export function runReplica(options: RunOptions): Promise<void> {
  const log = createLog(options.logLevel);
  const lifetime = new Lifetime(log);
  return lifetime.run(async () => {
    const parts = await connectParts({ options, log, lifetime });
    log.info(
      { version: manifest.version, server: parts.client.server, policy: options.policy },
      'starting',
    );
    if (options.ignoredFlags.length > 0)
      log.info({ flags: options.ignoredFlags }, 'ignoring flags that have no effect here');
    await start(parts);
  });
}

async function connectParts(base: Pick<Parts, 'options' | 'log' | 'lifetime'>): Promise<Parts> {
  const { options, log, lifetime } = base;
  const metrics =
    options.metricsServer && new (await import('./metrics.js')).Metrics(options.policy);
  const shared = { fieldManager: CONTROLLER_NAME, onRequest: metrics?.onRequest };
  const client = connect(options.cluster, { ...shared, ...options.rateLimit });
  lifetime.onStop(() => client.close());
  const upkeepClient = connect(options.cluster, { ...shared, timeoutMs: UPKEEP_TIMEOUT_MS });
  lifetime.onStop(() => upkeepClient.close());
  const namespace = await ownNamespace(upkeepClient, options);
  await preflight(upkeepClient, options, namespace, log);
  return { ...base, metrics, client, upkeepClient, namespace, instance: hostname() };
}

async function start(parts: Parts): Promise<void> {
  const { options, log, lifetime, metrics, client, instance } = parts;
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

  // Once ready, always ready: the webhooks need no cache, and must outlast an API server's restart.
  let obstacles = (): string[] => ['starting the servers'];
  await serveProbes(parts, () => (lifetime.signal.aborted ? ['stopping'] : obstacles()));
  await serveMetrics(parts, await serveWebhooks(parts));

  obstacles = () => unfilled(controller).map((kind) => `listing ${kind}`);
  lifetime.onStop(async () => {
    await controller.standBy();
    // Or a list under way, which nothing needs any more, would hold up the stop.
    client.close();
    await controller.stop();
  });
  controller.start();
  // A replica with cold caches must not take the Lease from under a warm standby.
  while (unfilled(controller).length > 0 && !lifetime.signal.aborted)
    await sleep(systemClock, FILL_CHECK_MS);
  if (lifetime.signal.aborted) return;

  obstacles = () => ['reading the Lease'];
  await leadership.seek(controller);
  obstacles = () => [];
  log.info('ready');
}

/** A cluster with no Slice API has nothing to list, and needs a leader to say so on the check. */
function unfilled({ caches }: Controller): string[] {
  return eachCache(caches)
    .filter(({ synced }) => !synced)
    .filter(({ resource, state }) => resource !== SLICES || state.status !== 'not-served')
    .map(({ resource }) => qualifiedName(resource));
}
