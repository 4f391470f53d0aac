import jsonPatch, { type Operation } from 'fast-json-patch';
import type { Api } from './api.js';
import type { KubeObject, Resource } from './types.js';

/**
 * The JSON patch from `before` to `after`, which the server refuses with 409 unless `before` is
 * still the stored version. Empty when they do not differ. `before` may be trimmed, provided that
 * every list or map that `after` changes was kept whole.
 */
export function guardedPatch<T extends KubeObject>(before: T, after: T): Operation[] {
  // A key that holds `undefined` is not on the server, which refuses to remove what is not there.
  const changes = jsonPatch.compare(asJson(before), asJson(after));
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
  return operations.length > 0
    ? api.patch(resource, before.metadata, operations, subresource)
    : before;
}

function asJson(object: object): object {
  return JSON.parse(JSON.stringify(object)) as object;
}
