import type { Api } from '../kube/api.js';
import type { Clock } from '../kube/clock.js';
import type { Log } from '../runtime/log.js';
import type { Caches } from './caches.js';
import type { Policy } from './decide/policy.js';
import type { ControllerObserver } from './observer.js';
import type { ClusterView } from './view.js';

/** What every reconciler of one controller shares. */
export interface Context {
  api: Api;
  caches: Caches;
  view: ClusterView;
  policy: Policy;
  clock: Clock;
  log: Log;
  observer: ControllerObserver;
  /** Names this replica in Events. */
  instance: string;
}
