import { type KubeClient, pathOf } from '../kube/client.js';
import type { ObjectId, Resource } from '../kube/types.js';

/** A JSON merge patch: `null` removes a key, and a list is replaced whole. */
export function mergePatch<T>(
  api: KubeClient,
  resource: Resource<T>,
  id: ObjectId,
  body: object,
  subresource?: 'status',
): Promise<T> {
  const path = pathOf(resource, id) + (subresource ? `/${subresource}` : '');
  return api.request({ method: 'PATCH', path, body, contentType: 'application/merge-patch+json' });
}

/** Creates the object, or makes the stored one match, by server-side apply. */
export function apply<T, M extends { metadata: ObjectId }>(
  api: KubeClient,
  resource: Resource<T>,
  manifest: M,
): Promise<T> {
  return api.request({
    method: 'PATCH',
    path: `${pathOf(resource, manifest.metadata)}?fieldManager=sandbox&force=true`,
    body: { apiVersion: resource.apiVersion, kind: resource.kind, ...manifest },
    contentType: 'application/apply-patch+yaml',
  });
}

/** Has the server admit a create without storing it, and resolves to what it would store. */
export function dryRunCreate<T, M extends { metadata: ObjectId }>(
  api: KubeClient,
  resource: Resource<T>,
  manifest: M,
): Promise<T> {
  return api.request({
    method: 'POST',
    path: `${pathOf(resource, { namespace: manifest.metadata.namespace })}?dryRun=All`,
    body: { apiVersion: resource.apiVersion, kind: resource.kind, ...manifest },
  });
}
