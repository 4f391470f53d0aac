import type { Cache } from '../kube/cache.js';
import { type KubeObject, qualifiedName } from '../kube/types.js';
import type { Log } from './log.js';

export type FollowedCache = Pick<
  Cache<KubeObject>,
  'resource' | 'state' | 'brokenForMs' | 'onRewind' | 'onListenerError'
>;

/** Logs what a cache recovers from by itself. `onMissedChange` follows a listener that threw. */
export function logCacheFaults(cache: FollowedCache, log: Log, onMissedChange?: () => void): void {
  const kind = qualifiedName(cache.resource);
  cache.onRewind = () =>
    log.warn({ kind }, 'versions went backwards, as after a restore of etcd; listing again');
  cache.onListenerError = (err) => {
    log.error({ kind, err }, 'a listener failed');
    onMissedChange?.();
  };
}
