import type { Controller } from '../admission/controller.js';
import { eachCache } from '../admission/observe/caches.js';
import { messageOf } from '../kube/errors.js';
import { qualifiedName } from '../kube/types.js';
import type { FollowedCache } from '../runtime/cache-faults.js';
import { SLICES } from '../slice/slice.js';

/** The caches that are not filled yet, for `/readyz`. */
export function unfilled({ caches }: Controller): string[] {
  return eachCache(caches)
    .filter((cache) => !cache.synced && !lacksSliceApi(cache))
    .map((cache) => `listing ${describe(cache)}`);
}

/** Those of `caches` whose lists or watches have kept failing for this long. */
export function brokenFor(ms: number, caches: FollowedCache[]): string[] {
  return caches
    .filter((cache) => cache.brokenForMs >= ms && !lacksSliceApi(cache))
    .map((cache) => `cannot watch ${describe(cache)}`);
}

type Described = Pick<FollowedCache, 'resource' | 'state'>;

/** A cluster with no Slice API has nothing to list, and needs a leader to say so on the check. */
function lacksSliceApi({ resource, state }: Described): boolean {
  return resource === SLICES && state.status === 'not-served';
}

function describe({ resource, state }: Described): string {
  return qualifiedName(resource) + ('error' in state ? ` (${messageOf(state.error)})` : '');
}
