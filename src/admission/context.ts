import type { Api } from '../kube/api.js';
import type { Clock } from '../kube/clock.js';
import type { Log } from '../runtime/log.js';
import type { Caches } from './observe/caches.js';
import type { Policy } from '../config/policy.js';
import type { ControllerObserver } from './metrics/observer.js';
import type { FailureHistory } from './observe/failure-history.js';
import type { HardwareView } from './observe/hardware.js';
import type { ClusterView } from './observe/view.js';

/** What every reconciler of one controller shares. */
export interface Context {
  api: Api;
  caches: Caches;
  view: ClusterView;
  history: FailureHistory;
  hardware: HardwareView;
  /** Where the history is stored. Undefined keeps it in memory alone. */
  historyNamespace?: string;
  policy: Policy;
  clock: Clock;
  log: Log;
  observer: ControllerObserver;
  /** Names this replica in Events. */
  instance: string;
}
