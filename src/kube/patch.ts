import jsonPatch, { type Operation } from 'fast-json-patch';
import type { Api } from './api.js';
import { ApiError, hasCode } from './errors.js';
import type { KubeObject, Resource } from './types.js';

/**
 * The JSON patch from `before` to `after`, which the server refuses with 409 unless `before` is
 * still the stored version. Empty when they do not differ. `before` may be trimmed, provided that
 * every list or map that `after` changes was kept whole.
 */
export function guardedPatch<T extends KubeObject>(before: T, after: T): Operation[] {
  const changes = jsonPatch.compare(partsNotIn(after, before), partsNotIn(before, after));
  if (changes.length === 0) return [];
  // A `test` would also guard, but its failure is a 422 that looks like any invalid write.
  const value = before.metadata.resourceVersion;
  return [{ op: 'replace', path: '/metadata/resourceVersion', value }, ...changes];
}

/** Stores the difference under the version guard. With no difference it sends nothing. */
export async function patchIfChanged<T extends KubeObject>(
  api: Api,
  resource: Resource<T>,
  before: T,
  after: T,
  subresource?: 'status',
): Promise<T> {
  const operations = guardedPatch(before, after);
  if (operations.length === 0) return before;
  try {
    return await api.patch(resource, before.metadata, operations, subresource);
  } catch (error) {
    if (!hasCode(error, 422) || error.status.details?.causes?.length) throw error;
    // The server applies the operations before it compares versions, and calls a patch invalid that
    // no longer fits. A webhook's refusal can look the same, so only a read tells.
    const live = await api.get(resource, before.metadata);
    if (live?.metadata.resourceVersion === before.metadata.resourceVersion) throw error;
    const message = `${resource.kind} ${before.metadata.name} has changed since it was read`;
    throw new ApiError(409, { reason: 'Conflict', message });
  }
}

/**
 * The top-level fields of `object` that `other` does not share, as JSON. A key that holds
 * `undefined` is not on the server, which refuses to remove what is not there.
 */
function partsNotIn<T extends object>(other: T, object: T): object {
  const parts = Object.entries(object).filter(([key, part]) => part !== other[key as keyof T]);
  return JSON.parse(JSON.stringify(Object.fromEntries(parts))) as object;
}
