import type { KubeClient } from '../kube/client.js';
import type { Log } from '../runtime/log.js';
import type { Health } from '../runtime/health-endpoints.js';
import type { Retry } from '../runtime/retry.js';
import type { Lifetime } from './lifetime.js';
import type { Metrics } from './metrics.js';
import type { RunOptions } from '../config/options.js';

/** What the pieces of one replica share. */
export interface Parts {
  options: RunOptions;
  log: Log;
  lifetime: Lifetime;
  health: Health;
  /** For the requests of start-up, which wait for an API server that is unwell. */
  retry: Retry;
  /** Undefined when they are not served. */
  metrics?: Metrics;
  /** For the controller, under `--kube-api-qps`. */
  client: KubeClient;
  /** For start-up, the Lease, the certificate and scrapes, which no burst of jobs may hold up. */
  upkeepClient: KubeClient;
  /** Holds the Secret, and by default the Lease. */
  namespace: string;
  /** The pod or host. */
  instance: string;
}
